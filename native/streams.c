/* glibc's streams make their system calls internally, through the slots of two tables, which we replace. That covers
 * redirected standard streams, wide streams and C++, none of which fopencookie could. */
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>

#include "shim.h"

enum { TABLE_SLOTS = 21, PAGE_BYTES = 4096 };

extern void *_IO_file_jumps[], *_IO_wfile_jumps[];
extern ssize_t _IO_file_read(FILE *, void *, ssize_t);
extern ssize_t _IO_file_write(FILE *, const void *, ssize_t);
extern off_t _IO_file_seek(FILE *, off_t, int);
extern int _IO_file_stat(FILE *, void *);

static ssize_t stream_read(FILE *stream, void *into, ssize_t length) {
  fill_for_kernel(into, (size_t)length);
  long known = read_if_known_handle(stream->_fileno, into, (size_t)length, AT_OWN_OFFSET);
  if (known != NOT_AN_INPUT) return to_libc(known);
  long result = REAL(_IO_file_read, stream, into, length);
  return to_libc(read_refused(result, stream->_fileno, &(struct iovec){into, (size_t)length}, 1, AT_OWN_OFFSET));
}

static ssize_t stream_write(FILE *stream, const void *bytes, ssize_t length) {
  fill_for_kernel(bytes, (size_t)length);
  int flags_before = stream->_flags, errno_before = errno;
  ssize_t written = _IO_file_write(stream, bytes, length);
  if (written || !length || errno != EPERM) return written;
  errno = errno_before;
  struct iovec part = {(void *)bytes, (size_t)length};
  written = to_libc(write_refused(-EPERM, stream->_fileno, &part, 1, AT_OWN_OFFSET, 0));
  if (written < 0) return 0;
  stream->_flags = flags_before; /* without the error that glibc has just noted */
  if (stream->_offset >= 0) stream->_offset += written;
  return written;
}

static off_t stream_seek(FILE *stream, off_t offset, int whence) {
  return to_libc(shim_lseek(stream->_fileno, offset, whence));
}

static int stream_stat(FILE *stream, void *seen) { return (int)to_libc(shim_fstat(stream->_fileno, seen)); }

/* Releases of glibc differ in whether the tables are read-only. Adding 0 to a word through the kernel tells. */
static bool is_writable(void *word) {
  int unused = 0;
  return KERNEL(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, word, FUTEX_OP(FUTEX_OP_ADD, 0, 0, 0)) != -EFAULT;
}

static void replace_slot(void **slot, void *ours, uintptr_t *unprotected_page) {
  uintptr_t page = (uintptr_t)slot & -(uintptr_t)PAGE_BYTES;
  if (page != *unprotected_page && !is_writable(slot)) {
    if (*unprotected_page) KERNEL(SYS_mprotect, *unprotected_page, PAGE_BYTES, PROT_READ);
    if (KERNEL(SYS_mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE)) return; /* streams on inputs then fail */
    *unprotected_page = page;
  }
  *slot = ours;
}

__attribute__((constructor)) void patch_streams(void) {
  static bool patched;
  if (!pager_address() || __atomic_exchange_n(&patched, true, __ATOMIC_ACQ_REL)) return;
  void **tables[] = {_IO_file_jumps, _IO_wfile_jumps};
  uintptr_t page = 0;
  for (size_t table = 0; table < 2; table++) {
    for (void **slot = tables[table]; slot < tables[table] + TABLE_SLOTS; slot++) {
      if (*slot == (void *)_IO_file_read) replace_slot(slot, (void *)stream_read, &page);
      if (*slot == (void *)_IO_file_write) replace_slot(slot, (void *)stream_write, &page);
      if (*slot == (void *)_IO_file_seek) replace_slot(slot, (void *)stream_seek, &page);
      if (*slot == (void *)_IO_file_stat) replace_slot(slot, (void *)stream_stat, &page);
    }
  }
  if (page) KERNEL(SYS_mprotect, page, PAGE_BYTES, PROT_READ);
}

static int open_flags(const char *mode) {
  int flags = *mode == 'r' ? O_RDONLY : O_WRONLY | O_CREAT | (*mode == 'a' ? O_APPEND : O_TRUNC);
  for (; *mode && *mode != ','; mode++) {
    if (*mode == '+') flags = (flags & ~O_ACCMODE) | O_RDWR;
    if (*mode == 'e') flags |= O_CLOEXEC;
  }
  return flags;
}

/* glibc has made `stream` on some other file, just as the mode asks. Slips the input under it. */
static FILE *put_input_under(FILE *stream, long input, const char *mode) {
  if (!stream) return NULL;
  patch_streams(); /* another library's constructor may get here before ours has run */
  int flags = open_flags(mode);
  long fd = input < 0 ? input : open_input(input, flags | O_CLOEXEC);
  if (fd < 0) {
    fclose(stream);
    errno = (int)-fd;
    return NULL;
  }
  if (flags & O_APPEND && (flags & O_ACCMODE) == O_WRONLY) shim_lseek((int)fd, 0, SEEK_END);
  KERNEL(SYS_dup3, fd, stream->_fileno, flags & O_CLOEXEC);
  KERNEL(SYS_close, fd);
  stream->_offset = -1; /* unknown */
  return stream;
}

EXPORT FILE *fopen(const char *path, const char *mode) {
  int errno_before = errno;
  FILE *stream = NEXT(fopen)(path, mode);
  if (stream) {
    long reopened = may_have_reopened_handle() ? input_of_handle(stream->_fileno) : NOT_AN_INPUT;
    return reopened == NOT_AN_INPUT ? stream : put_input_under(stream, reopened, mode);
  }
  long input = input_refused_at(-errno, AT_FDCWD, path);
  if (input == NOT_AN_INPUT) return errno == ENXIO ? NEXT(fopen)(path, mode) : NULL; /* it may just have become real */
  errno = errno_before;
  return put_input_under(NEXT(fopen)("/dev/null", mode), input, mode);
}
ALIAS(fopen64, fopen);

/* This one asks first, because a failed freopen closes the stream. */
EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream) {
  long input = path ? input_at(AT_FDCWD, path, 0) : input_of_handle(stream->_fileno);
  if (input == NOT_AN_INPUT) return NEXT(freopen)(path, mode, stream);
  return put_input_under(NEXT(freopen)("/dev/null", mode, stream), input, mode);
}
ALIAS(freopen64, freopen);

/* glibc sees a write-only descriptor, and refuses to read from it. */
EXPORT FILE *fdopen(int fd, const char *mode) {
  int errno_before = errno;
  FILE *stream = NEXT(fdopen)(fd, mode);
  if (stream || errno != EINVAL || input_of_handle(fd) < 0) return stream;
  long understudy = to_libc(KERNEL(SYS_open, "/dev/null", handle_access(fd) | O_CLOEXEC));
  if (understudy < 0) return NULL;
  errno = errno_before;
  stream = NEXT(fdopen)((int)understudy, mode);
  KERNEL(SYS_close, understudy);
  if (!stream) return NULL;
  patch_streams();
  if (*mode == 'a') KERNEL(SYS_fcntl, fd, F_SETFL, KERNEL(SYS_fcntl, fd, F_GETFL) | O_APPEND);
  stream->_fileno = fd;
  return stream;
}
