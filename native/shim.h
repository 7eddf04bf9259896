/* The shim lives in somebody else's process. Its rules:
 *
 *  - Make the real call first, and step in only where the kernel refuses. Local files then behave as without us, and a
 *    call that we miss fails instead of reading zeros.
 *  - No threads and no locks. No malloc, except in wrappers of functions that allocate anyway. Any wrapper may run in
 *    a signal handler, in a vfork child, or before the constructor.
 *  - Inside, follow the kernel's convention: a negative result is -errno, and errno itself is left alone.
 *
 * A function named shim_* is a whole system call. One named *_refused takes over from a real call that has failed. */
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "layout.h"

#if !defined(__x86_64__) || !defined(__GLIBC__)
#error "the shim supports x86-64 Linux with glibc"
#endif

#define EXPORT __attribute__((visibility("default")))
#define ALIAS(name, target) EXPORT extern __typeof__(target) alias_##name __asm__(#name) __attribute__((alias(#target)))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}
#define KERNEL_PADDED(number, a, b, c, d, e, f, ...) \
  raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define KERNEL(...) KERNEL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Newer than the oldest headers that we build with. */
enum { SYSCALL_IO_URING_SETUP = 425, SYSCALL_CLONE3 = 435, SYSCALL_CLOSE_RANGE = 436, SYSCALL_OPENAT2 = 437 };

enum { ADVICE_POPULATE_READ = 22, ADVICE_POPULATE_WRITE = 23 };

static inline bool is_error(long result) { return result < 0 && result > -4096; }

static inline long to_libc(long result) {
  if (!is_error(result)) return result;
  errno = (int)-result;
  return -1;
}

/* next.c: the definition that we hide. */
void *next_definition(const char *name);
const char *own_path(void);
#define NEXT(name)                                          \
  ({                                                        \
    static void *found;                                     \
    if (!LOAD(found)) STORE(found, next_definition(#name)); \
    (__typeof__(&name))LOAD(found);                         \
  })

/* Calls libc, which keeps the call a cancellation point, and gives its result in the kernel's convention. */
#define REAL(name, ...)                                                \
  ({                                                                   \
    int errno_before = errno;                                          \
    long real_result = (long)NEXT(name)(__VA_ARGS__);                  \
    if (real_result == -1) real_result = -errno, errno = errno_before; \
    real_result;                                                       \
  })

/* text.c: snprintf may allocate, and is not safe in a signal handler. */
#define OWN_DESCRIPTORS "/proc/thread-self/fd"
enum { DESCRIPTOR_PATH_BYTES = 40 };
char *append_number(char *end, uint64_t number);
char *descriptor_path(char path[static DESCRIPTOR_PATH_BYTES], int fd);
uint64_t take_number(const char **text, unsigned base);
bool starts_with(const char *text, const char *prefix);
const char *variable_in(char *const environment[], const char *name);

/* pager.c */
struct question {
  struct request request;
  const void *payload;
  void *answer; /* room for the reply's payload */
  size_t answer_room;
  bool wants_descriptor;
  /* Filled in by ask(). */
  struct reply reply;
  int descriptor;
};
/* MIG_PAGER is the socket's name, the token, '+' if inputs include libraries or else '-', and the path of a file whose
 * time is set to 0 as an alarm. */
enum { NAME_BYTES = 32, LIBRARIES_AT = NAME_BYTES + TOKEN_BYTES, ALARM_PATH_AT };
const char *pager_address(void); /* NULL outside a run */
struct sockaddr_un;
void name_socket(struct sockaddr_un *name, char which); /* '.' for the pager's, 'l' for the listener's */
long connect_to_run(char which);
bool is_token(const char token[static TOKEN_BYTES]);
long receive(int fd, void *into, size_t length, int *descriptor);
long ask(struct question *question);
long ask_for_descriptor(struct request request); /* close-on-exec, with the lowest free number */
long tell(struct request request, const char *text);
int move_out_of_the_way(int fd);
void note_lost_call(void);
long attach(void);
extern const struct header *shared;
extern struct notes *notes;
#define SHARED(type, field) ((const type *)((const char *)shared + shared->field))

/* inputs.c: each gives an input's number, NOT_AN_INPUT, or -errno. */
enum { NOT_AN_INPUT = -4096 };
long input_of_inode(const struct stat *seen); /* a stand-in or a handle */
long input_of_handle(int fd);
long input_of_sparse_file(const struct stat *seen, uint32_t likely);
long input_at(int folder, const char *path, int at_flags);
void make_real_if_input(int folder, const char *path);
static inline const struct input *input_entry(long input) { return SHARED(struct input, inputs_at) + input; }
static inline bool is_real(long input) { return LOAD(input_entry(input)->flags) & INPUT_REAL; }
/* What to return when a lookup gave no input: the real call's result, unless the lookup itself failed. */
static inline long lookup_failure(long lookup, long real_result) {
  return lookup == NOT_AN_INPUT ? real_result : lookup;
}
void each_descriptor(const char *folder_path, void (*visit)(int fd, void *context), void *context);

/* open.c */
long open_input(long input, int flags);
long open_refused(long result, int folder, const char *path, int flags, mode_t mode);
long input_refused_at(long error, int folder, const char *path);
bool may_have_reopened_handle(void);

/* handles.c */
int handle_access(int fd);
long may_map(int fd, int protection, int flags); /* whether it is for shared writing, or -errno */
long vector_bytes(const struct iovec *parts, int count);

/* offset.c, seek.c */
long loan_at(long offset);
long unpark(int fd, long input, long offset);
long claim(int fd, long input, size_t length);
void give_back(int fd, size_t length);
long shim_lseek(int fd, off_t offset, int whence);
long lend_real_file(int fd, long input);

/* read.c, write.c, copy.c */
enum { AT_OWN_OFFSET = -1, MAX_TRANSFER_BYTES = 0x7ffff000 };
long read_if_known_handle(int fd, void *into, size_t length, off_t offset); /* or NOT_AN_INPUT */
long read_refused(long result, int fd, const struct iovec *parts, int count, off_t offset);
long write_refused(long result, int fd, const struct iovec *parts, int count, off_t offset, int rwf_flags);
long copy_refused(long result, int from, off_t *from_offset, int to, off_t *to_offset, size_t length);
long shim_ftruncate(int fd, off_t size);
long shim_truncate(const char *path, off_t size);
long shim_fallocate(int fd, int mode, off_t offset, off_t length);
long after_sync(long result, int fd);

/* attributes.c */
long correct_stat(struct stat *seen);
long input_size(long input);
long shim_fstat(int fd, struct stat *seen);
long shim_fstatat(int folder, const char *path, struct stat *seen, int flags);
long shim_statx(int folder, const char *path, int flags, unsigned mask, void *seen);
long shim_fstatfs(int fd, void *seen);
long shim_fchmod(int fd, mode_t mode);
long shim_fchown(int fd, uid_t owner, gid_t group);
long shim_utimensat(int folder, const char *path, const struct timespec times[2], int flags);

/* regions.c */
struct region {
  uint64_t start, end, offset, inode;
  int protection;
  bool shared;
  char name[64];
};
long each_region(int maps, bool (*go_on)(const struct region *, void *), void *context);
long find_region(const char *maps_path, uintptr_t address, struct region *region); /* or the next one after it */
long filled_file(long input, uint64_t offset, size_t length, bool shared_writing);
long fill_before_growth(const char *maps_path, uintptr_t address, size_t length);

/* map.c, faults.c */
extern unsigned pieces_filled;
extern uintptr_t highest_lazy;
long shim_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset);
long change_mappings(long number, void *address, size_t length, long c, long d, long e, long f);
long fill_touched_page(const void *address); /* 0, NOT_AN_INPUT or -errno */
void fill_range_for_kernel(uintptr_t buffer, size_t length);
#define fill_for_kernel(buffer, length) \
  (LOAD(highest_lazy) ? fill_range_for_kernel((uintptr_t)(buffer), length) : (void)0)
void fill_vector_for_kernel(const struct iovec *parts, size_t count);
bool catch_faults(void);

/* filter.c. A process asks whether it is under this run's listener by seeking on a descriptor that cannot exist. */
enum { LISTENER_PROBE_FD = -0x6d6967 };
static inline long listener_mark(void) {
  uint32_t letters[2];
  memcpy(letters, pager_address() + sizeof "mig-", sizeof letters);
  return hash_pair(letters[0], letters[1]);
}
bool come_under_listener(void);

/* control.c, listing.c, rename.c, streams.c */
long shim_fcntl(int fd, int command, long argument);
long shim_mremap(void *address, size_t old_length, size_t length, int flags, void *target);
long shim_getdents64(int fd, void *records, size_t room);
long tell_place(uint32_t operation, int folder, const char *path, int open_flags);
long after_naming(long result, int folder, const char *path);
long shim_renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags);
void patch_streams(void);

/* program.c, environment.c, exec.c */
long examine_program(int folder, const char *path); /* BYPASS_* or -errno */
long make_inputs_real(long verdict, const char *path);
bool starts_containers_elsewhere(const char *path);
bool is_loader(const char *path);
long judge_program(int folder, const char *path, char *const environment[]);
bool leaves_the_run(char *const environment[]);
long with_shim_environment(char *const environment[], bool wanted, long (*start)(char *const environment[], void *),
                           void *context);
long search_path(const char *file, long (*attempt)(const char *path, void *), void *context);
long shim_execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags);
