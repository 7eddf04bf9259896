/* Opening a stand-in fails with ENXIO; the program then gets a handle: a write-only descriptor on a sealed anonymous
 * file. The kernel keeps its offset, flags and locks across dup, fork and exec, and refuses to read, write or map it.
 */
#include <linux/capability.h>
#include <stdarg.h>

#include "shim.h"

long open_input(long input, int flags) {
  long fd =
      ask_for_descriptor((struct request){.operation = OP_OPEN, .input = (uint32_t)input, .argument = (uint32_t)flags});
  if (fd < 0) return fd;
  KERNEL(SYS_fcntl, fd, F_SETSIG, (flags & O_ACCMODE) + 1);
  if (flags & (O_APPEND | O_NONBLOCK)) KERNEL(SYS_fcntl, fd, F_SETFL, flags & (O_APPEND | O_NONBLOCK));
  if (!(flags & O_CLOEXEC)) KERNEL(SYS_fcntl, fd, F_SETFD, 0);
  return fd;
}

/* A handle has mode 000, so reopening it as /dev/stdin or /dev/fd/N is refused. A process that may override permissions
 * would read zeros. */
bool may_have_reopened_handle(void) {
  static int overrides = -1;
  if (LOAD(overrides) < 0) {
    struct __user_cap_data_struct held[2] = {{.permitted = ~0u}};
    KERNEL(SYS_capget, (&(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}), held);
    STORE(overrides, (held->permitted & (1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH)) != 0);
  }
  return LOAD(overrides);
}

long input_refused_at(long error, int folder, const char *path) {
  struct stat seen;
  if (error != -ENXIO && error != -EACCES && error != -EPERM) return NOT_AN_INPUT;
  if (KERNEL(SYS_newfstatat, folder, path, &seen, 0)) return NOT_AN_INPUT;
  bool by_its_own_mode = S_ISSOCK(seen.st_mode) && error != -ENXIO;
  return by_its_own_mode ? NOT_AN_INPUT : input_of_inode(&seen);
}

long open_refused(long result, int folder, const char *path, int flags, mode_t mode) {
  if (flags & O_PATH || (result >= 0 && !may_have_reopened_handle())) return result;
  long input = result >= 0 ? input_of_handle((int)result) : input_refused_at(result, folder, path);
  if (input == NOT_AN_INPUT) /* ENXIO may have come from a stand-in that has just become real */
    return result == -ENXIO ? KERNEL(SYS_openat, folder, path, flags, mode) : result;
  if (result >= 0) KERNEL(SYS_close, result);
  return input < 0 ? input : open_input(input, flags);
}

static bool needs_mode(int flags) { return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; }

#define MODE_ARGUMENT(flags)                                     \
  ({                                                             \
    va_list rest;                                                \
    va_start(rest, flags);                                       \
    mode_t given = needs_mode(flags) ? va_arg(rest, mode_t) : 0; \
    va_end(rest);                                                \
    given;                                                       \
  })

EXPORT int open(const char *path, int flags, ...) {
  mode_t mode = MODE_ARGUMENT(flags);
  return (int)to_libc(open_refused(REAL(open, path, flags, mode), AT_FDCWD, path, flags, mode));
}
ALIAS(open64, open);
ALIAS(__open, open);
ALIAS(__open64, open);

EXPORT int openat(int folder, const char *path, int flags, ...) {
  mode_t mode = MODE_ARGUMENT(flags);
  return (int)to_libc(open_refused(REAL(openat, folder, path, flags, mode), folder, path, flags, mode));
}
ALIAS(openat64, openat);

EXPORT int creat(const char *path, mode_t mode) {
  return (int)to_libc(open_refused(REAL(creat, path, mode), AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode));
}
ALIAS(creat64, creat);

EXPORT int __open_2(const char *path, int flags) {
  return (int)to_libc(open_refused(REAL(__open_2, path, flags), AT_FDCWD, path, flags, 0));
}
ALIAS(__open64_2, __open_2);

EXPORT int __openat_2(int folder, const char *path, int flags) {
  return (int)to_libc(open_refused(REAL(__openat_2, folder, path, flags), folder, path, flags, 0));
}
ALIAS(__openat64_2, __openat_2);
