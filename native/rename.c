/* Renaming and linking are the kernel's work. The pager only hears where to look, so that it leaves no stand-in behind.
 */
#include <limits.h>
#include <stdio.h>

#include "shim.h"

/* Gives the pager the absolute path of what is there. */
long tell_place(uint32_t operation, int folder, const char *path, int open_flags) {
  long fd = KERNEL(SYS_openat, folder, path, O_PATH | O_CLOEXEC | open_flags);
  if (fd < 0) return fd;
  char link[DESCRIPTOR_PATH_BYTES], place[PATH_MAX];
  long length = KERNEL(SYS_readlink, descriptor_path(link, (int)fd), place, sizeof place - 1);
  KERNEL(SYS_close, fd);
  if (length < 0) return length;
  place[length] = 0;
  return tell((struct request){.operation = operation}, place);
}

long after_naming(long result, int folder, const char *path) {
  struct stat seen;
  if (result || !pager_address() || KERNEL(SYS_newfstatat, folder, path, &seen, AT_SYMLINK_NOFOLLOW)) return result;
  if (S_ISDIR(seen.st_mode) || input_of_inode(&seen) >= 0) tell_place(OP_MOVED, folder, path, O_NOFOLLOW);
  return result;
}

long shim_renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
  long result = KERNEL(flags ? SYS_renameat2 : SYS_renameat, from_folder, from, to_folder, to, flags);
  if (flags & RENAME_EXCHANGE) after_naming(result, from_folder, from);
  return after_naming(result, to_folder, to);
}

EXPORT int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
  return (int)to_libc(shim_renameat2(from_folder, from, to_folder, to, flags));
}
EXPORT int renameat(int from_folder, const char *from, int to_folder, const char *to) {
  return renameat2(from_folder, from, to_folder, to, 0);
}
EXPORT int rename(const char *from, const char *to) { return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0); }

EXPORT int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
  return (int)to_libc(after_naming(KERNEL(SYS_linkat, from_folder, from, to_folder, to, flags), to_folder, to));
}
EXPORT int link(const char *from, const char *to) { return linkat(AT_FDCWD, from, AT_FDCWD, to, 0); }
