/* Follows a path as the caller would: from its root and its working directory, and with /proc/self meaning the caller.
 */
#include <linux/magic.h>
#include <sys/vfs.h>

#include "listener.h"

enum { NO_SYMLINKS = 4, IN_ROOT = 0x10, MAX_LINKS = 40 };

static long open_entry(const struct call *call, const char *entry, long number) {
  return KERNEL(SYS_open, caller_path((char[PROC_PATH_BYTES]){0}, call, entry, number), O_PATH | O_CLOEXEC);
}

static long step(long from, long to) {
  KERNEL(SYS_close, from);
  return to;
}

static bool is_in_proc(long fd) {
  struct statfs seen = {0};
  return !KERNEL(SYS_fstatfs, fd, &seen) && seen.f_type == PROC_SUPER_MAGIC;
}

/* Name by name. It closes `here`. */
static long walk(const struct call *call, long here, const char *path, bool follow) {
  char rest[2 * PATH_MAX], target[2 * PATH_MAX], *name = strcpy(rest, path);
  for (int links = 0; here >= 0 && *(name += strspn(name, "/"));) {
    char *after = name + strcspn(name, "/");
    bool is_last = !*after;
    if (!is_last) *after++ = 0;
    if ((!strcmp(name, "self") || !strcmp(name, "thread-self")) && is_in_proc(here)) {
      here = step(here, open_entry(call, "", -1)), name = after;
      continue;
    }
    long length = is_last && !follow ? -EINVAL : KERNEL(SYS_readlinkat, here, name, target, PATH_MAX);
    /* The links in /proc/PID lead to an inode and not to a path, so the kernel follows those. */
    if (length <= 0 || is_in_proc(here)) {
      here = step(here, KERNEL(SYS_openat, here, name, O_PATH | O_CLOEXEC | (length <= 0 ? O_NOFOLLOW : 0))),
      name = after;
      continue;
    }
    if (++links > MAX_LINKS || strlen(after) >= PATH_MAX - 1) return step(here, -ELOOP);
    strcpy(stpcpy(target + length, is_last ? "" : "/"), after);
    name = strcpy(rest, target);
    if (*name == '/') here = step(here, open_entry(call, "/root", -1));
  }
  return here;
}

long resolve(const struct call *call, int folder, const char *path, bool follow) {
  if (*path != '/' && folder < 0 && folder != AT_FDCWD) return -EBADF;
  long start = *path == '/'         ? open_entry(call, "/root", -1)
               : folder == AT_FDCWD ? open_entry(call, "/cwd", -1)
                                    : open_entry(call, "/fd/", folder);
  if (start < 0 || !*path) return start;
  uint64_t how[3] = {O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW), 0, NO_SYMLINKS | (*path == '/' ? IN_ROOT : 0)};
  long found = KERNEL(SYSCALL_OPENAT2, start, path, how, sizeof how);
  if (found >= 0 || found == -ENOENT || found == -ENOTDIR || found == -EACCES) return step(start, found);
  return walk(call, start, path, follow);
}
