/* Record locks. A handle cannot take a read lock, and we cannot lock in the caller's name. So each process's locks on
 * an input are held by a description of ours, which goes when the process closes a handle on that input, or ends. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>

#include "listener.h"

enum { RETRY_MICROSECONDS = 2000, SWEEP_MICROSECONDS = 20000 };

struct holder {
  struct holder *next;
  long process, pinned, input, description;
};

static struct holder *holders;
static bool sweeping;
static pthread_mutex_t holding = PTHREAD_MUTEX_INITIALIZER;

/* Also drops those of processes that have ended. */
static void drop(long process, long input) {
  for (struct holder **link = &holders, *holder; (holder = *link);) {
    if ((holder->process != process || holder->input != input) && !has_ended((int)holder->pinned)) {
      link = &holder->next;
      continue;
    }
    STORE(*link, holder->next);
    KERNEL(SYS_close, holder->description), KERNEL(SYS_close, holder->pinned);
    free(holder);
  }
}

/* For waiters that lock through the kernel, and so would never make us look. */
static void *sweep(__attribute__((unused)) void *unused) {
  for (bool needed = true; needed;) {
    usleep(SWEEP_MICROSECONDS);
    pthread_mutex_lock(&holding);
    drop(0, 0);
    needed = sweeping = holders;
    pthread_mutex_unlock(&holding);
  }
  return NULL;
}

static long description_for(const struct call *call, long input) {
  long process = process_of(call->thread);
  drop(0, 0);
  for (struct holder *holder = holders; holder; holder = holder->next)
    if (holder->process == process && holder->input == input) return holder->description;
  struct holder *holder = malloc(sizeof *holder);
  long pinned = pin_process(call->thread);
  long description = ask_for_descriptor((struct request){.operation = OP_LOCKABLE, .input = (uint32_t)input});
  if (!holder || pinned < 0 || description < 0)
    return free(holder), KERNEL(SYS_close, pinned), KERNEL(SYS_close, description), -ENOLCK;
  *holder = (struct holder){holders, process, pinned, input, description};
  STORE(holders, holder);
  if (!sweeping) sweeping = in_thread(sweep, NULL);
  return description;
}

static long apply(const struct call *call, long input, int command, struct flock *range) {
  pthread_mutex_lock(&holding);
  long description = description_for(call, input);
  long result = description < 0 ? description : KERNEL(SYS_fcntl, description, command, range);
  pthread_mutex_unlock(&holding);
  return result;
}

/* The caller's signals do not end its wait for us, so we look for them between tries. */
static bool should_retry(struct call *call, long *result) {
  if (*result != -EAGAIN || (*result = interruption(call))) return false;
  prepare_to_wait(call);
  usleep(RETRY_MICROSECONDS);
  return true;
}

long serve_lock(struct call *call, int handle) {
  int command = (int)call->arguments[1];
  long input = input_of_handle(handle);
  struct flock range;
  long result = copy_in(call, &range, sizeof range, THEIRS(call->arguments[2], sizeof range));
  if (result) return result;
  if (range.l_whence != SEEK_SET) {
    long origin = through_shim(SYS_lseek, (long[6]){handle, 0, SEEK_CUR});
    struct stat seen = {0};
    through_shim(SYS_fstat, (long[6]){handle, (long)&seen});
    range.l_start += range.l_whence == SEEK_CUR ? origin : seen.st_size, range.l_whence = SEEK_SET;
  }
  range.l_pid = 0;
  if (command == F_GETLK || command == F_OFD_GETLK)
    return apply(call, input, F_OFD_GETLK, &range)
               ?: copy_out(call, &range, sizeof range, THEIRS(call->arguments[2], sizeof range));

  /* As in the shim, a description's read lock counts as the process's. Its other locks are its own. */
  bool is_own = (command == F_OFD_SETLK || command == F_OFD_SETLKW) && range.l_type != F_RDLCK;
  struct flock unlock = range;
  unlock.l_type = F_UNLCK;
  if (is_own) apply(call, input, F_OFD_SETLK, &unlock);
  do result = is_own ? KERNEL(SYS_fcntl, handle, F_OFD_SETLK, &range) : apply(call, input, F_OFD_SETLK, &range);
  while ((command == F_SETLKW || command == F_OFD_SETLKW) && should_retry(call, &result));
  return result;
}

long serve_flock(struct call *call, int handle) {
  long result;
  do result = KERNEL(SYS_flock, handle, call->arguments[1] | LOCK_NB);
  while (!(call->arguments[1] & LOCK_NB) && should_retry(call, &result));
  return result;
}

void release_locks(struct call *call, int fd) {
  long handle = LOAD(holders) ? borrow_handle(call, fd) : -1;
  if (handle < 0) return;
  pthread_mutex_lock(&holding);
  drop(process_of(call->thread), input_of_handle((int)handle));
  pthread_mutex_unlock(&holding);
  KERNEL(SYS_close, handle);
}
