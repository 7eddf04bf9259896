/* Carries a trapped call's arguments over to the shim, and its results back. */
#include <signal.h>
#include <stdlib.h>
#include <sys/vfs.h>

#include "listener.h"

long through_shim(long number, const long a[6]) {
  long result = syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
  return result == -1 ? -errno : result;
}

/* The call as it was made, but with our own first arguments. */
static long repeat(const struct call *call, long number, long a, long b, long c) {
  return through_shim(number, (long[6]){a, b, c, call->arguments[3], call->arguments[4], call->arguments[5]});
}

/* Any read or write, as one buffer of ours. */
static long transfer(struct call *call, long handle, bool reading, bool vectored, bool positioned) {
  const long *given = call->arguments;
  struct iovec theirs[UIO_MAXIOV];
  size_t count = vectored ? (size_t)(int)given[2] : 1;
  if (count > UIO_MAXIOV) return -EINVAL;
  theirs[0] = (struct iovec){(void *)given[1], (size_t)given[2]};
  long result = vectored ? copy_in(call, theirs, count * sizeof *theirs, THEIRS(given[1], count * sizeof *theirs)) : 0;
  long length = result ?: vector_bytes(theirs, (int)count);
  bool with_flags = call->number == SYS_preadv2 || call->number == SYS_pwritev2;
  if (length < 0 || (positioned && given[3] < (with_flags ? -1 : 0))) return length < 0 ? length : -EINVAL;
  struct iovec ours = {malloc((size_t)length + 1), (size_t)length};
  if (!ours.iov_base) return -ENOMEM;
  prepare_to_wait(call);
  result = reading ? 0 : copy_in(call, ours.iov_base, ours.iov_len, theirs, count);
  long arguments[6] = {handle, (long)&ours, 1, positioned ? given[3] : -1, 0, with_flags ? given[5] : 0};
  if (!result) result = through_shim(reading ? SYS_preadv2 : SYS_pwritev2, arguments);
  if (reading && result > 0) result = copy_out(call, ours.iov_base, (size_t)result, theirs, count) ?: result;
  free(ours.iov_base);
  return result;
}

static long give_struct(struct call *call, long number, long fd, long address, size_t length) {
  union {
    struct stat stat;
    struct statx statx;
    struct statfs statfs;
  } seen;
  long wide[6] = {fd, (long)"", AT_EMPTY_PATH, call->arguments[3], (long)&seen};
  return through_shim(number, number == SYS_statx ? wide : (long[6]){fd, (long)&seen})
             ?: copy_out(call, &seen, length, THEIRS(address, length));
}

static long on_handle(struct call *call, long handle) {
  const long *given = call->arguments;
  struct timespec times[2];
  switch (call->number) {
    case SYS_read: return transfer(call, handle, true, false, false);
    case SYS_pread64: return transfer(call, handle, true, false, true);
    case SYS_readv: return transfer(call, handle, true, true, false);
    case SYS_preadv:
    case SYS_preadv2: return transfer(call, handle, true, true, true);
    case SYS_write: return transfer(call, handle, false, false, false);
    case SYS_pwrite64: return transfer(call, handle, false, false, true);
    case SYS_writev: return transfer(call, handle, false, true, false);
    case SYS_pwritev:
    case SYS_pwritev2: return transfer(call, handle, false, true, true);
    case SYS_fstatfs: return give_struct(call, SYS_fstatfs, handle, given[1], sizeof(struct statfs));
    case SYS_fcntl:
      return given[1] == F_GETFL || given[1] == F_SETFL ? repeat(call, SYS_fcntl, handle, given[1], given[2])
                                                        : serve_lock(call, (int)handle);
    case SYS_flock: return serve_flock(call, (int)handle);
    case SYS_utimensat:
      if (given[2] && copy_in(call, times, sizeof times, THEIRS(given[2], sizeof times))) return -EFAULT;
      return repeat(call, SYS_utimensat, handle, 0, given[2] ? (long)times : 0);
    case SYS_fallocate: prepare_to_wait(call); __attribute__((fallthrough));
    default: return repeat(call, call->number, handle, given[1], given[2]);
  }
}

static long if_handle(struct call *call) {
  long handle = borrow_handle(call, (int)call->arguments[0]);
  long result = handle < 0 ? handle : on_handle(call, handle);
  KERNEL(SYS_close, handle);
  return result;
}

static long serve_stat(struct call *call, int folder, long path, int at_flags, long address) {
  long found = input_named(call, folder, path, at_flags);
  if (found < 0) return found;
  bool wide = call->number == SYS_statx;
  long result = give_struct(call, wide ? SYS_statx : SYS_fstat, found, address,
                            wide ? sizeof(struct statx) : sizeof(struct stat));
  KERNEL(SYS_close, found);
  return result;
}

static long serve_truncate(struct call *call) {
  char link[DESCRIPTOR_PATH_BYTES];
  long found = input_named(call, AT_FDCWD, call->arguments[0], 0);
  long result =
      found < 0 ? found : check_access(call, (int)found, false, true) ?: repeat(call, SYS_truncate, (long)descriptor_path(link, (int)found), call->arguments[1], 0);
  KERNEL(SYS_close, found);
  return result;
}

static long serve_listing(struct call *call) {
  _Alignas(8) char records[32768];
  long folder = borrow(call, (int)call->arguments[0]);
  if (folder < 0) return if_out_of_reach(call, folder);
  long filled =
      repeat(call, SYS_getdents64, folder, (long)records, (long)MIN((unsigned)call->arguments[2], sizeof records));
  KERNEL(SYS_close, folder);
  return filled <= 0 ? filled : copy_out(call, records, (size_t)filled, THEIRS(call->arguments[1], filled)) ?: filled;
}

/* The numbers say which arguments are the two descriptors, and which point at offsets. */
static long serve_copy(struct call *call, const int ends[2], const int offsets[2]) {
  long ours[6], result = LEAVE_TO_KERNEL, places[2];
  memcpy(ours, call->arguments, sizeof ours);
  for (int side = 0; side < 2; side++) ours[ends[side]] = borrow_handle(call, (int)ours[ends[side]]);
  if (ours[ends[0]] == LEAVE_TO_KERNEL && ours[ends[1]] == LEAVE_TO_KERNEL) return LEAVE_TO_KERNEL;
  prepare_to_wait(call);
  result = 0;
  for (int side = 0; side < 2; side++) {
    if (ours[ends[side]] == LEAVE_TO_KERNEL) ours[ends[side]] = borrow(call, (int)call->arguments[ends[side]]);
    if (ours[ends[side]] < 0) result = ours[ends[side]];
    if (offsets[side] < 0 || !ours[offsets[side]]) continue;
    result = result ?: copy_in(call, places + side, sizeof *places, THEIRS(ours[offsets[side]], sizeof *places));
    ours[offsets[side]] = (long)(places + side);
  }
  if (!result) result = through_shim(call->number, ours);
  if (result == -EPIPE) KERNEL(SYS_tkill, call->thread, SIGPIPE);
  for (int side = 0; side < 2; side++) {
    KERNEL(SYS_close, ours[ends[side]]);
    if (result > 0 && offsets[side] >= 0 && ours[offsets[side]])
      copy_out(call, places + side, sizeof *places, THEIRS(call->arguments[offsets[side]], sizeof *places));
  }
  return result;
}

/* A signal that comes before we have taken a call interrupts it, though it be one that never gives EINTR. Few programs
 * count on these frequent signals to end a wait, so their handlers are made to restart calls. `action` is libc's own
 * copy. */
static long ask_for_restarts(struct call *call, int signal, long action) {
  long flags, flags_at = action + (long)sizeof(sighandler_t);
  bool is_frequent =
      signal == SIGCHLD || signal == SIGWINCH || signal == SIGPROF || signal == SIGVTALRM || signal == SIGURG;
  if (!action || !is_frequent || copy_in(call, &flags, sizeof flags, THEIRS(flags_at, sizeof flags)))
    return LEAVE_TO_KERNEL;
  flags |= SA_RESTART;
  copy_out(call, &flags, sizeof flags, THEIRS(flags_at, sizeof flags));
  return LEAVE_TO_KERNEL;
}

static bool is_ours_to_control(long command) {
  return command == F_GETFL || command == F_SETFL || command == F_GETLK || command == F_SETLK || command == F_SETLKW ||
         (command >= F_OFD_GETLK && command <= F_OFD_SETLKW);
}

long serve_call(struct call *call) {
  const long *given = call->arguments;
  int first = (int)given[0];
  uint64_t flags;
  undo_swaps(call);
  switch (call->number) {
    case SYS_open: return serve_open(call, AT_FDCWD, given[0], (int)given[1]);
    case SYS_creat: return serve_open(call, AT_FDCWD, given[0], O_CREAT | O_WRONLY | O_TRUNC);
    case SYS_openat: return serve_open(call, first, given[1], (int)given[2]);
    case SYSCALL_OPENAT2:
      return copy_in(call, &flags, sizeof flags, THEIRS(given[2], sizeof flags))
                 ? LEAVE_TO_KERNEL
                 : serve_open(call, first, given[1], (int)flags);
    case SYS_stat: return serve_stat(call, AT_FDCWD, given[0], 0, given[1]);
    case SYS_lstat: return serve_stat(call, AT_FDCWD, given[0], AT_SYMLINK_NOFOLLOW, given[1]);
    case SYS_fstat: return serve_stat(call, first, 0, AT_EMPTY_PATH, given[1]);
    case SYS_newfstatat: return serve_stat(call, first, given[1], (int)given[3], given[2]);
    case SYS_statx: return serve_stat(call, first, given[1], (int)given[2], given[4]);
    case SYS_truncate: return serve_truncate(call);
    case SYS_getdents64: return serve_listing(call);
    case SYS_mmap: return serve_mmap(call);
    case SYS_mremap: return serve_mremap(call);
    case SYS_sendfile: return serve_copy(call, (int[]){1, 0}, (int[]){2, -1});
    case SYS_splice:
    case SYS_copy_file_range: return serve_copy(call, (int[]){0, 2}, (int[]){1, 3});
    case SYS_rename:
    case SYS_link: return serve_naming(call, AT_FDCWD, given[0], AT_FDCWD, given[1]);
    case SYS_renameat:
    case SYS_renameat2:
    case SYS_linkat: return serve_naming(call, first, given[1], (int)given[2], given[3]);
    case SYS_execve: return serve_exec(call, AT_FDCWD, given[0], 0);
    case SYS_execveat: return serve_exec(call, first, given[1], (int)given[4]);
    case SYS_rt_sigaction: return ask_for_restarts(call, first, given[1]);
    case SYS_close: return release_locks(call, first), LEAVE_TO_KERNEL;
    case SYS_fcntl: return is_ours_to_control((int)given[1]) ? if_handle(call) : allow_copying(call);
    case SYS_utimensat: return given[1] ? LEAVE_TO_KERNEL : if_handle(call);
    case SYS_lseek: return first == LISTENER_PROBE_FD ? listener_mark() : if_handle(call);
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_clone:
    case SYSCALL_CLONE3:
    case SYS_fork:
    case SYS_vfork: return allow_copying(call);
    case SYS_munmap:
    case SYSCALL_CLOSE_RANGE:
    case SYS_exit_group: return LEAVE_TO_KERNEL;
    default: return if_handle(call);
  }
}
