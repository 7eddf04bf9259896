/* Listings show stand-ins as regular files, and leave out the state folder of a run. */
#include <dirent.h>
#include <stdlib.h>

#include "shim.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* programs still call readdir_r */

static bool is_hidden(const char *name) { return starts_with(name, STATE_FOLDER_PREFIX); }

static unsigned char corrected_type(int folder, const char *name, unsigned char type) {
  long input = type == DT_SOCK ? input_at(folder, name, AT_SYMLINK_NOFOLLOW) : NOT_AN_INPUT;
  if (input >= 0) return DT_REG;
  /* It may have become a real file since it was listed, or the pager is gone. Either way, stat will tell. */
  return type == DT_SOCK ? DT_UNKNOWN : type;
}

long shim_getdents64(int fd, void *records, size_t room) {
  long filled, kept;
  do {
    filled = KERNEL(SYS_getdents64, fd, records, room), kept = 0;
    for (long at = 0; at < filled;) {
      char *record = (char *)records + at, *type = record + offsetof(struct dirent64, d_type);
      const char *name = record + offsetof(struct dirent64, d_name);
      unsigned short length;
      memcpy(&length, record + offsetof(struct dirent64, d_reclen), sizeof length);
      at += length;
      if (is_hidden(name)) continue;
      *type = (char)corrected_type(fd, name, (unsigned char)*type);
      if (kept + length != at) memmove((char *)records + kept, record, length);
      kept += length;
    }
  } while (filled > 0 && !kept);
  return filled < 0 ? filled : kept;
}

EXPORT ssize_t getdents64(int fd, void *records, size_t room) { return to_libc(shim_getdents64(fd, records, room)); }

static bool correct_entry(DIR *folder, struct dirent *entry) {
  if (entry->d_type == DT_SOCK) entry->d_type = corrected_type(dirfd(folder), entry->d_name, DT_SOCK);
  return !is_hidden(entry->d_name);
}

EXPORT struct dirent *readdir(DIR *folder) {
  struct dirent *entry;
  do entry = NEXT(readdir)(folder);
  while (entry && !correct_entry(folder, entry));
  return entry;
}
ALIAS(readdir64, readdir);

EXPORT int readdir_r(DIR *folder, struct dirent *room, struct dirent **entry) {
  int error;
  do error = NEXT(readdir_r)(folder, room, entry);
  while (!error && *entry && !correct_entry(folder, *entry));
  return error;
}
ALIAS(readdir64_r, readdir_r);

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const struct dirent **, const struct dirent **);

/* glibc lists everything, since it would show the filter the uncorrected entries. */
EXPORT int scandirat(int parent, const char *path, struct dirent ***list, entry_filter *keep, entry_order *order) {
  int count = NEXT(scandirat)(parent, path, list, NULL, NULL), kept = 0;
  if (count <= 0) return count;
  int folder = (int)KERNEL(SYS_openat, parent, path, O_PATH | O_CLOEXEC);
  for (int i = 0; i < count; i++) {
    struct dirent *entry = (*list)[i];
    entry->d_type = corrected_type(folder, entry->d_name, entry->d_type);
    if (!is_hidden(entry->d_name) && (!keep || keep(entry)))
      (*list)[kept++] = entry;
    else
      free(entry);
  }
  KERNEL(SYS_close, folder);
  if (order) qsort(*list, (size_t)kept, sizeof **list, (__compar_fn_t)(void (*)(void))order);
  return kept;
}
ALIAS(scandirat64, scandirat);

EXPORT int scandir(const char *path, struct dirent ***list, entry_filter *keep, entry_order *order) {
  return scandirat(AT_FDCWD, path, list, keep, order);
}
ALIAS(scandir64, scandir);
