/* An input's owner, mode and times are its stand-in's. The type and size are corrected here, and calls on a handle are
 * sent on to the stand-in, by its second link in the state folder. */
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/vfs.h>

#include "shim.h"

struct place {
  char path[STATE_FOLDER_BYTES + 16];
  long fd;
};

static long locate(long input, struct place *place) {
  place->fd = -1;
  if (!is_real(input)) {
    append_number(stpcpy(stpcpy(place->path, shared->state_folder), "/"), (uint64_t)input);
    return 0;
  }
  place->fd = ask_for_descriptor((struct request){.operation = OP_LOCATE, .input = (uint32_t)input});
  if (place->fd < 0) return place->fd;
  descriptor_path(place->path, (int)place->fd);
  return 0;
}

/* Evaluates `call`, in which PLACE is a path to the file that holds the input's attributes. */
#define PLACE place.path
#define AT_PLACE_OF(input, call)                                        \
  ({                                                                    \
    struct place place = {.fd = -1};                                    \
    long outcome = input < 0 ? input : locate(input, &place) ?: (call); \
    if (place.fd >= 0) KERNEL(SYS_close, place.fd);                     \
    outcome;                                                            \
  })

static void make_regular(long input, struct stat *seen) {
  seen->st_mode = S_IFREG | (seen->st_mode & ~(mode_t)(S_IFMT | S_ISVTX));
  seen->st_nlink -= 1;
  seen->st_size = (off_t)LOAD(input_entry(input)->size);
  seen->st_blocks = (seen->st_size + 4095) / 4096 * 8; /* or cp and tar take it for a hole */
}

static long stat_input(long input, struct stat *seen) {
  long result = AT_PLACE_OF(input, KERNEL(SYS_stat, PLACE, seen));
  if (!result && S_ISSOCK(seen->st_mode)) make_regular(input, seen);
  if (result != -ENOENT && result != -EACCES) return result;
  /* In a container that cannot see the state folder, give what the shared table knows. */
  const struct input *entry = input_entry(input);
  seen->st_dev = entry->device, seen->st_ino = entry->inode, seen->st_mode = 0644, seen->st_nlink = 2;
  make_regular(input, seen);
  return 0;
}

long correct_stat(struct stat *seen) {
  long input = input_of_inode(seen);
  if (input < 0) return lookup_failure(input, 0);
  if (!S_ISSOCK(seen->st_mode) || is_real(input)) return stat_input(input, seen);
  make_regular(input, seen);
  return 0;
}

long input_size(long input) {
  struct stat seen;
  return is_real(input) ? stat_input(input, &seen) ?: seen.st_size : (long)LOAD(input_entry(input)->size);
}

long shim_fstat(int fd, struct stat *seen) { return KERNEL(SYS_fstat, fd, seen) ?: correct_stat(seen); }

long shim_fstatat(int folder, const char *path, struct stat *seen, int flags) {
  return KERNEL(SYS_newfstatat, folder, path, seen, flags) ?: correct_stat(seen);
}

static struct statx_timestamp timestamp(struct timespec time) {
  return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec};
}

long shim_statx(int folder, const char *path, int flags, unsigned mask, void *into) {
  struct statx *wide = into;
  long result = KERNEL(SYS_statx, folder, path, flags, mask, wide);
  if (result || !(S_ISSOCK(wide->stx_mode) || (S_ISREG(wide->stx_mode) && !wide->stx_nlink))) return result;
  struct stat seen;
  if ((result = shim_fstatat(folder, path ?: "", &seen, flags & (AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)))) return result;
  wide->stx_mask |= STATX_BASIC_STATS;
  wide->stx_dev_major = major(seen.st_dev), wide->stx_dev_minor = minor(seen.st_dev), wide->stx_ino = seen.st_ino;
  wide->stx_mode = (uint16_t)seen.st_mode, wide->stx_nlink = (uint32_t)seen.st_nlink;
  wide->stx_uid = seen.st_uid, wide->stx_gid = seen.st_gid;
  wide->stx_size = (uint64_t)seen.st_size, wide->stx_blocks = (uint64_t)seen.st_blocks;
  wide->stx_atime = timestamp(seen.st_atim), wide->stx_mtime = timestamp(seen.st_mtim);
  wide->stx_ctime = timestamp(seen.st_ctim);
  return 0;
}

long shim_fstatfs(int fd, void *seen) {
  long input = input_of_handle(fd);
  long result = input == NOT_AN_INPUT ? -ENOENT : AT_PLACE_OF(input, KERNEL(SYS_statfs, PLACE, seen));
  return result == -ENOENT ? KERNEL(SYS_fstatfs, fd, seen) : result;
}

long shim_fchmod(int fd, mode_t mode) {
  long input = input_of_handle(fd);
  return input == NOT_AN_INPUT ? KERNEL(SYS_fchmod, fd, mode) : AT_PLACE_OF(input, KERNEL(SYS_chmod, PLACE, mode));
}

long shim_fchown(int fd, uid_t owner, gid_t group) {
  long input = input_of_handle(fd);
  if (input == NOT_AN_INPUT) return KERNEL(SYS_fchown, fd, owner, group);
  return AT_PLACE_OF(input, KERNEL(SYS_chown, PLACE, owner, group));
}

long shim_utimensat(int folder, const char *path, const struct timespec times[2], int flags) {
  long input = path && *path ? NOT_AN_INPUT : input_of_handle(folder);
  if (input == NOT_AN_INPUT) return KERNEL(SYS_utimensat, folder, path, times, flags);
  return AT_PLACE_OF(input, KERNEL(SYS_utimensat, AT_FDCWD, PLACE, times, 0));
}

/* As /dev/stdin, a handle has mode 000. */
static int finish_access(long result, int folder, const char *path, int mode) {
  long input = result == -EACCES ? input_at(folder, path, 0) : NOT_AN_INPUT;
  return (int)to_libc(input == NOT_AN_INPUT ? result : AT_PLACE_OF(input, KERNEL(SYS_access, PLACE, mode)));
}

EXPORT int access(const char *path, int mode) { return finish_access(REAL(access, path, mode), AT_FDCWD, path, mode); }
EXPORT int euidaccess(const char *path, int mode) {
  return finish_access(REAL(euidaccess, path, mode), AT_FDCWD, path, mode);
}
ALIAS(eaccess, euidaccess);
EXPORT int faccessat(int folder, const char *path, int mode, int flags) {
  return finish_access(REAL(faccessat, folder, path, mode, flags), folder, path, mode);
}

/* Programs built before glibc 2.33 call the __xstat family, and later ones the plain names. Older headers define the
 * plain names inline, hence our own. */
static int libc_fstatat(int folder, const char *path, struct stat *seen, int flags) {
  return (int)to_libc(shim_fstatat(folder, path, seen, flags));
}
static int libc_fstat(int fd, struct stat *seen) { return (int)to_libc(shim_fstat(fd, seen)); }
static int libc_stat(const char *path, struct stat *seen) { return libc_fstatat(AT_FDCWD, path, seen, 0); }
static int libc_lstat(const char *path, struct stat *seen) {
  return libc_fstatat(AT_FDCWD, path, seen, AT_SYMLINK_NOFOLLOW);
}
ALIAS(fstatat, libc_fstatat);
ALIAS(fstatat64, libc_fstatat);
ALIAS(fstat, libc_fstat);
ALIAS(fstat64, libc_fstat);
ALIAS(stat, libc_stat);
ALIAS(stat64, libc_stat);
ALIAS(lstat, libc_lstat);
ALIAS(lstat64, libc_lstat);

#define ANY_VERSION __attribute__((unused)) int version /* x86-64 has only ever had one struct stat */
EXPORT int __fxstatat(ANY_VERSION, int folder, const char *path, struct stat *seen, int flags) {
  return libc_fstatat(folder, path, seen, flags);
}
EXPORT int __fxstat(ANY_VERSION, int fd, struct stat *seen) { return libc_fstat(fd, seen); }
EXPORT int __xstat(ANY_VERSION, const char *path, struct stat *seen) { return libc_stat(path, seen); }
EXPORT int __lxstat(ANY_VERSION, const char *path, struct stat *seen) { return libc_lstat(path, seen); }
ALIAS(__fxstatat64, __fxstatat);
ALIAS(__fxstat64, __fxstat);
ALIAS(__xstat64, __xstat);
ALIAS(__lxstat64, __lxstat);

EXPORT int statx(int folder, const char *path, int flags, unsigned mask, struct statx *seen) {
  return (int)to_libc(shim_statx(folder, path, flags, mask, seen));
}

EXPORT int fstatfs(int fd, struct statfs *seen) { return (int)to_libc(shim_fstatfs(fd, seen)); }
ALIAS(fstatfs64, fstatfs);

EXPORT int fstatvfs(int fd, struct statvfs *seen) {
  long input = input_of_handle(fd);
  return input == NOT_AN_INPUT ? NEXT(fstatvfs)(fd, seen)
                               : (int)to_libc(AT_PLACE_OF(input, REAL(statvfs, PLACE, seen)));
}
ALIAS(fstatvfs64, fstatvfs);

EXPORT int fchmod(int fd, mode_t mode) { return (int)to_libc(shim_fchmod(fd, mode)); }
EXPORT int fchown(int fd, uid_t owner, gid_t group) { return (int)to_libc(shim_fchown(fd, owner, group)); }

EXPORT int futimens(int fd, const struct timespec times[2]) {
  return (int)to_libc(fd < 0 ? -EBADF : shim_utimensat(fd, NULL, times, 0));
}

EXPORT int futimes(int fd, const struct timeval times[2]) {
  long input = input_of_handle(fd);
  if (input == NOT_AN_INPUT) return NEXT(futimes)(fd, times);
  return (int)to_libc(AT_PLACE_OF(input, KERNEL(SYS_utimes, PLACE, times)));
}
