import { closeSync, fstatSync, ftruncateSync, openSync } from 'node:fs';
import { codeOf, MigError } from '../../protocol/errors.ts';
import { BLOCK_BYTES, hashPair, LAYOUT_VERSION, RING_EVENTS, STRUCTS } from '../layout.ts';
import { anonymousFile, mapShared, pathOf, seal, unmap, view } from '../libc.ts';

const { header: HEADER, input: INPUT, slot: SLOT, notes: NOTES, read_event: EVENT } = STRUCTS;
/** One view must stay under 4 GiB. */
const SLOTS_PER_VIEW = 65536;
const MEMORY_PAGE_BYTES = 4096;

/** In a row of slots: this block's bytes are not wanted. */
export const NO_SLOT = -1;

/** Which inode a stand-in is. */
export interface Inode {
  dev: bigint;
  ino: bigint;
}

export interface Region {
  /** For jobs to map. */
  fd: number;
  bytes: number;
  address: number;
}

function makeRegion(name: string, bytes: number, jobsMay: 'r' | 'r+'): Region {
  const fd = anonymousFile(name);
  try {
    ftruncateSync(fd, bytes);
    seal(fd, 'size'); // or a job could make us fault
    return { address: mapShared(fd, bytes), bytes, fd: openSync(pathOf(fd), jobsMay) };
  } catch (error) {
    const limit = codeOf(error) === 'EFBIG' ? '`ulimit -f`' : '`ulimit -v`';
    throw new MigError('io', `there is no room for the cache (${codeOf(error)}). Lower --cache, or raise ${limit}`);
  } finally {
    closeSync(fd);
  }
}

const roomy = (count: number): number => 2 ** Math.ceil(Math.log2(2 * count + 2));
const roundUp = (value: number, step: number): number => Math.ceil(value / step) * step;

/** The two regions of native/layout.h. Pages take memory only once they are touched. */
export class SharedMemory {
  readonly regions: [Region, Region];
  readonly buckets: Uint32Array;
  readonly slots: Uint32Array;
  readonly slotUse: Uint32Array;
  private readonly inputs: BigUint64Array;
  private readonly notes: Uint32Array;
  private readonly blocks: Buffer[] = [];
  private readonly slotViews: Buffer[] = [];
  private ringTail = 0;

  constructor(standIns: Inode[], slotCount: number, stateFolder: string) {
    const [nameCount, bucketCount] = [roomy(standIns.length), roomy(slotCount)];
    const inputsAt = HEADER.bytes;
    const namesAt = inputsAt + standIns.length * INPUT.bytes;
    const bucketsAt = namesAt + nameCount * 4;
    const slotsAt = bucketsAt + bucketCount * 4;
    const blocksAt = roundUp(slotsAt + slotCount * SLOT.bytes, BLOCK_BYTES);
    const table = makeRegion('mig-cache', blocksAt + slotCount * BLOCK_BYTES, 'r');
    const notes = makeRegion('mig-notes', NOTES.bytes + slotCount * 4, 'r+');
    this.regions = [table, notes];

    const index = view(table.address, blocksAt);
    this.inputs = new BigUint64Array(index, inputsAt, (standIns.length * INPUT.bytes) / 8);
    this.buckets = new Uint32Array(index, bucketsAt, bucketCount);
    this.slots = new Uint32Array(index, slotsAt, (slotCount * SLOT.bytes) / 4);
    this.notes = new Uint32Array(view(notes.address, notes.bytes));
    this.slotUse = this.notes.subarray(NOTES.bytes / 4);
    for (let slot = 0; slot < slotCount; slot += SLOTS_PER_VIEW) {
      const bytes = Math.min(SLOTS_PER_VIEW, slotCount - slot) * BLOCK_BYTES;
      this.blocks.push(Buffer.from(view(table.address + blocksAt + slot * BLOCK_BYTES, bytes)));
    }

    const header = Buffer.from(index, 0, HEADER.bytes);
    const counts = {
      version: LAYOUT_VERSION,
      input_count: standIns.length,
      name_mask: nameCount - 1,
      slot_count: slotCount,
      bucket_mask: bucketCount - 1,
    };
    const offsets = {
      inputs_at: inputsAt,
      names_at: namesAt,
      buckets_at: bucketsAt,
      slots_at: slotsAt,
      blocks_at: blocksAt,
    };
    for (const [field, value] of Object.entries({ ...counts, ...offsets })) {
      header.writeUInt32LE(value, HEADER[field as keyof typeof HEADER]);
    }
    header.writeBigUInt64LE(fstatSync(table.fd, { bigint: true }).dev, HEADER.handle_device);
    header.write(stateFolder, HEADER.state_folder);

    const names = new Uint32Array(index, namesAt, nameCount);
    for (const [input, { dev, ino }] of standIns.entries()) {
      this.set(input, 'device', dev);
      this.set(input, 'inode', ino);
      let at = hashPair(Number(ino & 0xffffffffn), Number(ino >> 32n));
      while (names[at % nameCount] !== 0) at++;
      names[at % nameCount] = input + 1;
    }
  }

  get bytesRead(): number {
    return this.note(NOTES.bytes_read) + this.note(NOTES.bytes_read + 4) * 2 ** 32;
  }

  get lostCalls(): number {
    return this.note(NOTES.lost_calls);
  }

  set(input: number, field: Exclude<keyof typeof INPUT, 'bytes' | 'flags'>, value: number | bigint): void {
    Atomics.store(this.inputs, (input * INPUT.bytes + INPUT[field]) / 8, BigInt(value));
  }

  raiseFlag(input: number, flag: number): void {
    Atomics.or(this.inputs, (input * INPUT.bytes + INPUT.flags) / 8, BigInt(flag));
  }

  block(slot: number): Buffer {
    const start = (slot % SLOTS_PER_VIEW) * BLOCK_BYTES;
    this.slotViews[slot] ??= (this.blocks[Math.floor(slot / SLOTS_PER_VIEW)] as Buffer).subarray(
      start,
      start + BLOCK_BYTES,
    );
    return this.slotViews[slot];
  }

  /** Takes the faults of a slot's first use now, while a reader waits for the link anyway. */
  touch(slot: number): void {
    const bytes = this.block(slot);
    for (let at = 0; at < BLOCK_BYTES; at += MEMORY_PAGE_BYTES) Atomics.load(bytes, at);
  }

  /** Copies into a row of slots, `at` bytes along it. Slots that lie side by side take one copy. */
  write(row: number[], at: number, bytes: Uint8Array): void {
    for (let used = 0; used < bytes.length; ) {
      const index = Math.floor((at + used) / BLOCK_BYTES);
      const slot = row[index] as number;
      const within = (at + used) % BLOCK_BYTES;
      if (slot === NO_SLOT) {
        used += BLOCK_BYTES - within;
        continue;
      }
      const most = Math.min((within + bytes.length - used) / BLOCK_BYTES, SLOTS_PER_VIEW - (slot % SLOTS_PER_VIEW));
      let count = 1;
      while (count < most && row[index + count] === slot + count) count++;
      const length = Math.min(count * BLOCK_BYTES - within, bytes.length - used);
      // Buffer's own methods spend more time on their arguments than on 16 KiB.
      const part = length === bytes.length ? bytes : new Uint8Array(bytes.buffer, bytes.byteOffset + used, length);
      const blocks = this.blocks[Math.floor(slot / SLOTS_PER_VIEW)] as Buffer;
      blocks.set(part, (slot % SLOTS_PER_VIEW) * BLOCK_BYTES + within);
      used += length;
    }
  }

  /** Gives the reads that jobs have noted since last time. They are hints: some may be lost, and any may be false. */
  drainReads(take: (input: number, offset: number, length: number) => void): void {
    const head = this.note(NOTES.ring_head);
    if ((head - this.ringTail) >>> 0 > RING_EVENTS) this.ringTail = (head - RING_EVENTS) >>> 0;
    while (this.ringTail !== head) {
      const at = NOTES.ring + (this.ringTail % RING_EVENTS) * EVENT.bytes;
      this.ringTail = (this.ringTail + 1) >>> 0;
      if (this.note(at + EVENT.ticket) !== this.ringTail) continue;
      const offset = this.note(at + EVENT.offset) + this.note(at + EVENT.offset + 4) * 2 ** 32;
      take(this.note(at + EVENT.input), offset, this.note(at + EVENT.length));
    }
  }

  /** Nothing may use this afterwards, nor any block that it gave. */
  close(): void {
    for (const { fd, address, bytes } of this.regions) {
      closeSync(fd);
      unmap(address, bytes);
    }
  }

  private note(byteOffset: number): number {
    return Atomics.load(this.notes, byteOffset / 4);
  }
}
