/* Writing a handle fails with EPERM, by its seals. The bytes then go to the pager, so they outlive this process. */
#include <linux/falloc.h>
#include <sys/mman.h>

#include "shim.h"

static bool is_writable(int fd) { return handle_access(fd) == O_WRONLY || handle_access(fd) == O_RDWR; }

/* Gives the offset at which the bytes ended. An append of up to MAX_PAYLOAD_BYTES is atomic. */
static long write_input(long input, const char *bytes, size_t length, uint64_t offset, bool append) {
  for (size_t done = 0; done < length;) {
    uint32_t part = (uint32_t)MIN(length - done, MAX_PAYLOAD_BYTES);
    struct question question = {.request = {OP_WRITE, (uint32_t)input, offset, 0, append, part},
                                .payload = bytes + done};
    long failure = ask(&question);
    if (failure) return failure;
    offset = question.reply.value;
    done += part;
  }
  return (long)offset;
}

static long write_gathered(long input, const struct iovec *parts, size_t length, uint64_t offset, bool append) {
  if (parts->iov_len >= length) return write_input(input, parts->iov_base, length, offset, append);
  long scratch = KERNEL(SYS_mmap, 0, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (is_error(scratch)) return scratch;
  for (size_t done = 0; done < length; done += parts++->iov_len)
    if (parts->iov_len) memcpy((char *)scratch + done, parts->iov_base, MIN(parts->iov_len, length - done));
  long end = write_input(input, (const char *)scratch, length, offset, append);
  KERNEL(SYS_munmap, scratch, length);
  return end;
}

long write_refused(long result, int fd, const struct iovec *parts, int count, off_t offset, int rwf_flags) {
  if (result != -EPERM) return result;
  long input = input_of_handle(fd);
  if (input < 0) return lookup_failure(input, result);
  if (!is_writable(fd)) return -EBADF;
  long length = vector_bytes(parts, count);
  if (length <= 0) return length;

  bool append = rwf_flags & RWF_APPEND || KERNEL(SYS_fcntl, fd, F_GETFL) & O_APPEND;
  bool claimed = offset == AT_OWN_OFFSET && !append;
  long start = claimed ? claim(fd, input, (size_t)length) : append ? 0 : offset;
  if (start < 0) return start;
  long end = write_gathered(input, parts, (size_t)length, (uint64_t)start, append);
  if (end < 0 && claimed) give_back(fd, (size_t)length);
  if (end >= 0 && append && offset == AT_OWN_OFFSET) KERNEL(SYS_lseek, fd, end, SEEK_SET);
  return end < 0 ? end : length;
}

static long resize(long input, off_t size, bool only_larger) {
  return tell((struct request){OP_RESIZE, (uint32_t)input, 0, (uint64_t)size, only_larger, 0}, NULL);
}

/* These two ask first: the seals let through whatever would not change the handle itself. */
long shim_ftruncate(int fd, off_t size) {
  long input = input_of_handle(fd);
  if (input == NOT_AN_INPUT) return KERNEL(SYS_ftruncate, fd, size);
  if (input < 0) return input;
  return size < 0 || !is_writable(fd) ? -EINVAL : resize(input, size, false);
}

long shim_fallocate(int fd, int mode, off_t offset, off_t length) {
  long input = input_of_handle(fd);
  if (input == NOT_AN_INPUT) return KERNEL(SYS_fallocate, fd, mode, offset, length);
  if (input < 0) return input;
  off_t end;
  if (offset < 0 || length <= 0) return -EINVAL;
  if (__builtin_add_overflow(offset, length, &end)) return -EFBIG;
  if (!is_writable(fd)) return -EBADF;
  int action = mode & ~FALLOC_FL_KEEP_SIZE;
  if (action && action != FALLOC_FL_ZERO_RANGE && mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE))
    return -EOPNOTSUPP;
  long result =
      action ? tell((struct request){OP_ZERO, (uint32_t)input, (uint64_t)offset, (uint64_t)length, 0, 0}, NULL) : 0;
  return result || mode & FALLOC_FL_KEEP_SIZE ? result : resize(input, end, true);
}

long shim_truncate(const char *path, off_t size) {
  long result = KERNEL(SYS_truncate, path, size);
  if (size < 0 || (result != -EINVAL && result != -EACCES && result != -EPERM)) return result;
  long input = input_at(AT_FDCWD, path, 0);
  if (input < 0) return lookup_failure(input, result);
  return (result == -EINVAL ? KERNEL(SYS_access, path, W_OK) : 0) ?: resize(input, size, false);
}

long after_sync(long result, int fd) {
  long input = result ? NOT_AN_INPUT : input_of_handle(fd);
  if (input < 0) return lookup_failure(input, result);
  return tell((struct request){.operation = OP_SYNC, .input = (uint32_t)input}, NULL);
}

static ssize_t finish_write(long result, int fd, const void *bytes, size_t length, off_t offset) {
  return result >= 0 ? result
                     : to_libc(write_refused(result, fd, &(struct iovec){(void *)bytes, length}, 1, offset, 0));
}

EXPORT ssize_t write(int fd, const void *bytes, size_t length) {
  fill_for_kernel(bytes, length);
  return finish_write(REAL(write, fd, bytes, length), fd, bytes, length, AT_OWN_OFFSET);
}
ALIAS(__write, write);

EXPORT ssize_t pwrite(int fd, const void *bytes, size_t length, off_t offset) {
  fill_for_kernel(bytes, length);
  return finish_write(REAL(pwrite, fd, bytes, length, offset), fd, bytes, length, offset);
}
ALIAS(pwrite64, pwrite);
ALIAS(__pwrite64, pwrite);

EXPORT ssize_t writev(int fd, const struct iovec *parts, int count) {
  fill_vector_for_kernel(parts, (size_t)count);
  return to_libc(write_refused(REAL(writev, fd, parts, count), fd, parts, count, AT_OWN_OFFSET, 0));
}

EXPORT ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset) {
  fill_vector_for_kernel(parts, (size_t)count);
  return to_libc(write_refused(REAL(pwritev, fd, parts, count, offset), fd, parts, count, offset, 0));
}
ALIAS(pwritev64, pwritev);

EXPORT ssize_t pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags) {
  fill_vector_for_kernel(parts, (size_t)count);
  return to_libc(write_refused(REAL(pwritev2, fd, parts, count, offset, flags), fd, parts, count, offset, flags));
}
ALIAS(pwritev64v2, pwritev2);

EXPORT int ftruncate(int fd, off_t size) { return (int)to_libc(shim_ftruncate(fd, size)); }
ALIAS(ftruncate64, ftruncate);

EXPORT int truncate(const char *path, off_t size) { return (int)to_libc(shim_truncate(path, size)); }
ALIAS(truncate64, truncate);

EXPORT int fallocate(int fd, int mode, off_t offset, off_t length) {
  return (int)to_libc(shim_fallocate(fd, mode, offset, length));
}
ALIAS(fallocate64, fallocate);

EXPORT int posix_fallocate(int fd, off_t offset, off_t length) {
  if (input_of_handle(fd) == NOT_AN_INPUT) return NEXT(posix_fallocate)(fd, offset, length);
  return (int)-shim_fallocate(fd, 0, offset, length);
}
ALIAS(posix_fallocate64, posix_fallocate);

EXPORT int fsync(int fd) { return (int)to_libc(after_sync(REAL(fsync, fd), fd)); }
EXPORT int fdatasync(int fd) { return (int)to_libc(after_sync(REAL(fdatasync, fd), fd)); }
