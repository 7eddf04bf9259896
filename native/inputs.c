/* Tells inputs from everything else, by inode. No table of descriptors is kept, so none can go stale. */
#include <dirent.h>

#include "shim.h"

static long input_of_stand_in(const struct stat *seen) {
  const uint32_t *names = SHARED(uint32_t, names_at);
  for (uint32_t at = hash_pair((uint32_t)seen->st_ino, (uint32_t)(seen->st_ino >> 32));; at++) {
    uint32_t entry = names[at & shared->name_mask];
    if (!entry) return NOT_AN_INPUT;
    const struct input *input = input_entry(entry - 1);
    if (input->inode == seen->st_ino && input->device == seen->st_dev) return entry - 1;
  }
}

static long input_of_anonymous_file(const struct stat *seen) {
  if (seen->st_dev != shared->handle_device) return NOT_AN_INPUT;
  /* The access time is a hint at the input's number. The inode decides, and nothing can change that. */
  uint64_t hint = (uint64_t)seen->st_atim.tv_sec;
  if (hint < shared->input_count && LOAD(input_entry((long)hint)->handle_inode) == seen->st_ino) return (long)hint;
  for (long input = 0; input < shared->input_count; input++)
    if (LOAD(input_entry(input)->handle_inode) == seen->st_ino) return input;
  return NOT_AN_INPUT;
}

long input_of_inode(const struct stat *seen) {
  /* A stand-in has a second link in the state folder. Other sockets, such as a process's own, have not. */
  bool socket = S_ISSOCK(seen->st_mode) && (seen->st_nlink > 1 || seen->st_mode & S_ISVTX);
  bool anonymous = S_ISREG(seen->st_mode) && !seen->st_nlink && !seen->st_blocks;
  if ((!socket && !anonymous) || !pager_address()) return NOT_AN_INPUT;
  long failure = attach();
  if (!failure) return socket ? input_of_stand_in(seen) : input_of_anonymous_file(seen);
  /* Without the pager, fail on what looks like ours, and let a process that outlives the run use its own files. */
  bool looks_ours = socket ? seen->st_mode & S_ISVTX : !(seen->st_mode & ACCESSPERMS);
  return looks_ours ? failure : NOT_AN_INPUT;
}

long input_of_handle(int fd) {
  struct stat seen;
  return KERNEL(SYS_fstat, fd, &seen) || !S_ISREG(seen.st_mode) ? NOT_AN_INPUT : input_of_inode(&seen);
}

long input_of_sparse_file(const struct stat *seen, uint32_t likely) {
  for (uint32_t tried = 0; (seen->st_mode & ~ACCESSPERMS) == S_IFREG && tried < shared->input_count; tried++) {
    long input = (likely + tried) % shared->input_count;
    if (LOAD(input_entry(input)->disk_inode) == seen->st_ino && LOAD(input_entry(input)->disk_device) == seen->st_dev)
      return input;
  }
  return NOT_AN_INPUT;
}

long input_at(int folder, const char *path, int at_flags) {
  struct stat seen;
  return KERNEL(SYS_newfstatat, folder, path, &seen, at_flags) ? NOT_AN_INPUT : input_of_inode(&seen);
}

void each_descriptor(const char *folder_path, void (*visit)(int fd, void *context), void *context) {
  long folder = KERNEL(SYS_openat, AT_FDCWD, folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  _Alignas(struct dirent64) char records[1024];
  for (long filled; (filled = KERNEL(SYS_getdents64, folder, records, sizeof records)) > 0;) {
    for (long at = 0; at < filled; at += ((struct dirent64 *)(records + at))->d_reclen) {
      const char *name = records + at + offsetof(struct dirent64, d_name);
      if (*name != '.') visit((int)take_number(&name, 10), context);
    }
  }
  KERNEL(SYS_close, folder);
}

void make_real_if_input(int folder, const char *path) {
  long input = input_at(folder, path, 0);
  if (input >= 0) tell((struct request){.operation = OP_REALIZE, .input = (uint32_t)input}, NULL);
}
