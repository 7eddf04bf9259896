import { copyFirst, local, type RunSettings, remote, type Setup } from '../lab/setups.ts';
import { column, compare, type Samples, type Trial } from '../lab/trials.ts';
import { LINKS, type Link } from '../link/links.ts';
import { type Peer, unlessAbsent } from '../peers/peer.ts';
import { median } from '../report/statistics.ts';
import type { Bench, Check, Goal } from './target.ts';

/** At full scale. A peer that takes longer has lost, and by how much is not worth the wait. */
const PEER_PATIENCE_SECONDS = 15;

export interface RaceOptions extends RunSettings {
  link?: Link;
  peers?: Peer[];
  copy?: boolean;
  pageCache?: Trial['pageCache'];
}

/** One workload under `mig run`, on a local file, and through its rivals. */
export class Race {
  private readonly samples: Samples;
  private readonly rivals: string[];

  private constructor(samples: Samples, rivals: string[]) {
    this.samples = samples;
    this.rivals = rivals;
  }

  static async run(bench: Bench, workload: Trial['workload'], options: RaceOptions = {}): Promise<Race> {
    const { lab, id } = bench;
    const { link = LINKS.wan, peers = [], pageCache = 'full' } = options;
    const patience = Math.max(PEER_PATIENCE_SECONDS, bench.scaled(PEER_PATIENCE_SECONDS));
    const rivals = (bench.withPeers ? peers : []).map(
      (peer): Setup => ({
        name: peer.name,
        run: (work) => unlessAbsent(lab, `${peer.name} on ${id}`, () => peer.run(lab, link, work, patience)),
      }),
    );
    const setups = [local(lab), remote(lab, link, options), ...(options.copy ? [copyFirst(lab, link)] : []), ...rivals];
    const samples = await compare(lab, { label: id, workload, setups, pageCache });
    return new Race(
      samples,
      rivals.map(({ name }) => name),
    );
  }

  median(setup: string, quantity: Parameters<typeof column>[2] = 'seconds'): number {
    return median(this.values(setup, quantity));
  }

  values(setup: string, quantity: Parameters<typeof column>[2]): number[] {
    return column(this.samples, setup, quantity);
  }

  get bestPeerSeconds(): number | undefined {
    return this.peers('seconds')[0]?.value;
  }

  time(limit: number | undefined, goal?: Goal): Check {
    const values = this.values('remote', 'seconds');
    return { quantity: 'time', unit: 'seconds', values, limit, peers: this.peers('seconds'), goal };
  }

  moved(goal?: Goal): Check {
    const values = this.values('remote', 'bytesMoved');
    return { quantity: 'moved', unit: 'bytes', values, peers: this.peers('bytesMoved'), goal };
  }

  private peers(quantity: 'seconds' | 'bytesMoved'): { name: string; value: number }[] {
    return this.rivals
      .map((name) => ({ name, value: this.median(name, quantity) }))
      .filter(({ value }) => !Number.isNaN(value))
      .sort((a, b) => a.value - b.value);
  }
}
