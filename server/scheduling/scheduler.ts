/** Which job goes to which pilot. docs/scheduling.md gives the rules. */
import { dispatch } from '../jobs/dispatch.ts';
import type { Grid } from '../jobs/grid.ts';
import {
  AMOUNTS,
  allHosts,
  closure,
  congestion,
  grantedNeeds,
  type Host,
  hostOf,
  lackingAmount,
  servesAnother,
  unmetNeeds,
} from './matching.ts';
import type { Claim, Pilot } from './pilot.ts';
import { preferred } from './preference.ts';
import type { Line } from './queue.ts';

const COURTESY_MS = 500;
const FIT_WEIGHTS = { cpus: 1, memoryBytes: 0.3, diskBytes: 0.1 };

interface Share {
  runningCpus: number;
  /** The serial number of the user's last start. */
  lastStart: number;
  /** When a job of theirs last started that had waited past the patience. */
  promotedAt: number;
}

/** Compared element by element; lower goes first. */
type Rank = number[];

function precedes(rank: Rank, other: Rank | undefined): boolean {
  if (!other) return true;
  const index = rank.findIndex((value, at) => value !== other[at]);
  return index >= 0 && (rank[index] as number) < (other[index] as number);
}

export class Scheduler {
  readonly #grid: Grid;
  readonly #shares = new Map<string, Share>();
  /** Pilots that had room and were asking when last seen, so that a job's choice does not cost a look at all. */
  readonly #open = new Set<Pilot>();
  #starts = 0;
  #soon?: NodeJS.Immediate;

  constructor(grid: Grid) {
    this.#grid = grid;
  }

  /** Fills the pilots that are asking for work, the fullest first, which keeps large gaps for large jobs. */
  match(pilots: Iterable<Pilot> = this.#grid.pilots.values()): void {
    const grid = this.#grid;
    const hosts = [...pilots].flatMap((pilot) => this.#openHost(pilot) ?? []);
    if (grid.queue.size === 0 || !grid.peers.isConnected) return;
    for (const { pilot } of hosts.sort((a, b) => a.free.cpus - b.free.cpus)) {
      for (let host = this.#openHost(pilot); host; host = this.#openHost(pilot)) {
        const line = this.#choose(host);
        if (!line) break;
        const chosen = this.#preferredHost(line, host);
        if (this.#prefersElsewhere(line, chosen)) grid.queue.addLater(grid.queue.take(line, line.since), COURTESY_MS);
        else this.#start(line, chosen);
      }
    }
  }

  /** Once, for all the news that is being taken in. */
  matchSoon(): void {
    this.#soon ??= setImmediate(() => {
      this.#soon = undefined;
      this.match();
    });
  }

  /** Before the job leaves the queue here. */
  noteStartElsewhere(job: number, pilot: Pilot, claim: Claim): void {
    this.#shareOf(claim.owner).lastStart = ++this.#starts;
    this.#grid.queue.lineOf(job)?.noteStart(Date.now());
    this.claim(pilot, claim);
  }

  forget(pilot: Pilot): void {
    this.#open.delete(pilot);
  }

  claim(pilot: Pilot, claim: Claim): void {
    pilot.claims.add(claim);
    this.#shareOf(claim.owner).runningCpus += claim.needs.cpus;
  }

  release(pilot: Pilot, claim: Claim): void {
    if (pilot.claims.delete(claim)) this.#shareOf(claim.owner).runningCpus -= claim.needs.cpus;
  }

  #openHost(pilot: Pilot): Host | undefined {
    const host = pilot.isAsking ? hostOf(this.#grid, pilot) : undefined;
    const isOpen = host && host.free.cpus > 0 && !closure(this.#grid, host);
    this.#open[isOpen ? 'add' : 'delete'](pilot);
    return isOpen ? host : undefined;
  }

  #start(line: Line, host: Host): void {
    const now = Date.now();
    const share = this.#shareOf(line.owner);
    share.lastStart = ++this.#starts;
    if (now - line.since > this.#grid.settings.patienceMs) share.promotedAt = now;
    const claim = { owner: line.owner, needs: grantedNeeds(line.requirements, host) };
    this.claim(host.pilot, claim);
    void dispatch(this.#grid, this.#grid.queue.take(line, now), host, claim);
  }

  /** The first line that fits now, unless the pilot should be emptied for one that goes before it. */
  #choose(host: Host): Line | undefined {
    const { pilot } = host;
    const promised = pilot.reservedFor;
    if (promised?.reserved.has(pilot) && this.#suits(promised, host)) {
      return congestion(promised, host) ? undefined : promised;
    }
    promised?.reserved.delete(pilot);

    const now = Date.now();
    let best: { line: Line; rank: Rank; fits: boolean } | undefined;
    for (const line of this.#grid.queue.lines()) {
      const fits = !servesAnother(line, host) && !lackingAmount(line.requirements, host);
      if (!fits && !this.#mayReserve(line, host, now)) continue;
      const rank = this.#rank(line, host, now);
      if (precedes(rank, best?.rank) && this.#suits(line, host)) best = { line, rank, fits };
    }
    if (!best || best.fits) return best?.line;
    pilot.reservedFor = best.line;
    best.line.reserved.add(pilot);
    return undefined;
  }

  /** One more pilot for each period of waiting, since the first may be running a job that lasts for days. */
  #mayReserve(line: Line, host: Host, now: number): boolean {
    const { turnMs, patienceMs } = this.#grid.settings;
    return now - line.since > (line.reserved.size + 1) * (servesAnother(line, host) ? turnMs : patienceMs);
  }

  #rank({ owner, since, requirements }: Line, { offer }: Host, now: number): Rank {
    const { turnMs, patienceMs } = this.#grid.settings;
    const { runningCpus, lastStart, promotedAt } = this.#shareOf(owner);
    const age = (now - since) / patienceMs;
    let fit = 0;
    for (const amount of AMOUNTS) {
      fit += (FIT_WEIGHTS[amount] * (requirements.needs[amount] ?? 0)) / (offer.capacity[amount] || Infinity);
    }
    // One promotion a turn, or a user with many different jobs would always have one that is overdue.
    const isPromoted = age > 1 && now - promotedAt > turnMs;
    return [isPromoted ? 0 : 1, runningCpus, lastStart, -(fit + age)];
  }

  /** A job goes back to a node where it went wrong only if no other could run it. */
  #suits(line: Line, host: Host): boolean {
    const grid = this.#grid;
    const canRun = (candidate: Host): boolean => unmetNeeds(grid, line, candidate).next().done === true;
    const isSuspect = ({ pilot }: Host): boolean => line.suspects.includes(pilot.nodeKey);
    if (!canRun(host)) return false;
    return (
      !isSuspect(host) || !allHosts(grid).some((other) => !isSuspect(other) && !closure(grid, other) && canRun(other))
    );
  }

  /** The pilot that chose the job, unless the job would rather have another that has room. */
  #preferredHost(line: Line, chooser: Host): Host {
    const { rank, requirements, first } = line;
    if (!rank && !requirements.fuzzyRank && requirements.groups.length === 1 && !first?.inputKeys) return chooser;
    const others = [...this.#open]
      .flatMap((pilot) => (pilot === chooser.pilot ? [] : (this.#openHost(pilot) ?? [])))
      .filter((host) => !congestion(line, host) && this.#suits(line, host));
    return preferred(this.#grid, line, [chooser, ...others]);
  }

  /** Whether the job would rather have a pilot that asks another server, which gets a moment to take it. */
  #prefersElsewhere(line: Line, host: Host): boolean {
    const grid = this.#grid;
    const { rank, requirements, first } = line;
    const hasWishes = rank || requirements.groups.length > 1;
    if (!grid.peers.isShared || !hasWishes || Date.now() - (first?.since ?? 0) >= COURTESY_MS) return false;
    const rivals = allHosts(grid).filter(
      (rival) =>
        !rival.pilot.lastPollHere && !closure(grid, rival) && !congestion(line, rival) && this.#suits(line, rival),
    );
    return preferred(grid, line, [host, ...rivals]) !== host;
  }

  #shareOf(user: string): Share {
    const share = this.#shares.get(user) ?? { runningCpus: 0, lastStart: 0, promotedAt: 0 };
    this.#shares.set(user, share);
    return share;
  }
}
