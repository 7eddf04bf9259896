/* fcntl on handles. All handles of an input share one inode, so flock and write locks are the kernel's own work. A read
 * lock needs a readable descriptor, and goes through a private one on the same inode. The kernel ties such a lock to
 * the process and the inode, so unlocking or closing a handle releases it, as it should. */
#include <stdarg.h>

#include "shim.h"

enum { MAX_LOCKED_INPUTS = 1024, SWEEP_EVERY = 32 };

/* Each is (input + 1) << 32 | descriptor. Closing one would release the process's locks on that input. */
static uint64_t lockers[MAX_LOCKED_INPUTS];
static unsigned lockers_made;

static long input_of_locker(uint64_t locker) { return (long)(locker >> 32) - 1; }

static bool is_locker(int fd) { return (KERNEL(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) == O_RDWR; }

static bool is_intact(uint64_t locker) {
  return input_of_handle((int)locker) == input_of_locker(locker) && is_locker((int)locker);
}

static long find_locker(long input) {
  for (unsigned i = 0; i < MIN(LOAD(lockers_made), MAX_LOCKED_INPUTS); i++) {
    uint64_t locker = LOAD(lockers[i]);
    if (input_of_locker(locker) == input && is_intact(locker)) return (int)locker;
  }
  return -1;
}

static void mark_in_use(int fd, void *in_use) {
  long input = is_locker(fd) ? NOT_AN_INPUT : input_of_handle(fd);
  for (int i = 0; input >= 0 && i < MAX_LOCKED_INPUTS; i++)
    if (input_of_locker(LOAD(lockers[i])) == input) ((bool *)in_use)[i] = true;
}

/* With no handle left on an input, the process holds no lock on it, and its locker can go. */
static void close_unused_lockers(void) {
  bool in_use[MAX_LOCKED_INPUTS];
  for (int i = 0; i < MAX_LOCKED_INPUTS; i++) in_use[i] = !LOAD(lockers[i]); /* spares those made meanwhile */
  each_descriptor(OWN_DESCRIPTORS, mark_in_use, in_use);
  for (int i = 0; i < MAX_LOCKED_INPUTS; i++) {
    uint64_t locker = in_use[i] ? 0 : __atomic_exchange_n(lockers + i, 0, __ATOMIC_ACQ_REL);
    if (locker && is_intact(locker)) KERNEL(SYS_close, (int)locker);
  }
}

static long make_locker(long input) {
  if (__atomic_add_fetch(&lockers_made, 1, __ATOMIC_ACQ_REL) % SWEEP_EVERY == 0) close_unused_lockers();
  long fd = ask_for_descriptor((struct request){.operation = OP_LOCKABLE, .input = (uint32_t)input});
  if (fd < 0) return fd;
  /* Moving it closes a descriptor on the inode, which is safe only while nobody holds a lock there. */
  struct flock holder = {.l_type = F_WRLCK};
  if (!KERNEL(SYS_fcntl, fd, F_OFD_GETLK, &holder) && holder.l_type == F_UNLCK) fd = move_out_of_the_way((int)fd);
  for (int i = 0; i < MAX_LOCKED_INPUTS; i++)
    if (__sync_bool_compare_and_swap(lockers + i, 0, (uint64_t)(input + 1) << 32 | (uint64_t)fd)) return fd;
  return -ENOLCK;
}

static long lock_for_process(int fd, long locker, int command, struct flock range) {
  if (range.l_whence != SEEK_SET) {
    long input = input_of_handle(fd), origin = range.l_whence == SEEK_CUR ? claim(fd, input, 0) : input_size(input);
    if (origin < 0) return origin;
    range.l_whence = SEEK_SET, range.l_start += origin;
  }
  return KERNEL(SYS_fcntl, locker, command == F_SETLKW || command == F_OFD_SETLKW ? F_SETLKW : F_SETLK, &range);
}

static long read_lock_refused(int fd, int command, const struct flock *range) {
  long input = input_of_handle(fd);
  if (input < 0) return lookup_failure(input, -EBADF);
  if (handle_access(fd) == O_WRONLY) return -EBADF;
  long locker = find_locker(input);
  if (locker < 0) locker = make_locker(input);
  return locker < 0 ? locker : lock_for_process(fd, locker, command, *range);
}

/* A description's read lock was taken for the process instead, and must not stand in that description's own way. */
static int prepare_description_lock(int fd, int command, const struct flock *range) {
  long input = LOAD(lockers_made) ? input_of_handle(fd) : NOT_AN_INPUT;
  long locker = input < 0 ? -1 : find_locker(input);
  if (locker < 0) return command;
  if (command == F_OFD_GETLK) return F_GETLK;
  struct flock unlock = *range;
  unlock.l_type = F_UNLCK;
  if (range->l_type != F_RDLCK) lock_for_process(fd, locker, F_SETLK, unlock);
  return command;
}

long shim_fcntl(int fd, int command, long argument) {
  const struct flock *range = (const struct flock *)argument;
  if (command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW)
    command = prepare_description_lock(fd, command, range);
  long result = REAL(fcntl, fd, command, argument);
  switch (command) {
    case F_GETFL:
      if (result < 0 || (result & O_ACCMODE) != O_WRONLY || input_of_handle(fd) < 0) return result;
      return (result & ~O_ACCMODE) | (handle_access(fd) & O_ACCMODE);
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_SETLK:
    case F_OFD_SETLKW: return result == -EBADF ? read_lock_refused(fd, command, range) : result;
    default: return result;
  }
}

EXPORT int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  long argument = va_arg(rest, long);
  va_end(rest);
  if (command == F_GETOWN) return NEXT(fcntl)(fd, command); /* its good results can be negative */
  return (int)to_libc(shim_fcntl(fd, command, argument));
}
ALIAS(fcntl64, fcntl);
ALIAS(__fcntl, fcntl);
