/* We cannot map a file for another process. So the caller's handle is swapped for the pager's sparse file, the kernel
 * carries out the mmap, and the handle is put back at the process's next call that we hear of.
 *
 * Other threads must never meet the sparse file. Calls that use a handle are carried out on the borrowed description.
 * Calls that copy descriptors are the kernel's: each waits for a swap to be undone, and a swap waits for them. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "listener.h"

/* We see no call end, but only signs that it has. If none comes, a mapping fails with EACCES, or a copied descriptor
 * with EIO. */
enum { PAUSE_MICROSECONDS = 50, MOST_PAUSES_FOR_MMAP = 20000, MOST_PAUSES_FOR_COPY = 1000, MAX_COPIERS = 64 };

struct swap {
  struct swap *next;
  struct call mapper;
  long process, pinned, handle;
  bool close_on_exec;
  uint64_t inode, mapped_bytes;
};

static struct swap *swaps;
static bool has_mapped;
/* Threads whose last call copies descriptors, each as call << 32 | thread, at a place by the thread's number. */
static uint64_t copiers[MAX_COPIERS];
static pthread_mutex_t swapping = PTHREAD_MUTEX_INITIALIZER;

static bool add_if_ours(const struct region *region, void *tally) {
  if (region->inode == ((uint64_t *)tally)[0]) ((uint64_t *)tally)[1] += region->end - region->start;
  return true;
}

static uint64_t bytes_mapped(const struct swap *swap) {
  uint64_t tally[2] = {swap->inode, 0};
  long maps =
      KERNEL(SYS_open, caller_path((char[PROC_PATH_BYTES]){0}, &swap->mapper, "/maps", -1), O_RDONLY | O_CLOEXEC);
  each_region((int)maps, add_if_ours, tally), KERNEL(SYS_close, maps);
  return tally[1];
}

/* Another thread's munmap may be under way, so only growth shows that the mapping has been made. */
static bool has_grown(struct swap *swap) {
  uint64_t before = swap->mapped_bytes;
  return (swap->mapped_bytes = bytes_mapped(swap)) > before;
}

static bool may_be_in_call(uint32_t thread, uint64_t number) {
  char doing[16] = {0};
  long fd = KERNEL(SYS_open, caller_path((char[PROC_PATH_BYTES]){0}, &(struct call){.thread = thread}, "/syscall", -1),
                   O_RDONLY | O_CLOEXEC);
  KERNEL(SYS_read, fd, doing, sizeof doing - 1), KERNEL(SYS_close, fd);
  return starts_with(doing, "running") || (*doing && take_number(&(const char *){doing}, 10) == number);
}

/* False if a swap of the caller's process has to stay a little longer. */
static bool try_to_undo(struct call *call, bool patiently) {
  long process = swaps ? process_of(call->thread) : 0;
  for (struct swap **link = &swaps, *swap; (swap = *link);) {
    bool ended = has_ended((int)swap->pinned);
    if (!ended && swap->process == process) {
      uint32_t mapper = swap->mapper.thread;
      if (patiently && mapper != call->thread && may_be_in_call(mapper, SYS_mmap) && !has_grown(swap)) return false;
      ended = !give_descriptor(call, (int)swap->handle, (int)swap->mapper.arguments[4], swap->close_on_exec);
    }
    if (!ended) {
      link = &swap->next;
      continue;
    }
    STORE(*link, swap->next);
    KERNEL(SYS_close, swap->handle), KERNEL(SYS_close, swap->pinned);
    free(swap);
  }
  return true;
}

/* Without the lock or the door, since the next call of the thread that we wait for is the surest sign. */
static void pause_unlocked(struct call *call) {
  pthread_mutex_unlock(&swapping);
  prepare_to_wait(call);
  usleep(PAUSE_MICROSECONDS);
  pthread_mutex_lock(&swapping);
}

static void undo_with_lock(struct call *call) {
  for (int pauses = 0; !try_to_undo(call, pauses < MOST_PAUSES_FOR_MMAP); pauses++) pause_unlocked(call);
}

void undo_swaps(struct call *call) {
  uint64_t *place = copiers + call->thread % MAX_COPIERS, copier = LOAD(*place);
  if ((uint32_t)copier == call->thread) __sync_bool_compare_and_swap(place, copier, 0);
  if (!LOAD(swaps)) return;
  pthread_mutex_lock(&swapping);
  undo_with_lock(call);
  pthread_mutex_unlock(&swapping);
}

long allow_copying(struct call *call) {
  pthread_mutex_lock(&swapping);
  undo_with_lock(call);
  STORE(copiers[call->thread % MAX_COPIERS], (uint64_t)call->number << 32 | call->thread);
  pthread_mutex_unlock(&swapping);
  return LEAVE_TO_KERNEL;
}

/* Forgets those that have finished, or all if we will wait no longer. */
static bool is_sibling_copying(const struct call *call, bool patiently) {
  for (uint64_t *place = copiers; place < copiers + MAX_COPIERS; place++) {
    uint64_t copier = LOAD(*place);
    if (!copier) continue;
    bool is_sibling =
        !KERNEL(SYS_access, caller_path((char[PROC_PATH_BYTES]){0}, call, "/task/", (uint32_t)copier), F_OK);
    bool is_busy = may_be_in_call((uint32_t)copier, copier >> 32);
    if (is_sibling && is_busy && patiently) return true;
    if (is_sibling || !is_busy) __sync_bool_compare_and_swap(place, copier, 0);
  }
  return false;
}

/* Its holes must not be read. */
static bool is_sparse_file(const struct stat *seen) {
  return LOAD(has_mapped) && (seen->st_mode & ALLPERMS) == 0600 && input_of_sparse_file(seen, 0) >= 0;
}

long borrow_handle(struct call *call, int fd) {
  struct stat seen;
  long result = LEAVE_TO_KERNEL;
  pthread_mutex_lock(&swapping);
  undo_with_lock(call);
  if (fd >= 0 && !KERNEL(SYS_stat, caller_path((char[PROC_PATH_BYTES]){0}, call, "/fd/", fd), &seen) &&
      S_ISREG(seen.st_mode)) {
    if (input_of_inode(&seen) != NOT_AN_INPUT)
      result = borrow(call, fd);
    else if (is_sparse_file(&seen))
      result = -EIO;
  }
  pthread_mutex_unlock(&swapping);
  /* Another thread may have closed it, or put something else there. */
  if (result == -EBADF || (result >= 0 && input_of_handle((int)result) == NOT_AN_INPUT))
    return KERNEL(SYS_close, result), LEAVE_TO_KERNEL;
  if (is_error(result) && result != -ESRCH) return note_lost_call(), -EIO;
  return result;
}

static long swap_and_continue(struct call *call, long handle, long file) {
  struct stat seen = {0};
  struct swap *swap = malloc(sizeof *swap);
  if (!swap) return KERNEL(SYS_close, handle), -ENOMEM;
  int fd = (int)call->arguments[4];
  KERNEL(SYS_fstat, file, &seen);
  pthread_mutex_lock(&swapping);
  undo_with_lock(call);
  for (int pauses = 0; is_sibling_copying(call, pauses < MOST_PAUSES_FOR_COPY); pauses++)
    pause_unlocked(call), undo_with_lock(call);
  *swap = (struct swap){
      swaps,       *call, process_of(call->thread), pin_process(call->thread), handle, closes_on_exec(call, fd),
      seen.st_ino, 0};
  swap->mapped_bytes = bytes_mapped(swap);
  STORE(swaps, swap), STORE(has_mapped, true);
  long failure = swap->pinned < 0 ? swap->pinned : give_descriptor(call, (int)file, fd, true);
  answer(call, failure ?: LEAVE_TO_KERNEL);
  pthread_mutex_unlock(&swapping);
  return ANSWERED;
}

long serve_mmap(struct call *call) {
  const long *given = call->arguments;
  long handle = borrow_handle(call, (int)given[4]);
  if (handle < 0) return handle;
  prepare_to_wait(call);
  long shared_writing = may_map((int)handle, (int)given[2], (int)given[3]);
  long file = shared_writing < 0
                  ? shared_writing
                  : filled_file(input_of_handle((int)handle), (uint64_t)given[5], (size_t)given[1], shared_writing);
  if (file < 0) return KERNEL(SYS_close, handle), file;
  long result = swap_and_continue(call, handle, file);
  KERNEL(SYS_close, file);
  return result;
}

long serve_mremap(struct call *call) {
  const long *given = call->arguments;
  if (!LOAD(has_mapped) || (size_t)given[2] <= (size_t)given[1]) return LEAVE_TO_KERNEL;
  prepare_to_wait(call);
  return fill_before_growth(caller_path((char[PROC_PATH_BYTES]){0}, call, "/maps", -1), (uintptr_t)given[0],
                            (size_t)given[2])
             ?: LEAVE_TO_KERNEL;
}
