/* The rules of calls on handles. The shim and the listener both need these. */
#include <limits.h>
#include <sys/mman.h>

#include "shim.h"

/* The access mode that the program asked for is kept in the handle's I/O signal, which files never send. */
int handle_access(int fd) { return (int)KERNEL(SYS_fcntl, fd, F_GETSIG) - 1; }

/* Whatever its protection is now, mprotect can make a shared mapping of a writable file writable. */
long may_map(int fd, int protection, int flags) {
  int access = handle_access(fd);
  bool shared_mapping = (flags & MAP_TYPE) != MAP_PRIVATE;
  if (access == O_WRONLY || (shared_mapping && protection & PROT_WRITE && access != O_RDWR)) return -EACCES;
  return shared_mapping && access == O_RDWR;
}

long vector_bytes(const struct iovec *parts, int count) {
  if (count < 0 || count > IOV_MAX) return -EINVAL;
  size_t total = 0;
  for (int i = 0; i < count; i++) {
    if (parts[i].iov_len > SSIZE_MAX) return -EINVAL;
    total = MIN(total + parts[i].iov_len, MAX_TRANSFER_BYTES);
  }
  return (long)total;
}
