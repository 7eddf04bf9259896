import { hash } from 'node:crypto';
import { ftruncateSync } from 'node:fs';
import { type Span, spans } from '../../protocol/parallel.ts';
import { BLOCK_BYTES } from '../layout.ts';
import { type Disk, readPadded, writeAll } from './disk.ts';
import { PageSet, runsWhere } from './page-set.ts';

/** The unit in which bytes are kept on disk, and in which changes are sent. */
export const PAGE_BYTES = 4096;

const pageAt = (offset: number): number => Math.floor(offset / PAGE_BYTES);
const pagesTo = (offset: number): number => Math.ceil(offset / PAGE_BYTES);
const scratch = Buffer.allocUnsafeSlow(BLOCK_BYTES);
const digest = (bytes: Buffer): string => hash('sha256', bytes, 'binary');

/**
 * The local side of an input: a sparse file of the input's present size, holding what the job wrote, mapped or read
 * again. A byte of the input is the one here if its page is local, and the server's if not.
 */
export class Overlay {
  readonly path: string;
  size: number;
  /** The server's bytes count up to here: the least size that the file has had. */
  kept: number;
  /** Whether the job has written or resized it. Changes through mappings count once `findUnseenChanges` has run. */
  changed = false;
  /** Changed pages that are not staged on the server as they are now. */
  unsent = new PageSet();
  readonly dirty = new PageSet();
  private whole = false;
  private readonly disk: Disk;
  private readonly stored = new PageSet();
  /** Stretches of blocks that can change without our hearing of it, as [first, end), apart from each other. */
  private exposed: [number, number][] = [];
  /** What those blocks held when they were exposed. Absent means zeros. */
  private readonly digests = new Map<number, string>();

  /** With `whole`, the file is there already and holds all of the input. */
  constructor(disk: Disk, path: string, size: number, whole = false) {
    this.disk = disk;
    this.path = path;
    this.size = size;
    this.kept = size;
    ftruncateSync(this.fd, size);
    if (whole) this.stored.add(0, pagesTo(size));
  }

  get fd(): number {
    return this.disk.descriptor(this.path);
  }

  /** At most this much has yet to be fetched. */
  get missingBytes(): number {
    let missing = pagesTo(this.kept);
    for (const [first, end] of this.stored.runs()) missing -= Math.max(0, Math.min(end, pagesTo(this.kept)) - first);
    return missing * PAGE_BYTES;
  }

  /** Once it is, it stays so. */
  get isWhole(): boolean {
    this.whole ||= this.stored.size >= pagesTo(this.kept) && this.missingBytes === 0;
    return this.whole;
  }

  /** The parts of [start, end) that only the server has, widened to whole pages. */
  missing(start: number, end: number): Span[] {
    const pages = runsWhere(pageAt(start), pagesTo(Math.min(end, this.kept)), (page) => !this.isLocal(page));
    return Array.from(pages, (run) => this.spanOf(run, this.kept));
  }

  /** The pages that a write would change only in part, and whose other bytes must be fetched first. */
  missingAround(start: number, end: number): Span[] {
    const edges = [start, end].filter((edge) => edge % PAGE_BYTES !== 0 && (edge === start || edge < this.kept));
    return edges.flatMap((edge) => this.missing(pageAt(edge) * PAGE_BYTES, edge));
  }

  /** Keeps the server's bytes, which start at a page, wherever the job has not written its own meanwhile. */
  store(bytes: Buffer, start: number): void {
    for (const { offset, length } of this.missing(start, start + bytes.length)) {
      writeAll(this.fd, bytes.subarray(offset - start, offset - start + length), offset);
      this.noteStored(offset, offset + length);
    }
  }

  /** Turns the server's bytes, which start at a page, into the input's. */
  layOver(bytes: Buffer, start: number): void {
    if (this.kept < start + bytes.length) bytes.fill(0, Math.max(0, this.kept - start));
    for (const [first, end] of runsWhere(pageAt(start), pagesTo(start + bytes.length), (page) =>
      this.stored.has(page),
    )) {
      this.read(bytes.subarray(first * PAGE_BYTES - start, end * PAGE_BYTES - start), first * PAGE_BYTES);
    }
  }

  read(into: Buffer, offset: number): void {
    readPadded(this.fd, into, offset);
  }

  /** Nothing may be `missingAround` it. */
  write(bytes: Buffer, offset: number): void {
    const end = offset + bytes.length;
    const isNew = !this.stored.has(pageAt(offset)) || !this.stored.has(pageAt(end - 1));
    if (isNew) this.disk.require(bytes.length, 'a write');
    if (end > this.size) this.resize(end);
    writeAll(this.fd, bytes, offset);
    this.noteStored(offset, end);
    this.noteChanged(offset, end);
  }

  resize(size: number): void {
    if (size === this.size) return;
    ftruncateSync(this.fd, size);
    // What is staged of the last page ends at the old size, or goes beyond the new one.
    const boundary = pageAt(Math.min(size, this.size));
    if (size < this.size) this.forgetFrom(size);
    if (this.dirty.has(boundary)) this.unsent.add(boundary);
    this.size = size;
    this.kept = Math.min(this.kept, size);
    this.changed = true;
  }

  /** Whether some block can change without our hearing of it. */
  get isExposed(): boolean {
    return this.exposed.length > 0;
  }

  /** Where the exposed stretch around an offset ends, or 0 if it is in none. */
  exposedUntil(offset: number): number {
    const block = offset / BLOCK_BYTES;
    return (this.exposed.find(([first, end]) => first <= block && block < end)?.[1] ?? 0) * BLOCK_BYTES;
  }

  /** Blocks that are all local are about to be mapped for writing, or handed over as a real file. */
  expose(first: number, end: number): void {
    for (let block = first; block < Math.min(end, this.size / BLOCK_BYTES); block++) {
      if (this.exposedUntil(block * BLOCK_BYTES)) continue;
      this.read(scratch, block * BLOCK_BYTES);
      this.digests.set(block, digest(scratch));
    }
    const touching = this.exposed.filter(([from, to]) => from <= end && to >= first);
    const merged: [number, number] = [Math.min(first, ...touching.flat()), Math.max(end, ...touching.flat())];
    this.exposed = [...this.exposed.filter((stretch) => !touching.includes(stretch)), merged];
  }

  /** Compares the exposed blocks with what they held. `fd` is the file as it is now, of `size` bytes. */
  findUnseenChanges(fd = this.fd, size = this.size): void {
    const zeros = digest(scratch.fill(0));
    this.changed ||= size !== this.size;
    this.size = size;
    this.kept = Math.min(this.kept, size);
    for (const [first, end] of this.exposed) {
      for (const { offset, length } of spans(first * BLOCK_BYTES, Math.min(end * BLOCK_BYTES, size), BLOCK_BYTES)) {
        readPadded(fd, scratch, offset);
        const same = digest(scratch) === (this.digests.get(offset / BLOCK_BYTES) ?? zeros);
        if (!same) this.noteChanged(offset, offset + length);
        // A page may have been staged while the mapping had it in a passing state.
        else
          for (const run of runsWhere(pageAt(offset), pagesTo(offset + length), (page) => this.dirty.has(page)))
            this.unsent.add(...run);
      }
    }
  }

  /** The bytes of some pages, cut at the multiples of `step`. */
  *spansOf(pages: PageSet, step = Number.MAX_SAFE_INTEGER): Generator<Span> {
    for (const run of pages.runs()) {
      const { offset, length } = this.spanOf(run, this.size);
      yield* spans(offset, offset + length, step);
    }
  }

  private spanOf([first, end]: [number, number], limit: number): Span {
    return { offset: first * PAGE_BYTES, length: Math.min(end * PAGE_BYTES, limit) - first * PAGE_BYTES };
  }

  private isLocal(page: number): boolean {
    return page * PAGE_BYTES >= this.kept || this.stored.has(page);
  }

  private noteStored(start: number, end: number): void {
    const before = this.stored.size;
    this.stored.add(pageAt(start), pagesTo(end));
    this.disk.used += (this.stored.size - before) * PAGE_BYTES;
  }

  private noteChanged(start: number, end: number): void {
    this.changed = true;
    for (const pages of [this.dirty, this.unsent]) pages.add(pageAt(start), pagesTo(end));
  }

  private forgetFrom(size: number): void {
    const before = this.stored.size;
    for (const pages of [this.stored, this.dirty, this.unsent]) pages.deleteFrom(pagesTo(size));
    this.disk.used -= (before - this.stored.size) * PAGE_BYTES;
    for (const block of this.digests.keys()) {
      if (block * BLOCK_BYTES >= size) this.digests.delete(block);
      else if ((block + 1) * BLOCK_BYTES > size) this.digests.set(block, 'unknown');
    }
  }
}
