/* Copies inside the kernel cannot involve a handle, so they pass through a buffer here. */
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "shim.h"

enum { BUFFER_BYTES = 1 << 20 };

static bool is_file(int fd) {
  struct stat seen;
  return !KERNEL(SYS_fstat, fd, &seen) && S_ISREG(seen.st_mode);
}

/* splice takes what fits, where write would wait for a reader that may be the caller itself. */
static size_t room_in_pipe(int fd) {
  int queued = 0;
  long capacity = KERNEL(SYS_fcntl, fd, F_GETPIPE_SZ);
  if (capacity < 0 || KERNEL(SYS_ioctl, fd, FIONREAD, &queued)) return SIZE_MAX;
  return capacity - queued > PIPE_BUF ? (size_t)(capacity - queued) : PIPE_BUF;
}

static long copy_once(int from, off_t *from_offset, int to, off_t *to_offset, struct iovec buffer) {
  off_t source = from_offset ? *from_offset : AT_OWN_OFFSET, target = to_offset ? *to_offset : AT_OWN_OFFSET;
  long got = read_refused(KERNEL(SYS_preadv2, from, &buffer, 1, source), from, &buffer, 1, source);
  if (got <= 0) return got;
  buffer.iov_len = (size_t)got;
  long result = write_refused(KERNEL(SYS_pwritev2, to, &buffer, 1, target), to, &buffer, 1, target, 0);
  long put = result < 0 ? 0 : result;
  if (from_offset)
    *from_offset += put;
  else
    give_back(from, (size_t)(got - put));
  if (to_offset) *to_offset += put;
  return result;
}

long copy_refused(long result, int from, off_t *from_offset, int to, off_t *to_offset, size_t length) {
  if (result != -EBADF && result != -EPERM && result != -EXDEV) return result;
  if (input_of_handle(from) == NOT_AN_INPUT && input_of_handle(to) == NOT_AN_INPUT) return result;
  if ((from_offset && *from_offset < 0) || (to_offset && *to_offset < 0)) return -EINVAL;
  length = MIN(MIN(length, MAX_TRANSFER_BYTES), room_in_pipe(to));
  if (!length) return 0;
  size_t room = MIN(length, BUFFER_BYTES), done = 0;
  long buffer = KERNEL(SYS_mmap, 0, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (is_error(buffer)) return buffer;
  do {
    result = copy_once(from, from_offset, to, to_offset, (struct iovec){(void *)buffer, MIN(room, length - done)});
    if (result > 0) done += (size_t)result;
  } while (result == (long)room && done < length && is_file(from));
  KERNEL(SYS_munmap, buffer, room);
  return done ? (long)done : result;
}

EXPORT ssize_t sendfile(int to, int from, off_t *offset, size_t length) {
  return to_libc(copy_refused(REAL(sendfile, to, from, offset, length), from, offset, to, NULL, length));
}
ALIAS(sendfile64, sendfile);

EXPORT ssize_t splice(int from, off64_t *from_offset, int to, off64_t *to_offset, size_t length, unsigned flags) {
  long result = REAL(splice, from, from_offset, to, to_offset, length, flags);
  return to_libc(copy_refused(result, from, from_offset, to, to_offset, length));
}

EXPORT ssize_t copy_file_range(int from, off64_t *from_offset, int to, off64_t *to_offset, size_t length,
                               unsigned flags) {
  long result = REAL(copy_file_range, from, from_offset, to, to_offset, length, flags);
  return to_libc(copy_refused(result, from, from_offset, to, to_offset, length));
}
