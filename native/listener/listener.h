/* The listener serves programs that bypass libc. It is a second front end on the shim: it borrows the caller's
 * descriptor, copies its arguments, and makes the same call through the shim's own syscall(), which is preloaded here
 * as in any process of the job. A call that concerns no input is handed back to the kernel untouched.
 *
 * It runs in the job's first process, because under Yama only an ancestor may reach into another process. It reads no
 * file for a caller and opens none but the run's own inputs, so it grants nothing that the job lacks. */
#pragma once
#include <limits.h>

#include "../shim.h"

/* One trapped call. The layout is the kernel's struct seccomp_notif. */
struct call {
  uint64_t id;
  uint32_t thread, flags;
  int32_t number;
  uint32_t architecture;
  uint64_t instruction;
  long arguments[6];
  /* Ours. */
  int notifications;
  bool has_left_the_door;
  void *door;
};

/* What a call can give, beside a result or -errno. */
enum { LEAVE_TO_KERNEL = -5000, ANSWERED = -5001 };
enum { PROC_PATH_BYTES = 64 };

/* door.c */
void open_door(void); /* before the job is started */
void start_listening(void);
bool in_thread(void *(*run)(void *), void *argument);
/* Lets another thread take the next call. Needed before anything that may wait. */
void prepare_to_wait(struct call *call);
void answer(const struct call *call, long result);

/* caller.c: the process that made a call. */
char *caller_path(char path[static PROC_PATH_BYTES], const struct call *call, const char *entry, long number);
long process_of(uint32_t thread);
long pin_process(uint32_t thread);
bool has_ended(int pinned);
long interruption(const struct call *call); /* what a signal makes of a call that waits, or 0 */
long check_access(const struct call *call, int file, bool reading, bool writing);
long if_out_of_reach(struct call *call, long error);
bool is_waiting(const struct call *call);
long borrow(const struct call *call, int fd);
long give_descriptor(const struct call *call, int ours, int as_number,
                     bool close_on_exec); /* -1: as the call's result */
bool closes_on_exec(const struct call *call, int fd);
long copy_in(const struct call *call, void *ours, size_t length, const struct iovec *theirs, size_t count);
long copy_out(const struct call *call, const void *ours, size_t length, const struct iovec *theirs, size_t count);
long read_path(const struct call *call, long address, char path[static PATH_MAX]);
#define THEIRS(address, length) (&(struct iovec){(void *)(address), (size_t)(length)}), 1

/* paths.c: a path descriptor on what a path means to the caller. */
long resolve(const struct call *call, int folder, const char *path, bool follow);

/* calls.c */
long serve_call(struct call *call);
long through_shim(long number, const long arguments[6]);

/* swaps.c */
long borrow_handle(struct call *call, int fd); /* LEAVE_TO_KERNEL if it is none */
void undo_swaps(struct call *call);
long allow_copying(struct call *call);
long serve_mmap(struct call *call);
long serve_mremap(struct call *call);

/* locks.c */
long serve_lock(struct call *call, int handle);
long serve_flock(struct call *call, int handle);
void release_locks(struct call *call, int fd);

/* names.c */
long serve_open(struct call *call, int folder, long path, int flags);
long serve_naming(struct call *call, int from_folder, long from, int to_folder, long to);
long serve_exec(struct call *call, int folder, long path, int flags);
long input_named(struct call *call, int folder, long path, int at_flags); /* a path descriptor, or LEAVE_TO_KERNEL */
