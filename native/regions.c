/* A process's mappings, as the kernel has them. We keep no table of our own, which fork and munmap could outdate. */
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "shim.h"

/* From linux/fs.h, since Linux 6.11. */
struct map_query {
  uint64_t size, flags, address, start, end, access, page_size, offset, inode;
  uint32_t device_major, device_minor, name_bytes, build_id_bytes;
  uint64_t name, build_id;
};
enum { COVERING_OR_NEXT = 0x10, ACCESS_SHARED = 8 };

/* "start-end rwxs offset major:minor inode   name" */
static void parse(const char *line, struct region *region) {
  region->start = take_number(&line, 16), line++;
  region->end = take_number(&line, 16);
  region->protection = (line[1] == 'r') * PROT_READ | (line[2] == 'w') * PROT_WRITE | (line[3] == 'x') * PROT_EXEC;
  region->shared = line[4] == 's';
  line += 6;
  region->offset = take_number(&line, 16);
  line = strchr(line + 1, ' ') + 1;
  region->inode = take_number(&line, 10);
  line += strspn(line, " ");
  *(char *)mempcpy(region->name, line, strnlen(line, sizeof region->name - 1)) = 0;
}

long each_region(int maps, bool (*go_on)(const struct region *, void *), void *context) {
  char chunk[1024], line[160];
  size_t kept = 0;
  for (long got; (got = KERNEL(SYS_read, maps, chunk, sizeof chunk));) {
    if (got < 0) return got;
    for (long i = 0; i < got; i++) {
      if (kept < sizeof line - 1) line[kept++] = chunk[i];
      if (chunk[i] != '\n') continue;
      line[kept] = 0, kept = 0;
      struct region region;
      parse(line, &region);
      if (!go_on(&region, context)) return 0;
    }
  }
  return -ENOENT;
}

static bool ends_before(const struct region *region, void *wanted) {
  if (region->end <= ((struct region *)wanted)->start) return true;
  *(struct region *)wanted = *region;
  return false;
}

static long query(int maps, uintptr_t address, struct region *region) {
  struct map_query asked = {sizeof asked, COVERING_OR_NEXT, address, .name_bytes = sizeof region->name,
                            .name = (uintptr_t)region->name};
  long result = KERNEL(SYS_ioctl, maps, _IOWR('f', 17, struct map_query), &asked);
  if (result == -ENAMETOOLONG || result == -E2BIG) { /* so not one of our names */
    asked.name = asked.name_bytes = 0;
    result = KERNEL(SYS_ioctl, maps, _IOWR('f', 17, struct map_query), &asked);
  }
  if (!asked.name_bytes) *region->name = 0;
  region->start = asked.start, region->end = asked.end, region->offset = asked.offset, region->inode = asked.inode;
  region->protection = asked.access & 7, region->shared = asked.access & ACCESS_SHARED;
  return result;
}

long find_region(const char *maps_path, uintptr_t address, struct region *region) {
  long maps = KERNEL(SYS_open, maps_path, O_RDONLY | O_CLOEXEC);
  if (maps < 0) return maps;
  long result = query((int)maps, address, region);
  if (result && result != -ENOENT) region->start = address, result = each_region((int)maps, ends_before, region);
  KERNEL(SYS_close, maps);
  return result;
}

long filled_file(long input, uint64_t offset, size_t length, bool shared_writing) {
  return ask_for_descriptor((struct request){OP_MAP, (uint32_t)input, offset, length, shared_writing, 0});
}

/* A mapping that grows would show the holes of the sparse file. */
long fill_before_growth(const char *maps_path, uintptr_t address, size_t length) {
  struct region region = {0};
  if (find_region(maps_path, address, &region)) return -ENOMEM;
  for (long input = 0; region.inode && region.start <= address && input < shared->input_count; input++) {
    if (LOAD(input_entry(input)->disk_inode) != region.inode) continue;
    long file = filled_file(input, region.offset + (address - region.start), length, region.shared);
    return file < 0 ? file : KERNEL(SYS_close, file);
  }
  return 0;
}
