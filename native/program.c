/* Looks at a program before it starts. If it is an input, it is made real, since the kernel reads it itself. The
 * verdict says whether it will load the shim and use it. If not, it would take the inputs for sockets. */
#include <elf.h>

#include "shim.h"

enum { SCRIPT_LINE_BYTES = 256, MAX_SCRIPT_DEPTH = 5, MAX_SEGMENTS = 32, SECTION_NAMES_BYTES = 1024 };

static bool read_exactly(int fd, void *into, size_t length, uint64_t offset) {
  return KERNEL(SYS_pread64, fd, into, length, offset) == (long)length;
}

static bool has_go_note(int fd, const Elf64_Phdr *segment) {
  char notes_read[256];
  size_t length = MIN(segment->p_filesz, sizeof notes_read);
  static const char go_build_id[] = "\4\0\0\0Go\0"; /* the note's type and its name */
  return read_exactly(fd, notes_read, length, segment->p_offset) &&
         memmem(notes_read, length, go_build_id, sizeof go_build_id);
}

/* For Go programs that were built without a build id. */
static bool has_go_section(int fd, const Elf64_Ehdr *file) {
  Elf64_Shdr table;
  char names[SECTION_NAMES_BYTES];
  if (!file->e_shoff || !read_exactly(fd, &table, sizeof table, file->e_shoff + file->e_shstrndx * sizeof table))
    return false;
  size_t length = MIN(table.sh_size, sizeof names);
  return read_exactly(fd, names, length, table.sh_offset) &&
         memmem(names, length, ".go.buildinfo", sizeof ".go.buildinfo");
}

static int examine_elf(int fd, const Elf64_Ehdr *file) {
  if (file->e_ident[EI_CLASS] != ELFCLASS64 || file->e_machine != EM_X86_64) return BYPASS_FOREIGN;
  Elf64_Phdr segments[MAX_SEGMENTS];
  size_t count = MIN(file->e_phnum, MAX_SEGMENTS);
  if (!read_exactly(fd, segments, count * sizeof *segments, file->e_phoff))
    return BYPASS_NONE; /* exec will refuse it */
  int verdict = BYPASS_STATIC;
  for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
    if (segment->p_type == PT_NOTE && has_go_note(fd, segment)) return BYPASS_GO;
    if (segment->p_type != PT_INTERP) continue;
    char loader[SCRIPT_LINE_BYTES] = {0};
    read_exactly(fd, loader, MIN(segment->p_filesz, sizeof loader - 1), segment->p_offset);
    verdict = strstr(loader, "ld-musl") || strstr(loader, "uClibc") ? BYPASS_OTHER_LIBC : BYPASS_NONE;
  }
  return has_go_section(fd, file) ? BYPASS_GO : verdict;
}

/* The loader ignores LD_PRELOAD for a program that gains privilege. */
static bool gains_privilege(int fd, const struct stat *seen) {
  long user = KERNEL(SYS_getuid);
  return (seen->st_mode & S_ISUID && seen->st_uid != user) ||
         (seen->st_mode & S_ISGID && seen->st_gid != KERNEL(SYS_getgid)) ||
         (user && KERNEL(SYS_fgetxattr, fd, "security.capability", NULL, 0) > 0);
}

static const char *name_of(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

/* `names` has a space before and after each. */
static bool is_among(const char *name, const char *names) {
  size_t length = strlen(name);
  for (; (names = strchr(names, ' ')); names++)
    if (starts_with(names + 1, name) && names[length + 1] == ' ') return true;
  return false;
}

bool starts_containers_elsewhere(const char *path) { return is_among(name_of(path), " docker podman nerdctl "); }

bool is_loader(const char *path) { return !strcmp(name_of(path), "ld-linux-x86-64.so.2"); }

/* These are static. ldconfig reads no input, and the loader, run by ldd or by hand, honours LD_PRELOAD. */
static bool is_part_of_glibc(const char *path) {
  return is_loader(path) || is_among(name_of(path), " ldconfig ldconfig.real ");
}

static long examine(int folder, const char *path, int depth) {
  struct stat seen;
  if (KERNEL(SYS_newfstatat, folder, path, &seen, 0) || !(seen.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
    return BYPASS_NONE;
  long input = input_of_inode(&seen);
  if (input != NOT_AN_INPUT) {
    long failure = input < 0 ? input : tell((struct request){.operation = OP_REALIZE, .input = (uint32_t)input}, NULL);
    if (failure || (failure = KERNEL(SYS_newfstatat, folder, path, &seen, 0))) return failure;
  }
  if (!S_ISREG(seen.st_mode) || is_part_of_glibc(path)) return BYPASS_NONE;
  if (starts_containers_elsewhere(path)) return BYPASS_ELSEWHERE;
  bool sandboxes = is_among(name_of(path), " bwrap unshare ch-run ");
  long fd = KERNEL(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return KERNEL(SYS_faccessat, folder, path, X_OK) ? BYPASS_NONE : BYPASS_UNREADABLE;

  union {
    Elf64_Ehdr elf;
    char line[SCRIPT_LINE_BYTES + 1];
  } start = {.line = {0}};
  KERNEL(SYS_read, fd, &start, SCRIPT_LINE_BYTES);
  int verdict = BYPASS_NONE;
  if (starts_with(start.line, ELFMAG))
    verdict = gains_privilege((int)fd, &seen) ? BYPASS_PRIVILEGED : examine_elf((int)fd, &start.elf);
  KERNEL(SYS_close, fd);
  if (sandboxes && verdict == BYPASS_NONE)
    return BYPASS_SANDBOX; /* inside, the shim may find neither itself nor the pager */
  if (!starts_with(start.line, "#!") || depth == MAX_SCRIPT_DEPTH) return verdict;
  char *interpreter = start.line + 2 + strspn(start.line + 2, " \t");
  interpreter[strcspn(interpreter, " \t\n")] = 0;
  return examine(folder, interpreter, depth + 1);
}

long examine_program(int folder, const char *path) { return examine(folder, path, 0); }

long make_inputs_real(long verdict, const char *path) {
  return attach() ?: tell((struct request){.operation = OP_BYPASS, .argument = (uint32_t)verdict}, path);
}
