/* Runtimes reach newer calls through syscall(), as Node does for statx. This goes straight to the kernel, never to the
 * wrappers: another preload may have built its own wrapper on syscall(). */
#include <stdarg.h>

#include "shim.h"

struct open_request {
  uint64_t flags, mode, resolve;
};

static long serve(long number, long a, long b, long c, long d, long e, long f) {
  int fd = (int)a;
  void *pa = (void *)a, *pb = (void *)b, *pc = (void *)c, *pd = (void *)d;
  const struct iovec buffer = {pb, (size_t)c};
#define TRY raw_syscall(number, a, b, c, d, e, f)
  if (number == SYS_read || number == SYS_write || number == SYS_pread64 || number == SYS_pwrite64)
    fill_for_kernel(pb, (size_t)c);
  if (number == SYS_readv || number == SYS_writev || number == SYS_preadv || number == SYS_pwritev)
    fill_vector_for_kernel(pb, (size_t)c);
  switch (number) {
    case SYS_open: return open_refused(TRY, AT_FDCWD, pa, (int)b, (mode_t)c);
    case SYS_creat: return open_refused(TRY, AT_FDCWD, pa, O_CREAT | O_WRONLY | O_TRUNC, (mode_t)b);
    case SYS_openat: return open_refused(TRY, fd, pb, (int)c, (mode_t)d);
    case SYSCALL_OPENAT2: {
      long result = TRY;
      if (result < 0 && result != -ENXIO) return result;
      return open_refused(result, fd, pb, (int)((struct open_request *)pc)->flags,
                          (mode_t)((struct open_request *)pc)->mode);
    }
    case SYS_read: return read_refused(TRY, fd, &buffer, 1, AT_OWN_OFFSET);
    case SYS_pread64: return read_refused(TRY, fd, &buffer, 1, d);
    case SYS_readv: return read_refused(TRY, fd, pb, (int)c, AT_OWN_OFFSET);
    case SYS_preadv:
    case SYS_preadv2: return read_refused(TRY, fd, pb, (int)c, d);
    case SYS_write: return write_refused(TRY, fd, &buffer, 1, AT_OWN_OFFSET, 0);
    case SYS_pwrite64: return write_refused(TRY, fd, &buffer, 1, d, 0);
    case SYS_writev: return write_refused(TRY, fd, pb, (int)c, AT_OWN_OFFSET, 0);
    case SYS_pwritev: return write_refused(TRY, fd, pb, (int)c, d, 0);
    case SYS_pwritev2: return write_refused(TRY, fd, pb, (int)c, d, (int)f);
    case SYS_sendfile: return copy_refused(TRY, (int)b, pc, fd, NULL, (size_t)d);
    case SYS_splice:
    case SYS_copy_file_range: return copy_refused(TRY, fd, pb, (int)c, pd, (size_t)e);
    case SYS_lseek: return shim_lseek(fd, b, (int)c);
    case SYS_truncate: return shim_truncate(pa, b);
    case SYS_ftruncate: return shim_ftruncate(fd, b);
    case SYS_fallocate: return shim_fallocate(fd, (int)b, c, d);
    case SYS_fsync:
    case SYS_fdatasync: return after_sync(TRY, fd);
    case SYS_stat:
    case SYS_lstat:
    case SYS_fstat: return TRY ?: correct_stat(pb);
    case SYS_newfstatat: return shim_fstatat(fd, pb, pc, (int)d);
    case SYS_statx: return shim_statx(fd, pb, (int)c, (unsigned)d, (void *)e);
    case SYS_fstatfs: return shim_fstatfs(fd, pb);
    case SYS_fchmod: return shim_fchmod(fd, (mode_t)b);
    case SYS_fchown: return shim_fchown(fd, (uid_t)b, (gid_t)c);
    case SYS_utimensat: return shim_utimensat(fd, pb, pc, (int)d);
    case SYS_fcntl: return b == F_GETOWN ? TRY : shim_fcntl(fd, (int)b, c);
    case SYS_munmap:
    case SYS_mprotect: return change_mappings(number, pa, (size_t)b, c, 0, 0, 0);
    case SYS_mmap: return shim_mmap(pa, (size_t)b, (int)c, (int)d, (int)e, f);
    case SYS_mremap: return shim_mremap(pa, (size_t)b, (size_t)c, (int)d, (void *)e);
    case SYS_getdents64: return shim_getdents64(fd, pb, (size_t)c);
    case SYS_rename:
    case SYS_link: return after_naming(TRY, AT_FDCWD, pb);
    case SYS_renameat:
    case SYS_linkat: return after_naming(TRY, (int)c, pd);
    case SYS_renameat2: return shim_renameat2(fd, pb, (int)c, pd, (unsigned)e);
    case SYS_execve: return shim_execveat(AT_FDCWD, pa, pb, pc, 0);
    case SYS_execveat: return shim_execveat(fd, pb, pc, pd, (int)e);
    /* We cannot follow a ring's operations. This is the answer that makes runtimes fall back to ordinary calls. */
    case SYSCALL_IO_URING_SETUP: return pager_address() ? -ENOSYS : TRY;
    default: return TRY;
  }
}

/* Callers pass fewer than six arguments, so reading the last one looks past their frame. */
EXPORT __attribute__((no_sanitize("address"))) long syscall(long number, ...) {
  va_list rest;
  va_start(rest, number);
  long arguments[6];
  for (int i = 0; i < 6; i++) arguments[i] = va_arg(rest, long);
  va_end(rest);
  return to_libc(serve(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]));
}
