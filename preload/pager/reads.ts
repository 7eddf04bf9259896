import { readSync } from 'node:fs';
import { cancelled } from '../../protocol/errors.ts';
import { earlyBytes, HeadStart, patienceBytes } from '../controller/head-start.ts';
import type { Neighbours } from '../controller/neighbours.ts';
import {
  type Controls,
  clamp,
  FEW_INPUTS,
  type Policy,
  type PolicyFactory,
  pipeBytes,
  type Read,
} from '../controller/policy.ts';
import { BLOCK_BYTES, INPUT } from '../layout.ts';
import { withFile } from './disk.ts';
import type { Input } from './input.ts';
import type { SharedMemory } from './shared-memory.ts';
import type { Trace } from './trace.ts';
import { type WholeFileParts, WholeFiles } from './whole-files.ts';

/** A file shares the room for read-ahead until this many reads have passed since it last used any. */
const ACTIVE_FOR_READS = 1024;
/** Such as the index beside a large file. */
const TINY_FILE_BYTES = 64 * 1024;
const MOST_JOINED_BYTES = 1024 * 1024;
/** The most of a file to fetch before it is opened. Its own read-ahead takes over from there. */
const LONGEST_START_BYTES = 1024 * 1024;

export interface ReadParts extends WholeFileParts {
  inputs: Input[];
  memory: SharedMemory;
  policy: PolicyFactory;
  neighbours: Neighbours;
  trace?: Trace;
}

/** At the descriptor's own offset, at one that it names, or through a mapping. */
type ReadKind = 'stream' | 'offset' | 'fault';

/** A time, and how many bytes the link had brought by then. */
interface Mark {
  at: number;
  delivered: number;
}

interface Steering {
  policy: Policy;
  controls: Controls;
  /** The end of the last stall that the policy has heard of. */
  toldUntil?: Mark;
}

/** Answers misses, tells each file's policy what the job reads, and carries out what the policy asks. */
export class Reads {
  private readonly parts: ReadParts;
  private readonly steering = new Map<Input, Steering>();
  /** When each file last read ahead, counted in reads. The latest is last. */
  private readonly readingAhead = new Map<Input, number>();
  private readonly wholeFiles: WholeFiles;
  private readonly headStart = new HeadStart();
  /** How much of the latest file the job has read, as a guess at how much of the next it will. */
  private latest?: { input: Input; reach: number };
  private readCount = 0;
  private isEnding = false;
  private stopped = false;
  /** While a policy hears of a miss: the block that the reader waits for. */
  private neededBlock = -1;
  private neededUntil = 0;

  constructor(parts: ReadParts) {
    this.parts = parts;
    this.wholeFiles = new WholeFiles(parts);
    parts.loader.onTransfer = (input, transfer) => {
      if (this.isEnding) return;
      this.steering.get(input)?.policy.onTransfer?.(transfer, parts.transfers.link(input.source.remote));
      this.catchUp();
      this.wholeFiles.goOn();
    };
  }

  /** No more is fetched ahead. */
  stop(): void {
    this.isEnding = true;
    this.catchUp(); // for the record of the last hits
    this.stopped = true;
  }

  /** Passes on the hits that jobs have noted. */
  catchUp(): void {
    if (this.stopped) return;
    // A scan leaves a note in every block. Its policy hears of them as one read.
    let [input, start, end]: [Input | undefined, number, number] = [undefined, 0, 0];
    const flush = (): void => input && this.report(input, { offset: start, length: end - start, outcome: 'hit' });
    this.parts.memory.drainReads((id, offset, length) => {
      const next = this.parts.inputs[id];
      if (!next || offset + length > next.size) return;
      if (next !== input || offset < start || offset > end + BLOCK_BYTES || end - start > MOST_JOINED_BYTES) {
        flush();
        [input, start, end] = [next, offset, offset];
      }
      end = Math.max(end, offset + length);
    });
    flush();
  }

  /** Most programs start at a file's start, and a run with few inputs will want each. It also measures the link. */
  anticipate(): void {
    const { inputs, loader, policy, transfers } = this.parts;
    for (const input of inputs.length <= FEW_INPUTS ? inputs : []) {
      const early = policy.startsEarly ? earlyBytes(input.size, inputs.length, transfers.link(input.source.remote)) : 0;
      const share = Math.min(early, this.allowance() / 2 / inputs.length);
      const bytes = input.size <= TINY_FILE_BYTES ? input.size : clamp(share, 1, input.size);
      loader.load(input, 0, Math.ceil(bytes / BLOCK_BYTES), false, false);
    }
  }

  /** Hears that the job has opened an input to read it. */
  opened({ id, source }: Input): void {
    const { inputs, loader, neighbours, transfers } = this.parts;
    this.catchUp();
    this.headStart.opened(id, this.parts.memory.bytesRead);
    const { input, reach = 0 } = this.latest ?? {};
    const isWhole = input && reach + BLOCK_BYTES > input.size;
    const blocksOf = (size: number): number =>
      Math.ceil(Math.min(size, isWhole ? size : reach, LONGEST_START_BYTES) / BLOCK_BYTES);
    const blocks = input && this.steering.get(input)?.policy.acrossFiles ? blocksOf(input.size) : 0;
    const link = transfers.link(source.remote);
    // A block takes room in the cache, but only its bytes take time on the link.
    const room =
      blocks &&
      Math.min(
        this.allowance() / 2 / (blocks * BLOCK_BYTES),
        (4 * pipeBytes(link)) / Math.min(reach, LONGEST_START_BYTES),
      );
    neighbours.opened(id, room, (next) => {
      const neighbour = inputs[next] as Input;
      if (neighbour.real || this.steering.has(neighbour)) return true;
      return link.inFlight < 2 * pipeBytes(link) && loader.load(neighbour, 0, blocksOf(neighbour.size), false, false);
    });
  }

  /** A read of [start, end) has got as far as `position`. Gives at least one more byte, or none at the end of the file. */
  async serve(input: Input, start: number, end: number, position: number, kind: ReadKind): Promise<Buffer> {
    const { loader } = this.parts;
    const { cache } = loader;
    const block = Math.floor(position / BLOCK_BYTES);
    this.catchUp();
    for (let reported = false; !this.stopped; reported = true) {
      if (input.real) return readFile(input.real.path, position, end);
      const stop = Math.min(end, input.size);
      if (position >= stop) return Buffer.alloc(0);
      // From now on the shim reads the file itself where the cache has no block.
      if (input.overlay?.isWhole) this.parts.memory.raiseFlag(input.id, INPUT.ON_DISK);
      const exposedUntil = input.overlay?.exposedUntil(position);
      if (exposedUntil) return readFile(input.local().path, position, Math.min(stop, exposedUntil));

      let slot = cache.find(input.id, block);
      if (!reported) {
        // The shim has looked already. What it lacked may have come while its question waited for us.
        const outcome = slot < 0 ? 'miss' : kind === 'fault' && cache.isReady(slot) ? 'hit' : 'late';
        this.report(input, { offset: start, length: stop - start, outcome }, block);
      }
      this.demand(input, block, stop);
      if (!reported) this.giveHeadStart(input, start, stop, block, kind === 'stream');
      slot = cache.find(input.id, block);
      if (cache.isReady(slot)) {
        cache.markRead(slot);
        return Buffer.from(cache.bytes(slot).subarray(position % BLOCK_BYTES, stop - block * BLOCK_BYTES));
      }
      await this.stall(input, position, slot);
    }
    throw cancelled();
  }

  /** For bytes that a mapping has been given. They count as read, and the policy can go on from there. */
  noteMapped(input: Input, offset: number, length: number): void {
    if (!this.stopped) this.report(input, { offset, length, outcome: 'hit' });
  }

  private async stall(input: Input, position: number, slot: number): Promise<void> {
    const link = this.parts.transfers.link(input.source.remote);
    const mark = (): Mark => ({ at: performance.now() / 1000, delivered: link.delivered });
    const began = mark();
    const waiting = this.parts.loader.wait(slot);
    this.parts.trace?.stall(input, position, waiting);
    await waiting;
    const steering = this.steering.get(input);
    if (!steering) return;
    const from = steering.toldUntil && steering.toldUntil.at > began.at ? steering.toldUntil : began;
    const to = mark();
    steering.toldUntil = to;
    steering.policy.onStall?.({ seconds: to.at - from.at, received: to.delivered - from.delivered }, link);
  }

  /** Requests the rest of a read, or as much of it as the cache can spare. */
  private demand(input: Input, block: number, stop: number): void {
    const { loader } = this.parts;
    const most = Math.min(loader.cache.slotCount - loader.cache.loading, Math.ceil(loader.cache.slotCount / 4));
    loader.load(input, block, Math.min(Math.ceil(stop / BLOCK_BYTES), block + most), true);
  }

  private giveHeadStart(input: Input, start: number, end: number, block: number, streaming: boolean): void {
    const { loader } = this.parts;
    const { policy, controls } = this.steering.get(input) ?? {};
    if (!policy?.headStart || !controls) return;
    const read = { start, end, streaming, bytesRead: this.parts.memory.bytesRead };
    for (const reach of this.headStart.stepsFor(input.id, input.size, read, controls))
      loader.load(input, Math.ceil(end / BLOCK_BYTES), Math.ceil(reach / BLOCK_BYTES), false);
    // On a slow link a head start is long in coming, and the job may have jumped ahead in it.
    loader.overtake(input, block, Math.ceil(end / BLOCK_BYTES), patienceBytes(controls.link));
  }

  private report(input: Input, read: Read, neededBlock = -1): void {
    if (input.real) return;
    let steering = this.steering.get(input);
    if (!steering) {
      steering = { policy: this.parts.policy(input.size, this.parts.inputs.length), controls: this.controlsFor(input) };
      this.steering.set(input, steering);
    }
    this.readCount++;
    if (this.latest?.input !== input) this.latest = { input, reach: 0 };
    this.latest.reach = Math.max(this.latest.reach, read.offset + read.length);
    this.headStart.onRead(input.id, read);
    this.parts.trace?.read(input, read);
    this.parts.transfers.footprints.noteRead(input.source.remote, read.offset, read.length);
    this.neededBlock = read.outcome === 'miss' ? neededBlock : -1;
    this.neededUntil = read.offset + read.length;
    if (!this.isEnding) steering.policy.onRead(read, steering.controls);
    this.neededBlock = -1;
  }

  private controlsFor(input: Input): Controls {
    const allowance = (): number => this.allowance();
    return {
      link: this.parts.transfers.link(input.source.remote),
      cacheBytes: this.parts.loader.cache.slotCount * BLOCK_BYTES,
      get allowance(): number {
        return allowance();
      },
      fetch: (offset, length, inOne = false) => this.fetch(input, offset, length, inOne),
      fetchAll: (from = 0) => this.fetchAll(input, from),
      release: (offset, length) => this.release(input, offset, length),
    };
  }

  private allowance(): number {
    for (const [input, when] of this.readingAhead) {
      if (this.readCount - when < ACTIVE_FOR_READS) break;
      this.readingAhead.delete(input);
    }
    return (this.parts.loader.cache.slotCount * BLOCK_BYTES) / 2 / Math.max(1, this.readingAhead.size);
  }

  private fetch(input: Input, offset: number, length: number, inOne: boolean): boolean {
    const { loader } = this.parts;
    const needed = this.neededBlock;
    let first = Math.floor(Math.max(0, offset) / BLOCK_BYTES);
    let end = Math.ceil(Math.min(offset + length, input.size) / BLOCK_BYTES);
    if (!(first < end)) return true;
    const most = Math.floor(loader.cache.slotCount / 2);
    const urgent = first <= needed && needed < end;
    if (!urgent) this.beforeGuess(input);
    else if (end - first > most) [first, end] = [needed, Math.min(end, needed + most)];
    if (end - first > most) return false;
    return inOne ? loader.loadAcross(input, first, end, urgent) : loader.load(input, first, end, urgent);
  }

  private fetchAll(input: Input, from: number): void {
    this.beforeGuess(input);
    this.wholeFiles.fetch(input, clamp(from, 0, input.size), this.allowance(), this.neededBlock >= 0);
  }

  private beforeGuess(input: Input): void {
    // The reader's own request goes out first.
    if (this.neededBlock >= 0) this.demand(input, this.neededBlock, this.neededUntil);
    this.readingAhead.delete(input);
    this.readingAhead.set(input, this.readCount);
  }

  /** Only whole blocks go, and the file's last. */
  private release(input: Input, offset: number, length: number): void {
    const end = offset + length >= input.size ? input.size + BLOCK_BYTES - 1 : offset + length;
    const first = Math.ceil(Math.max(0, offset) / BLOCK_BYTES);
    this.parts.loader.cache.recycle(input.id, first, Math.floor(end / BLOCK_BYTES));
  }
}

function readFile(path: string, start: number, end: number): Buffer {
  const bytes = Buffer.allocUnsafe(end - start);
  return withFile(path, 'r', (fd) => bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, start)));
}
