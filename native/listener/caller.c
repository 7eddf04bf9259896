/* Reaching into the process that made a call: its descriptors and its memory. */
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "listener.h"

enum { SYSCALL_PIDFD_OPEN = 434, SYSCALL_PIDFD_GETFD = 438, PIDFD_OF_THREAD = O_EXCL };

/* From linux/seccomp.h. */
struct new_descriptor {
  uint64_t id;
  uint32_t flags, source, number, number_flags;
};
#define IS_VALID _IOW('!', 2, uint64_t)
#define ADD_DESCRIPTOR _IOW('!', 3, struct new_descriptor)
enum { AT_NUMBER = 1, AS_RESULT = 2 };

char *caller_path(char path[static PROC_PATH_BYTES], const struct call *call, const char *entry, long number) {
  char *end = stpcpy(append_number(stpcpy(path, "/proc/"), call->thread), entry);
  if (number >= 0) append_number(end, (uint64_t)number);
  return path;
}

static long field_in(const char *path, const char *name, unsigned base) {
  char text[4096] = {0};
  long fd = KERNEL(SYS_open, path, O_RDONLY | O_CLOEXEC);
  KERNEL(SYS_read, fd, text, sizeof text - 1), KERNEL(SYS_close, fd);
  const char *value = strstr(text, name);
  if (!value) return -ESRCH;
  value += strlen(name);
  return (long)take_number(&value, base);
}

static long status_of(uint32_t thread, const char *name, unsigned base) {
  return field_in(caller_path((char[PROC_PATH_BYTES]){0}, &(struct call){.thread = thread}, "/status", -1), name, base);
}

long process_of(uint32_t thread) { return status_of(thread, "\nTgid:\t", 10); }

long interruption(const struct call *call) {
  /* The kernel's ERESTARTSYS, which only a thread that has a signal to handle may get. */
  enum { RESTART_IF_ASKED = 512 };
  if (!is_waiting(call)) return -ESRCH;
  long handled = status_of(call->thread, "\nSigCgt:\t", 16) & ~status_of(call->thread, "\nSigBlk:\t", 16);
  if (status_of(call->thread, "\nSigPnd:\t", 16) & handled) return -RESTART_IF_ASKED;
  if (!(status_of(call->thread, "\nShdPnd:\t", 16) & handled)) return 0;
  return status_of(call->thread, "\nThreads:\t", 10) == 1 ? -RESTART_IF_ASKED : -EINTR;
}

/* What opening the stand-in ourselves would not check: the caller's mount, and its user if it has given up root. */
long check_access(const struct call *call, int file, bool reading, bool writing) {
  struct statfs mount = {0};
  struct stat seen = {0};
  KERNEL(SYS_fstatfs, file, &mount), KERNEL(SYS_fstat, file, &seen);
  if (writing && mount.f_flags & ST_RDONLY) return -EROFS;
  long user = S_ISSOCK(seen.st_mode) && !KERNEL(SYS_geteuid) ? status_of(call->thread, "\nUid:\t", 10) : 0;
  if (!user) return 0;
  long group = status_of(call->thread, "\nGid:\t", 10);
  unsigned allowed = seen.st_mode >> (user == seen.st_uid ? 6 : group == seen.st_gid ? 3 : 0);
  return (reading && !(allowed & S_IROTH)) || (writing && !(allowed & S_IWOTH)) ? -EACCES : 0;
}

/* We cannot look into a process that is not dumpable. It would take the inputs for sockets, so they are made real. */
long if_out_of_reach(struct call *call, long error) {
  static bool all_real;
  if (error != -EPERM || LOAD(all_real)) return LEAVE_TO_KERNEL;
  prepare_to_wait(call);
  long failure = make_inputs_real(BYPASS_UNREADABLE, "a process");
  STORE(all_real, !failure);
  return failure ?: LEAVE_TO_KERNEL;
}

bool closes_on_exec(const struct call *call, int fd) {
  long flags = field_in(caller_path((char[PROC_PATH_BYTES]){0}, call, "/fdinfo/", fd), "\nflags:\t", 8);
  return flags > 0 && flags & O_CLOEXEC;
}

long pin_process(uint32_t thread) { return KERNEL(SYSCALL_PIDFD_OPEN, process_of(thread), 0); }

bool has_ended(int pinned) { return KERNEL(SYS_poll, (&(struct pollfd){pinned, POLLIN, 0}), 1, 0) > 0; }

bool is_waiting(const struct call *call) { return !KERNEL(SYS_ioctl, call->notifications, IS_VALID, &call->id); }

/* The same description, so the same offset. */
long borrow(const struct call *call, int fd) {
  long process = KERNEL(SYSCALL_PIDFD_OPEN, call->thread, PIDFD_OF_THREAD);
  if (process == -EINVAL) process = pin_process(call->thread); /* before Linux 6.9 */
  if (process < 0) return process;
  long ours = KERNEL(SYSCALL_PIDFD_GETFD, process, fd, 0);
  KERNEL(SYS_close, process);
  return ours;
}

long give_descriptor(const struct call *call, int ours, int as_number, bool close_on_exec) {
  struct new_descriptor gift = {call->id, as_number < 0 ? AS_RESULT : AT_NUMBER, (uint32_t)ours,
                                (uint32_t)MAX(as_number, 0), close_on_exec ? O_CLOEXEC : 0};
  long result = KERNEL(SYS_ioctl, call->notifications, ADD_DESCRIPTOR, &gift);
  return result < 0 ? result : as_number < 0 ? ANSWERED : 0;
}

static long copy(long direction, const struct call *call, const void *ours, size_t length, const struct iovec *theirs,
                 size_t count) {
  long copied = KERNEL(direction, call->thread, (&(struct iovec){(void *)ours, length}), 1, theirs, count, 0);
  return copied < 0 ? copied : (size_t)copied < length ? -EFAULT : 0;
}

long copy_in(const struct call *call, void *ours, size_t length, const struct iovec *theirs, size_t count) {
  return copy(SYS_process_vm_readv, call, ours, length, theirs, count);
}

/* The caller may have been killed while we waited, and its number given to another. */
long copy_out(const struct call *call, const void *ours, size_t length, const struct iovec *theirs, size_t count) {
  return is_waiting(call) ? copy(SYS_process_vm_writev, call, ours, length, theirs, count) : -ESRCH;
}

/* Page by page, since the text may end just before memory that is not mapped. */
long read_path(const struct call *call, long address, char path[static PATH_MAX]) {
  for (size_t done = 0; done < PATH_MAX;) {
    size_t length = MIN(4096 - ((size_t)address + done) % 4096, PATH_MAX - done);
    long failure = copy_in(call, path + done, length, THEIRS((size_t)address + done, length));
    if (failure || memchr(path + done, 0, length)) return failure;
    done += length;
  }
  return -ENAMETOOLONG;
}
