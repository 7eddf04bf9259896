/** What the pager shares with the shim. native/layout.h is the other copy, and explains it; a test compares the two. */

export const LAYOUT_VERSION = 1;
export const BLOCK_BYTES = 16384;
/** Blocks are numbered in 32 bits. */
export const MAX_FILE_BYTES = 2 ** 31 * BLOCK_BYTES;
export const RING_EVENTS = 8192;
export const STATE_FOLDER_BYTES = 1000;
export const STATE_FOLDER_PREFIX = '.mig-run-';
export const TOKEN_BYTES = 32;
export const MAX_PAYLOAD_BYTES = 8 << 20;
export const LOAN_COUNT = 1 << 17;

/** The byte offset of each field, and the size of the whole as `bytes`. */
export const STRUCTS = {
  header: {
    version: 0,
    input_count: 4,
    name_mask: 8,
    slot_count: 12,
    bucket_mask: 16,
    handle_device: 24,
    inputs_at: 32,
    names_at: 40,
    buckets_at: 48,
    slots_at: 56,
    blocks_at: 64,
    state_folder: 72,
    bytes: 1072,
  },
  input: { size: 0, device: 8, inode: 16, handle_inode: 24, disk_device: 32, disk_inode: 40, flags: 48, bytes: 56 },
  slot: { version: 0, next: 4, input: 8, block: 12, bytes: 16 },
  read_event: { ticket: 0, input: 4, length: 8, offset: 16, bytes: 24 },
  notes: { bytes_read: 0, lost_calls: 8, ring_head: 12, ring: 16, bytes: 16 + RING_EVENTS * 24 },
  request: { operation: 0, input: 4, offset: 8, length: 16, argument: 24, payload_bytes: 28, bytes: 32 },
  reply: { error: 0, payload_bytes: 4, value: 8, bytes: 16 },
} as const;

export const INPUT = { REAL: 1, WRITE_ONLY: 2, ON_DISK: 4 } as const;
export const USE = { UNREAD: 0, MARKED: 1, RECENT: 2, AGED: 3 } as const;
export const BYPASS = {
  NONE: 0,
  STATIC: 1,
  OTHER_LIBC: 2,
  GO: 3,
  SANDBOX: 4,
  ASKED: 5,
  FOREIGN: 6,
  PRIVILEGED: 7,
  UNREADABLE: 8,
  ELSEWHERE: 9,
} as const;
export const OP = {
  HELLO: 0,
  WAKE: 1,
  REGION: 2,
  OPEN: 3,
  READ: 4,
  WRITE: 5,
  RESIZE: 6,
  ZERO: 7,
  SYNC: 8,
  MAP: 9,
  LOCKABLE: 10,
  LOCATE: 11,
  REALIZE: 12,
  BYPASS: 13,
  LEND: 14,
  RECLAIM: 15,
  MOVED: 16,
  TOUCH: 17,
  PROVIDE: 18,
  STREAM: 19,
} as const;

export function hashPair(a: number, b: number): number {
  const mixed = (Math.imul(a, 0x9e3779b1) + Math.imul(b, 0x85ebca6b)) | 0;
  return (mixed ^ (mixed >>> 15)) >>> 0;
}
