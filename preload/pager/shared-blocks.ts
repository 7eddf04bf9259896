import { BLOCK_BYTES } from '../layout.ts';

const SLOTS_PER_SLAB = 1024;

/**
 * Blocks as the server sent them, kept from one job to the next. The oldest goes first. A block is known by its file's
 * `sharedKey`, so a job finds only the very version that it was given.
 */
export class SharedBlocks {
  private readonly slotCount: number;
  private readonly slabs: Buffer[] = [];
  private readonly files = new Map<string, Map<number, number>>();
  private readonly owners: { file: string; block: number }[] = [];
  private next = 0;

  constructor(bytes: number) {
    this.slotCount = Math.floor(bytes / BLOCK_BYTES);
  }

  /** Valid until the next `keep`. */
  find(file: string, block: number): Buffer | undefined {
    const slot = this.files.get(file)?.get(block);
    return slot === undefined ? undefined : this.bytes(slot);
  }

  keep(file: string, block: number, bytes: Buffer): void {
    if (this.files.get(file)?.has(block)) return;
    const slot = this.next;
    this.next = (slot + 1) % this.slotCount;
    const oldest = this.owners[slot];
    const siblings = oldest && this.files.get(oldest.file);
    if (oldest && siblings?.delete(oldest.block) && siblings.size === 0) this.files.delete(oldest.file);
    bytes.copy(this.bytes(slot));
    this.owners[slot] = { file, block };
    this.files.set(file, (this.files.get(file) ?? new Map<number, number>()).set(block, slot));
  }

  private bytes(slot: number): Buffer {
    const index = Math.floor(slot / SLOTS_PER_SLAB);
    this.slabs[index] ??= Buffer.allocUnsafeSlow(SLOTS_PER_SLAB * BLOCK_BYTES);
    const start = (slot % SLOTS_PER_SLAB) * BLOCK_BYTES;
    return this.slabs[index].subarray(start, start + BLOCK_BYTES);
  }
}
