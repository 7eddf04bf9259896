/* Mapping a handle fails with EACCES. What is mapped instead is the pager's sparse file, wherever it has been filled.
 *
 * A small mapping is filled at once. A large one starts as a placeholder: a mapping of an empty file, every page of
 * which faults by construction, in any child and whether or not the pager lives. The handler in faults.c replaces it
 * piece by piece. The placeholder's name says which input it stands for, so the kernel's list of mappings is all the
 * state there is. */
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "shim.h"

#define OWN_MAPS "/proc/thread-self/maps"
#define PLACEHOLDER "mig-lazy:"

enum { LARGE_BYTES = 4 << 20, PAGE_BYTES = 4096 };
/* Each piece in the middle of a placeholder costs two of the 65,530 mappings that a process may have. After this many,
 * pieces double in size for every so many more. */
enum { FREE_SPLITS = 8192, SPLITS_PER_DOUBLING = 1024 };

static bool has_mapped_inputs;
/* All placeholders there have ever been lie between these. */
static uintptr_t lowest = UINTPTR_MAX;
uintptr_t highest_lazy;
static unsigned splits;
unsigned pieces_filled;

/* Keeps two threads from filling the same pages, which could undo a private write, and a piece from landing on
 * addresses that were just unmapped. It holds a process id, so a child does not inherit it, and is never held while
 * waiting for the pager. */
static long changer;

static uint64_t begin_change(void) {
  uint64_t all = ~0ul, before = 0;
  KERNEL(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
  long self = KERNEL(SYS_getpid);
  while (__atomic_exchange_n(&changer, self, __ATOMIC_ACQUIRE) == self) KERNEL(SYS_sched_yield);
  return before;
}

static void end_change(uint64_t signals) {
  STORE(changer, 0);
  KERNEL(SYS_rt_sigprocmask, SIG_SETMASK, &signals, NULL, sizeof signals);
}

static bool may_be_lazy(const void *address, size_t length) {
  return (uintptr_t)address < LOAD(highest_lazy) && (uintptr_t)address + length > LOAD(lowest);
}

static void note_lazy(long address, size_t length) {
  if (is_error(address)) return;
  if ((uintptr_t)address < lowest) STORE(lowest, (uintptr_t)address);
  if ((uintptr_t)address + length > highest_lazy) STORE(highest_lazy, (uintptr_t)address + length);
}

long change_mappings(long number, void *address, size_t length, long c, long d, long e, long f) {
  if (!may_be_lazy(address, length)) return raw_syscall(number, (long)address, (long)length, c, d, e, f);
  uint64_t signals = begin_change();
  long result = raw_syscall(number, (long)address, (long)length, c, d, e, f);
  if (number == SYS_mremap) note_lazy(result, (size_t)c);
  end_change(signals);
  return result;
}

/* Gives the input, or NOT_AN_INPUT. */
static long placeholder_for(const struct region *region, bool *shared_writing) {
  if (!starts_with(region->name, "/memfd:" PLACEHOLDER)) return NOT_AN_INPUT;
  const char *name = region->name + sizeof "/memfd:" PLACEHOLDER - 1;
  uint64_t input = take_number(&name, 10);
  *shared_writing = *name == 'w';
  return input < shared->input_count ? (long)input : NOT_AN_INPUT;
}

/* Maps the file's range `filled` over whatever of it is still a placeholder around `address`. */
static long replace_around(uintptr_t address, long input, int file, const uint64_t filled[2]) {
  uint64_t signals = begin_change();
  struct region now = {0};
  bool shared_writing;
  long result = find_region(OWN_MAPS, address, &now);
  uint64_t first = MAX(filled[0], now.offset), end = MIN(filled[1], now.offset + (now.end - now.start));
  if (!result && placeholder_for(&now, &shared_writing) == input && first < end) {
    uintptr_t start = now.start + (first - now.offset);
    int kind = now.shared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE;
    result = KERNEL(SYS_mmap, start, end - first, now.protection, kind | MAP_FIXED, file, first);
    splits += start > now.start && start + (end - first) < now.end;
    STORE(pieces_filled, pieces_filled + 1);
  }
  end_change(signals);
  return is_error(result) ? result : 0;
}

/* Fills at least [address, address + length) of a placeholder, and as much more as the pager has at hand. */
static long fill(const struct region *region, uintptr_t address, size_t length) {
  bool shared_writing;
  long input = placeholder_for(region, &shared_writing);
  if (input < 0) return input;
  unsigned doublings = LOAD(splits) < FREE_SPLITS ? 0 : (LOAD(splits) - FREE_SPLITS) / SPLITS_PER_DOUBLING + 1;
  uint64_t grain = (uint64_t)BLOCK_BYTES << MIN(doublings, 30), offset = region->offset + (address - region->start);
  uint64_t first = offset / grain * grain, end = (offset + length + grain - 1) / grain * grain, filled[2];
  struct question question = {
      .request = {OP_TOUCH, (uint32_t)input, first, end - first, shared_writing, 0},
      .answer = filled,
      .answer_room = sizeof filled,
      .wants_descriptor = true,
  };
  long result = ask(&question);
  if (!result) result = replace_around(address, input, question.descriptor, filled);
  if (question.descriptor >= 0) KERNEL(SYS_close, question.descriptor);
  if (result == -EMFILE || result == -ENOMEM) note_lost_call();
  return result;
}

long fill_touched_page(const void *address) {
  struct region region = {0};
  if (!may_be_lazy(address, 1)) return NOT_AN_INPUT;
  long failure = find_region(OWN_MAPS, (uintptr_t)address, &region);
  if (failure == -EMFILE) note_lost_call();
  return failure ?: region.start > (uintptr_t)address ? NOT_AN_INPUT : fill(&region, (uintptr_t)address, 1);
}

/* When the kernel touches a placeholder there is no signal, only EFAULT or a short count. */
void fill_range_for_kernel(uintptr_t buffer, size_t length) {
  if (!length || !may_be_lazy((void *)buffer, length)) return;
  uintptr_t address = buffer & -(uintptr_t)PAGE_BYTES, end = buffer + length;
  if (!KERNEL(SYS_madvise, address, end - address, ADVICE_POPULATE_READ)) return;
  for (struct region region = {0}; address < end && !find_region(OWN_MAPS, address, &region); address = region.end) {
    address = MAX(address, region.start);
    if (address < end) fill(&region, address, MIN(end, region.end) - address);
  }
}

void fill_vector_for_kernel(const struct iovec *parts, size_t count) {
  for (size_t i = 0; LOAD(highest_lazy) && parts && count <= UIO_MAXIOV && i < count; i++)
    fill_for_kernel(parts[i].iov_base, parts[i].iov_len);
}

static long make_placeholder(long input, bool shared_writing) {
  char name[40];
  strcpy(append_number(stpcpy(name, PLACEHOLDER), (uint64_t)input), shared_writing ? "w" : "r");
  return KERNEL(SYS_memfd_create, name, MFD_CLOEXEC);
}

static bool should_be_lazy(long input, size_t length, int protection, int flags) {
  const char *setting = variable_in(environ, "MIG_MAPPINGS");
  bool wants_all =
      protection & PROT_EXEC || flags & (MAP_POPULATE | MAP_LOCKED) || (setting && !strcmp(setting, "whole"));
  return !wants_all && !is_real(input) && MIN(length, LOAD(input_entry(input)->size)) >= LARGE_BYTES && catch_faults();
}

static long mmap_refused(long result, void *address, size_t length, int protection, int flags, int fd, off_t offset) {
  if (result != -EACCES) return result;
  long input = input_of_handle(fd);
  if (input < 0) return lookup_failure(input, result);
  long shared_writing = may_map(fd, protection, flags);
  if (shared_writing < 0) return shared_writing;
  bool lazy = should_be_lazy(input, length, protection, flags);
  /* Even a lazy mapping is announced, since it must outlive the handle. */
  long file = filled_file(input, (uint64_t)offset, lazy ? 0 : length, shared_writing);
  if (lazy && file >= 0) KERNEL(SYS_close, file), file = make_placeholder(input, shared_writing);
  if (file < 0) return file;
  STORE(has_mapped_inputs, true);
  uint64_t signals = begin_change();
  result = KERNEL(SYS_mmap, address, length, protection, flags, file, offset);
  if (lazy) note_lazy(result, length);
  end_change(signals);
  KERNEL(SYS_close, file);
  return result;
}

long shim_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset) {
  long result = flags & MAP_FIXED ? change_mappings(SYS_mmap, address, length, protection, flags, fd, offset)
                                  : KERNEL(SYS_mmap, address, length, protection, flags, fd, offset);
  return mmap_refused(result, address, length, protection, flags, fd, offset);
}

long shim_mremap(void *address, size_t old_length, size_t length, int flags, void *target) {
  bool only_shrinks = length <= old_length && !(flags & ~MREMAP_MAYMOVE);
  struct region region = {0};
  /* The kernel moves one mapping at a time. Filled pieces merge back into one. */
  if (!only_shrinks && may_be_lazy(address, old_length) && !find_region(OWN_MAPS, (uintptr_t)address, &region) &&
      region.end < (uintptr_t)address + old_length)
    fill_for_kernel(address, old_length);
  long failure =
      LOAD(has_mapped_inputs) && length > old_length ? fill_before_growth(OWN_MAPS, (uintptr_t)address, length) : 0;
  return failure ?: change_mappings(SYS_mremap, address, old_length, (long)length, flags, (long)target, 0);
}

EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset) {
  if (flags & MAP_FIXED && may_be_lazy(address, length))
    return (void *)to_libc(shim_mmap(address, length, protection, flags, fd, offset));
  long result = REAL(mmap, address, length, protection, flags, fd, offset);
  return (void *)to_libc(mmap_refused(result, address, length, protection, flags, fd, offset));
}
ALIAS(mmap64, mmap);

EXPORT void *mremap(void *address, size_t old_length, size_t length, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  void *target = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
  va_end(rest);
  return (void *)to_libc(shim_mremap(address, old_length, length, flags, target));
}

EXPORT int munmap(void *address, size_t length) {
  if (!may_be_lazy(address, length)) return NEXT(munmap)(address, length);
  return (int)to_libc(change_mappings(SYS_munmap, address, length, 0, 0, 0, 0));
}

EXPORT int mprotect(void *address, size_t length, int protection) {
  return (int)to_libc(change_mappings(SYS_mprotect, address, length, protection, 0, 0, 0));
}
