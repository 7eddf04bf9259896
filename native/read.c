/* Reading a handle fails with EBADF; the bytes then come from the shared cache or, on a miss, from the pager. */
#include "shim.h"

/* The controller sees a larger read as a sequence of these, so it need not fit in the cache. */
enum { PIECE_BYTES = 1 << 20, LONGEST_CHAIN = 64, SMALL_READ_BYTES = 8192, CACHE_LINE_BYTES = 64 };

struct piece {
  uint32_t input, length;
  uint64_t offset;
  bool streaming; /* at the descriptor's own offset */
  bool reported;
};

static void report(struct piece *piece) {
  piece->reported = true;
  uint32_t position = __atomic_fetch_add(&notes->ring_head, 1, __ATOMIC_RELAXED);
  struct read_event *event = notes->ring + position % RING_EVENTS;
  event->input = piece->input;
  event->length = piece->length;
  event->offset = piece->offset;
  STORE(event->ticket, position + 1);
}

static void note_use(uint32_t slot, struct piece *piece) {
  if (LOAD(notes->slot_use[slot]) == USE_RECENT) return;
  uint32_t before = __atomic_exchange_n(notes->slot_use + slot, USE_RECENT, __ATOMIC_RELAXED);
  if (before <= USE_MARKED && !piece->reported) report(piece);
  if (before == USE_MARKED) tell((struct request){.operation = OP_WAKE}, NULL);
}

/* The pager wrote these bytes from another core. They can come over while the next read makes its system calls. */
static void expect_next_read(const char *from, size_t length) {
  if (length > SMALL_READ_BYTES) return;
  for (size_t ahead = 0; ahead < length + CACHE_LINE_BYTES; ahead += CACHE_LINE_BYTES)
    __builtin_prefetch(from + ahead, 0, 2);
}

/* The pager may rearrange a chain under us. That can only cause a miss, which is always safe. */
static bool copy_cached(struct piece *piece, uint64_t offset, char *into, size_t length) {
  uint32_t block = (uint32_t)(offset / BLOCK_BYTES);
  uint32_t link = LOAD(SHARED(uint32_t, buckets_at)[hash_pair(piece->input, block) & shared->bucket_mask]);
  for (int steps = 0; link && steps < LONGEST_CHAIN; steps++) {
    const struct slot *slot = SHARED(struct slot, slots_at) + (link - 1);
    uint32_t version = LOAD(slot->version);
    if (LOAD(slot->input) == piece->input && LOAD(slot->block) == block) {
      if (version & 1) return false;
      const char *from = SHARED(char, blocks_at) + (size_t)(link - 1) * BLOCK_BYTES + offset % BLOCK_BYTES;
      memcpy(into, from, length);
      __atomic_thread_fence(__ATOMIC_ACQUIRE);
      if (LOAD(slot->version) != version) return false;
      note_use(link - 1, piece);
      if (piece->streaming && offset + length == piece->offset + piece->length)
        expect_next_read(from + length, piece->length);
      return true;
    }
    link = LOAD(slot->next);
  }
  return false;
}

/* For an input that is all on local disk. A descriptor on its sparse file is kept, and taken by one call at a time. Any
 * trouble gives 0, which leaves the read to the pager. */
static long read_from_disk(uint32_t input, char *into, size_t length, uint64_t offset) {
  static int kept[8];
  int *place = kept + input % 8;
  long fd = __atomic_exchange_n(place, 0, __ATOMIC_ACQ_REL);
  struct stat seen = {0};
  /* The program may have closed it, and another input's may be in its place. Only one that is ours may be closed. */
  long owner = fd && !KERNEL(SYS_fstat, fd, &seen) ? input_of_sparse_file(&seen, input) : NOT_AN_INPUT;
  if (owner != input) {
    if (owner >= 0) KERNEL(SYS_close, fd);
    if ((fd = filled_file(input, 0, 1, false)) < 0) return 0;
    fd = move_out_of_the_way((int)fd);
  }
  long got = KERNEL(SYS_pread64, fd, into, length, offset);
  if (!__sync_bool_compare_and_swap(place, 0, (int)fd)) KERNEL(SYS_close, fd);
  return MAX(got, 0);
}

/* Gives fewer bytes than asked only at the end of the file. */
static long read_piece(struct piece *piece, char *into) {
  uint32_t done = 0;
  while (done < piece->length) {
    uint64_t offset = piece->offset + done;
    uint32_t in_block = MIN(piece->length - done, BLOCK_BYTES - (uint32_t)(offset % BLOCK_BYTES));
    if (!is_real(piece->input) && copy_cached(piece, offset, into + done, in_block)) {
      done += in_block;
      continue;
    }
    bool is_on_disk = LOAD(input_entry(piece->input)->flags) & INPUT_ON_DISK && !is_real(piece->input);
    long got = is_on_disk ? read_from_disk(piece->input, into + done, piece->length - done, offset) : 0;
    done += (uint32_t)got;
    if (got) continue;
    /* The reply carries bytes itself, so a reader gets on however fast the cache turns over. */
    struct question miss = {
        .request = {piece->streaming ? OP_STREAM : OP_READ, piece->input, piece->offset, piece->length, done, 0},
        .answer = into + done,
        .answer_room = piece->length - done,
    };
    long failure = ask(&miss);
    if (failure) return failure;
    if (!miss.reply.payload_bytes) break;
    piece->reported = true;
    done += miss.reply.payload_bytes;
  }
  return done;
}

static long read_input(long input, char *into, size_t length, uint64_t offset, bool streaming) {
  if (!is_real(input)) {
    uint64_t size = LOAD(input_entry(input)->size);
    length = offset < size ? MIN(length, size - offset) : 0;
  }
  size_t done = 0;
  while (done < length) {
    struct piece piece = {(uint32_t)input, (uint32_t)MIN(length - done, PIECE_BYTES), offset + done, streaming, false};
    long got = read_piece(&piece, into + done);
    if (got < 0) return got; /* not a short count, which many programs take for the end of the file */
    done += (size_t)got;
    if (got < piece.length) break;
  }
  return (long)done;
}

static long read_handle(int fd, long input, const struct iovec *parts, int count, off_t offset) {
  if (LOAD(input_entry(input)->flags) & INPUT_WRITE_ONLY && handle_access(fd) == O_WRONLY) return -EBADF;
  long wanted = vector_bytes(parts, count);
  if (wanted <= 0) return wanted;
  long start = offset == AT_OWN_OFFSET ? claim(fd, input, (size_t)wanted) : offset;
  if (start < 0) return start;

  long done = 0, got = 0;
  for (const struct iovec *part = parts; done < wanted; part++) {
    size_t length = MIN(part->iov_len, (size_t)(wanted - done));
    got = read_input(input, part->iov_base, length, (uint64_t)start + (uint64_t)done, offset == AT_OWN_OFFSET);
    done = got < 0 ? 0 : done + got;
    if (got != (long)length) break;
  }
  if (offset == AT_OWN_OFFSET) give_back(fd, (size_t)(wanted - done));
  __atomic_add_fetch(&notes->bytes_read, (uint64_t)done, __ATOMIC_RELAXED);
  return got < 0 ? got : done;
}

/* Which descriptors were handles at their last read. Such a one is looked at first, which saves the call that would be
 * refused. A stale entry costs one fstat. */
static bool was_handle[1024];

long read_refused(long result, int fd, const struct iovec *parts, int count, off_t offset) {
  long input = result == -EBADF ? input_of_handle(fd) : NOT_AN_INPUT;
  if (input < 0) return lookup_failure(input, result);
  if ((size_t)fd < sizeof was_handle) STORE(was_handle[fd], true);
  return read_handle(fd, input, parts, count, offset);
}

__attribute__((noinline)) static long read_if_still_handle(int fd, void *into, size_t length, off_t offset) {
  long input = input_of_handle(fd);
  if (input >= 0) return read_handle(fd, input, &(struct iovec){into, length}, 1, offset);
  STORE(was_handle[fd], false);
  return NOT_AN_INPUT;
}

/* Small enough to be inlined, since every read of a local file passes here. */
long read_if_known_handle(int fd, void *into, size_t length, off_t offset) {
  bool known = (size_t)fd < sizeof was_handle && LOAD(was_handle[fd]);
  return known ? read_if_still_handle(fd, into, length, offset) : NOT_AN_INPUT;
}

static ssize_t finish_read(long result, int fd, void *into, size_t length, off_t offset) {
  return result >= 0 ? result : to_libc(read_refused(result, fd, &(struct iovec){into, length}, 1, offset));
}

EXPORT ssize_t read(int fd, void *into, size_t length) {
  fill_for_kernel(into, length);
  long known = read_if_known_handle(fd, into, length, AT_OWN_OFFSET);
  if (known != NOT_AN_INPUT) return to_libc(known);
  return finish_read(REAL(read, fd, into, length), fd, into, length, AT_OWN_OFFSET);
}
ALIAS(__read, read);

EXPORT ssize_t pread(int fd, void *into, size_t length, off_t offset) {
  fill_for_kernel(into, length);
  long known = offset < 0 ? NOT_AN_INPUT : read_if_known_handle(fd, into, length, offset);
  if (known != NOT_AN_INPUT) return to_libc(known);
  return finish_read(REAL(pread, fd, into, length, offset), fd, into, length, offset);
}
ALIAS(pread64, pread);
ALIAS(__pread64, pread);

EXPORT ssize_t __read_chk(int fd, void *into, size_t length, size_t room) {
  fill_for_kernel(into, length);
  return finish_read(REAL(__read_chk, fd, into, length, room), fd, into, length, AT_OWN_OFFSET);
}

EXPORT ssize_t __pread_chk(int fd, void *into, size_t length, off_t offset, size_t room) {
  fill_for_kernel(into, length);
  return finish_read(REAL(__pread_chk, fd, into, length, offset, room), fd, into, length, offset);
}
ALIAS(__pread64_chk, __pread_chk);

EXPORT ssize_t readv(int fd, const struct iovec *parts, int count) {
  fill_vector_for_kernel(parts, (size_t)count);
  return to_libc(read_refused(REAL(readv, fd, parts, count), fd, parts, count, AT_OWN_OFFSET));
}

EXPORT ssize_t preadv(int fd, const struct iovec *parts, int count, off_t offset) {
  fill_vector_for_kernel(parts, (size_t)count);
  return to_libc(read_refused(REAL(preadv, fd, parts, count, offset), fd, parts, count, offset));
}
ALIAS(preadv64, preadv);

EXPORT ssize_t preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags) {
  fill_vector_for_kernel(parts, (size_t)count);
  return to_libc(read_refused(REAL(preadv2, fd, parts, count, offset, flags), fd, parts, count, offset));
}
ALIAS(preadv64v2, preadv2);
