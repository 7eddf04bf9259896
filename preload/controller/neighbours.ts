/**
 * Read-ahead across files, for programs such as tar that read many of them one after another. It finds which of a few
 * common orders the opens follow, and says which files come next. Files are numbered from 0.
 */
import { clamp } from './policy.ts';

/** An open this far on in an order still follows it: programs skip files, and threads shuffle them. */
const NEAR_FILES = 16;
/** Files ahead for each file that was opened in order. */
const GROWTH = 8;
const LEAST_EVIDENCE = 2;
const MOST_FILES_AHEAD = 2048;

interface Order {
  files: number[];
  positions: Map<number, number>;
  /** The furthest of the recent opens. */
  head: number;
  latest: number;
  evidence: number;
  /** The files from `fetchedFrom` up to `frontier` have been asked for. */
  fetchedFrom: number;
  frontier: number;
}

const isFetched = ({ fetchedFrom, frontier }: Order, position: number): boolean =>
  fetchedFrom <= position && position < frontier;

export class Neighbours {
  private readonly findOrders: () => number[][];
  private orders?: Order[];
  private readonly firstOpens = new Set<number>();

  /** `findOrders` may be costly, and is not called for a job that opens only a few files. */
  constructor(findOrders: () => number[][]) {
    this.findOrders = findOrders;
  }

  /** `fetch` asks for a file's start, and says whether there was room. `room` is how many files may be ahead. */
  opened(file: number, room: number, fetch: (file: number) => boolean): void {
    if (!this.orders) {
      if (this.firstOpens.add(file).size <= LEAST_EVIDENCE) return;
      this.orders = this.findOrders().map((files) => ({
        files,
        positions: new Map(files.map((id, at) => [id, at])),
        head: -1,
        latest: -1,
        evidence: 0,
        fetchedFrom: 0,
        frontier: 0,
      }));
      for (const earlier of [...this.firstOpens].slice(0, -1)) this.follow(earlier);
    }
    const order = this.follow(file);
    if (!order || order.evidence < LEAST_EVIDENCE) return;
    const window = Math.floor(clamp(GROWTH * order.evidence, 0, Math.min(room, MOST_FILES_AHEAD)));
    if (order.frontier <= order.head) order.fetchedFrom = order.frontier = order.head + 1;
    // In few large steps, so that one request can carry each.
    if (order.frontier - order.head > window * 0.75) return;
    const end = Math.min(order.head + 1 + window, order.files.length);
    while (order.frontier < end && fetch(order.files[order.frontier] as number)) order.frontier++;
  }

  /** Gives the order that fits best so far. */
  private follow(file: number): Order | undefined {
    let best: Order | undefined;
    for (const order of this.orders ?? []) {
      const position = order.positions.get(file);
      // A job may look at a later file first, and then go through those before it.
      if (position === order.latest + 1 && position <= order.head && !isFetched(order, position + 1)) {
        order.head = order.latest;
        order.frontier = 0;
      }
      order.latest = position ?? -1;
      const step = position === undefined ? Number.POSITIVE_INFINITY : position - order.head;
      if (Math.abs(step) > NEAR_FILES || order.head < 0) {
        order.evidence = Math.floor(order.evidence / 2);
        order.frontier = 0;
        order.head = position ?? -1;
      } else if (step > 0) {
        // Only the very next file is proof: in a small folder, any file is near.
        order.evidence = clamp(order.evidence + (step === 1 ? 1 : 1 / step), 0, MOST_FILES_AHEAD / GROWTH);
        order.head += step;
      }
      if (!best || order.evidence > best.evidence) best = order;
    }
    return best;
  }
}
