/**
 * A bulk-loaded B+ tree in 4 KiB pages, which `workload lookup` searches. Numbers are little-endian.
 *
 *     page         u32 level (0 for a leaf), u32 count, u64 the next page of its level (0 for none), entries by key
 *     inner entry  u64 the least key below it, u64 page
 *     leaf entry   u64 key, 120 bytes of value
 *
 * The root is page 0. The leaves follow, and then each level above them. At 360 MB it has four levels.
 */
import { noiseSource } from './noise.ts';

const [PAGE_BYTES, HEADER_BYTES, INNER_ENTRY_BYTES, RECORD_BYTES] = [4096, 16, 16, 128];
const FAN_OUT = Math.floor((PAGE_BYTES - HEADER_BYTES) / INNER_ENTRY_BYTES);
const RECORDS_A_LEAF = Math.floor((PAGE_BYTES - HEADER_BYTES) / RECORD_BYTES);

/** Rising, with uneven gaps. */
export const keyOf = (record: number): number => 16 * record + (Math.imul(record, 0x9e3779b1) >>> 28);

export class BTree {
  /** Pages in each level, from the leaves up to the root. */
  private readonly widths: number[];

  /** The file comes within a few pages of `size`. */
  constructor(size: number) {
    let width = Math.max(1, Math.floor((size / PAGE_BYTES) * (1 - 1 / FAN_OUT)));
    this.widths = [width];
    while (width > 1) {
      width = Math.ceil(width / FAN_OUT);
      this.widths.push(width);
    }
  }

  get records(): number {
    return this.width(0) * RECORDS_A_LEAF;
  }

  /** In the order of the file. */
  *pages(seed: number): Generator<Buffer> {
    const noise = noiseSource(seed);
    const root = this.widths.length - 1;
    for (const level of [root, ...Array(root).keys()]) {
      for (let index = 0; index < this.width(level); index++) {
        const page = level === 0 ? this.leaf(index, noise(PAGE_BYTES)) : this.inner(level, index);
        page.writeUInt32LE(level, 0);
        page.writeBigUInt64LE(BigInt(index + 1 < this.width(level) ? this.place(level, index + 1) : 0), 8);
        yield page;
      }
    }
  }

  private leaf(index: number, page: Buffer): Buffer {
    page.writeUInt32LE(RECORDS_A_LEAF, 4);
    for (let entry = 0; entry < RECORDS_A_LEAF; entry++)
      page.writeBigUInt64LE(BigInt(keyOf(index * RECORDS_A_LEAF + entry)), HEADER_BYTES + entry * RECORD_BYTES);
    return page;
  }

  private inner(level: number, index: number): Buffer {
    const page = Buffer.alloc(PAGE_BYTES);
    const count = Math.min(FAN_OUT, this.width(level - 1) - index * FAN_OUT);
    page.writeUInt32LE(count, 4);
    for (let entry = 0; entry < count; entry++) {
      const [child, at] = [index * FAN_OUT + entry, HEADER_BYTES + entry * INNER_ENTRY_BYTES];
      page.writeBigUInt64LE(BigInt(keyOf(child * FAN_OUT ** (level - 1) * RECORDS_A_LEAF)), at);
      page.writeBigUInt64LE(BigInt(this.place(level - 1, child)), at + 8);
    }
    return page;
  }

  private width(level: number): number {
    return this.widths[level] ?? 0;
  }

  /** Of a page below the root. */
  private place(level: number, index: number): number {
    return this.widths.slice(0, level).reduce((sum, width) => sum + width, 1 + index);
  }
}
