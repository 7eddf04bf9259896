/** Which other server processes are alive, by their heartbeats, and what each has in hand. */
import type { Peers, Topic } from './peers.ts';

export const BEAT_MS = 1000;
const SILENCE_MS = 3.5 * BEAT_MS;
/** For a change that should hold everywhere when it is acknowledged. A process that is later catches up by itself. */
const ROLL_CALL_MS = 2000;

export interface Standing {
  /** The same for the workers of one server. */
  server: string;
  /** Absent until it listens. */
  url?: string;
  /** The share of the last second in which it was busy. */
  load: number;
  /** Bytes of files since the beat before. */
  sent: number;
  received: number;
  /** By user: the jobs that its campaigns have yet to make. */
  unmade: [user: string, jobs: number][];
}

const BEAT: Topic<Standing> = 'beat';
const FAREWELL: Topic<null> = 'farewell';

export class Roster {
  own: Standing;
  readonly #peers: Peers;
  readonly #others = new Map<string, { standing: Standing; heardAt: number }>();
  readonly #greeters: (() => void)[] = [];

  constructor(peers: Peers, server: string) {
    this.#peers = peers;
    this.own = { server, load: 0, sent: 0, received: 0, unmade: [] };
    peers.on(BEAT, (standing, from) => {
      const isNew = !this.#others.has(from);
      this.#others.set(from, { standing, heardAt: performance.now() });
      if (!isNew) return;
      peers.tell(BEAT, { ...this.own, sent: 0, received: 0 });
      for (const greet of this.#greeters) greet();
    });
    peers.on(FAREWELL, (_, from) => this.#others.delete(from));
  }

  get others(): Standing[] {
    return Array.from(this.#others.values(), ({ standing }) => standing);
  }

  /** The other workers of this server. */
  get siblings(): Standing[] {
    return this.others.filter(({ server }) => server === this.own.server);
  }

  onArrival(greet: () => void): void {
    this.#greeters.push(greet);
  }

  onBeat(listener: (standing: Standing) => void): void {
    this.#peers.on(BEAT, listener);
  }

  /** A process that has fallen silent may have died between storing a change and telling of it. */
  beat(changes: Partial<Standing> = {}): void {
    this.own = { ...this.own, sent: 0, received: 0, ...changes };
    this.#peers.tell(BEAT, this.own);
    for (const [id, { heardAt }] of this.#others) {
      if (performance.now() - heardAt < SILENCE_MS) continue;
      this.#others.delete(id);
      this.#peers.doubtHere();
    }
  }

  askAll<Body, Answer>(topic: Topic<Body, Answer>, body: Body): Promise<Answer[]> {
    const deadline = performance.now() + ROLL_CALL_MS;
    return this.#peers.ask(
      topic,
      body,
      (answers) => [...this.#others.keys()].every((id) => answers.has(id)) || performance.now() > deadline,
    );
  }

  leave(): void {
    this.#peers.tell(FAREWELL, null);
  }
}
