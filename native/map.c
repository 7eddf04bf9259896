/* Mapping a handle fails with EACCES. The pager then fills that range of a sparse file on disk, which is mapped
 * instead. */
#include <stdarg.h>
#include <sys/mman.h>

#include "shim.h"

static bool has_mapped_inputs;

static long filled_file(long input, uint64_t offset, size_t length, bool shared_writing) {
  return ask_for_descriptor((struct request){OP_MAP, (uint32_t)input, offset, length, shared_writing, 0});
}

long mmap_refused(long result, void *address, size_t length, int protection, int flags, int fd, off_t offset) {
  if (result != -EACCES) return result;
  long input = input_of_handle(fd);
  if (input < 0) return lookup_failure(input, result);
  int access = handle_access(fd);
  bool shared_mapping = (flags & MAP_TYPE) != MAP_PRIVATE;
  if (access == O_WRONLY || (shared_mapping && protection & PROT_WRITE && access != O_RDWR)) return result;
  /* Whatever the protection is now, mprotect can make such a mapping writable. */
  long file = filled_file(input, (uint64_t)offset, length, shared_mapping && access == O_RDWR);
  if (file < 0) return file;
  STORE(has_mapped_inputs, true);
  result = KERNEL(SYS_mmap, address, length, protection, flags, file, offset);
  KERNEL(SYS_close, file);
  return result;
}

/* `line` starts as in /proc/self/maps: "start-end rwxs offset major:minor inode". */
static long fill_if_input(const char *line, uintptr_t address, size_t length) {
  uint64_t start = take_number(&line, 16);
  line++;
  if (address < start || address >= take_number(&line, 16)) return 0;
  bool shared_mapping = line[4] == 's';
  line += 6;
  uint64_t offset = take_number(&line, 16) + (address - start);
  line = strchr(line + 1, ' ') + 1;
  uint64_t inode = take_number(&line, 10);
  for (long input = 0; inode && input < shared->input_count; input++) {
    if (LOAD(input_entry(input)->disk_inode) != inode) continue;
    long file = filled_file(input, offset, length, shared_mapping);
    return file < 0 ? file : KERNEL(SYS_close, file);
  }
  return 0;
}

/* A mapping that grows would show the holes of the sparse file. */
static long fill_before_growth(uintptr_t address, size_t length) {
  long maps = KERNEL(SYS_open, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
  if (maps < 0) return -ENOMEM;
  char chunk[1024], line[96];
  size_t kept = 0;
  long result = 0;
  for (long got; !result && (got = KERNEL(SYS_read, maps, chunk, sizeof chunk)) > 0;) {
    for (long i = 0; !result && i < got; i++) {
      if (kept < sizeof line - 1) line[kept++] = chunk[i];
      if (chunk[i] != '\n') continue;
      line[kept] = 0, kept = 0;
      result = fill_if_input(line, address, length);
    }
  }
  KERNEL(SYS_close, maps);
  return result;
}

long shim_mremap(void *address, size_t old_length, size_t length, int flags, void *target) {
  long failure = LOAD(has_mapped_inputs) && length > old_length ? fill_before_growth((uintptr_t)address, length) : 0;
  return failure ?: KERNEL(SYS_mremap, address, old_length, length, flags, target);
}

EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset) {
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
