/* What the shim and the pager share: two regions of memory, and the messages on the pager's socket.
 * preload/layout.ts is the other copy; a test compares the two. */
#pragma once
#include <stdint.h>

enum { LAYOUT_VERSION = 1, BLOCK_BYTES = 16384, RING_EVENTS = 8192, STATE_FOLDER_BYTES = 1000 };

/* The first region, which jobs can only read, starts with this. The *_at fields are offsets in it. */
struct header {
  uint32_t version, input_count, name_mask, slot_count, bucket_mask, unused;
  uint64_t handle_device;
  uint64_t inputs_at;                    /* struct input[input_count] */
  uint64_t names_at;                     /* uint32_t[name_mask + 1]: input + 1 by stand-in inode, open addressing */
  uint64_t buckets_at;                   /* uint32_t[bucket_mask + 1]: slot + 1 by input and block, chained */
  uint64_t slots_at;                     /* struct slot[slot_count] */
  uint64_t blocks_at;                    /* BLOCK_BYTES for each slot */
  char state_folder[STATE_FOLDER_BYTES]; /* holds a second link to each stand-in, named by the input's number */
};

struct input {
  uint64_t size;
  uint64_t device, inode;           /* of the stand-in */
  uint64_t handle_inode;            /* of the anonymous file that its handles refer to */
  uint64_t disk_device, disk_inode; /* of its sparse file, once a job has been given that */
  uint32_t flags, unused;
};

enum {
  INPUT_REAL = 1,       /* a real file has replaced the stand-in: `size` and the cache no longer apply */
  INPUT_WRITE_ONLY = 2, /* some handle was opened write-only, so reads must check theirs */
  INPUT_ON_DISK = 4,    /* the sparse file holds all of it */
};

/* `version` is odd while the block is being changed; a reader compares it before and after its copy. */
struct slot {
  uint32_t version, next, input, block;
};

/* The second region, which jobs write. The pager trusts nothing in it. */
struct read_event {
  uint32_t ticket; /* the position in the ring + 1, written last */
  uint32_t input, length, unused;
  uint64_t offset;
};

struct notes {
  uint64_t bytes_read;
  uint32_t lost_calls; /* calls that failed because the pager could not be reached */
  uint32_t ring_head;
  struct read_event ring[RING_EVENTS];
  uint32_t slot_use[];
};

/* The first read of a block goes in the ring; that of a marked block also wakes the pager. */
enum { USE_UNREAD, USE_MARKED, USE_RECENT, USE_AGED };

static inline uint32_t hash_pair(uint32_t a, uint32_t b) {
  uint32_t mixed = a * 0x9e3779b1u + b * 0x85ebca6bu;
  return mixed ^ (mixed >> 15);
}

/* A request and a reply are each followed by `payload_bytes` bytes. A reply may carry a descriptor. */
struct request {
  uint32_t operation, input;
  uint64_t offset, length;
  uint32_t argument, payload_bytes;
};

struct reply {
  uint32_t error, payload_bytes;
  uint64_t value;
};

enum {
  OP_HELLO,    /* payload: the token. First on every connection; no reply */
  OP_WAKE,     /* no reply */
  OP_REGION,   /* argument: 0 or 1 -> descriptor, value: its size */
  OP_OPEN,     /* argument: open flags -> a handle, or the file itself once it is real */
  OP_READ,     /* a read of `length` at `offset` is stuck `argument` bytes in -> some bytes, none at the end */
  OP_WRITE,    /* payload at `offset`, or at the end if `argument` -> value: where it ended */
  OP_RESIZE,   /* to `length`; only ever larger if `argument` */
  OP_ZERO,     /* `length` at `offset` */
  OP_SYNC,     /* starts sending what has changed */
  OP_MAP,      /* `length` at `offset`, for shared writing if `argument` -> the sparse file, with that range filled */
  OP_LOCKABLE, /* -> a readable descriptor on the handles' inode */
  OP_LOCATE,   /* -> a path descriptor on the real file */
  OP_REALIZE,  /* makes the input real */
  OP_BYPASS,   /* argument: why, payload: the program. Makes every input real */
  OP_LEND,     /* `length`: a loan or 0, `offset`, argument: open flags -> the real file, value: the loan */
  OP_RECLAIM,  /* `length`: a loan -> value: the offset that its borrowers reached */
  OP_MOVED,    /* payload: a path that a stand-in or a folder was moved or linked to */
  OP_TOUCH,    /* as OP_MAP, for a fault -> the same, and payload: the start and end of all that is filled around it */
  OP_PROVIDE,  /* payload: a path. Makes the inputs at and under it real */
  OP_STREAM,   /* as OP_READ, for a read at the descriptor's own offset */
};

/* Why a program will not use the shim. The listener can serve it, up to BYPASS_FOREIGN. */
enum {
  BYPASS_NONE,
  BYPASS_STATIC,
  BYPASS_OTHER_LIBC,
  BYPASS_GO,
  BYPASS_SANDBOX,
  BYPASS_ASKED,
  BYPASS_FOREIGN,
  BYPASS_PRIVILEGED,
  BYPASS_UNREADABLE,
  BYPASS_ELSEWHERE
};

enum { TOKEN_BYTES = 32, MAX_PAYLOAD_BYTES = 8 << 20, LOAN_COUNT = 1 << 17 };

#define STATE_FOLDER_PREFIX ".mig-run-"
