/* Calls that name a file. */
#include "listener.h"

static bool is_input(long fd) {
  struct stat seen;
  return !KERNEL(SYS_fstat, fd, &seen) && input_of_inode(&seen) != NOT_AN_INPUT;
}

static long resolve_argument(struct call *call, int folder, long address, int at_flags) {
  char path[PATH_MAX];
  *path = 0;
  long failure = address ? read_path(call, address, path) : 0;
  if (failure) return if_out_of_reach(call, failure);
  if (!*path && !(at_flags & AT_EMPTY_PATH)) return -ENOENT;
  long found = resolve(call, folder, path, !(at_flags & AT_SYMLINK_NOFOLLOW));
  if (found == -EMFILE || found == -ENFILE || found == -ENOMEM) note_lost_call(); /* it may have been an input */
  return found;
}

long input_named(struct call *call, int folder, long path, int at_flags) {
  long found = resolve_argument(call, folder, path, at_flags);
  if (found >= 0 && is_input(found)) return found;
  KERNEL(SYS_close, found);
  return LEAVE_TO_KERNEL;
}

long serve_open(struct call *call, int folder, long path, int flags) {
  if (flags & (O_PATH | O_DIRECTORY) || (flags & O_CREAT && flags & O_EXCL)) return LEAVE_TO_KERNEL;
  long found = input_named(call, folder, path, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0);
  if (found < 0) return found;
  long refusal = check_access(call, (int)found, (flags & O_ACCMODE) != O_WRONLY, flags & (O_ACCMODE | O_TRUNC));
  if (refusal) return KERNEL(SYS_close, found), refusal;
  char link[DESCRIPTOR_PATH_BYTES];
  long handle = through_shim(
      SYS_open, (long[6]){(long)descriptor_path(link, (int)found), (flags | O_CLOEXEC) & ~(O_NOFOLLOW | O_CREAT)});
  long result = handle < 0 ? handle : give_descriptor(call, (int)handle, -1, flags & O_CLOEXEC);
  KERNEL(SYS_close, found), KERNEL(SYS_close, handle);
  return result;
}

/* We do not see the call's end, so the pager hears beforehand where a stand-in or a folder may turn up. */
long serve_naming(struct call *call, int from_folder, long from, int to_folder, long to) {
  struct stat seen = {0};
  long source = resolve_argument(call, from_folder, from, AT_SYMLINK_NOFOLLOW);
  KERNEL(SYS_fstat, source, &seen), KERNEL(SYS_close, source);
  char path[PATH_MAX], place[2 * PATH_MAX], link[DESCRIPTOR_PATH_BYTES];
  if ((!S_ISDIR(seen.st_mode) && input_of_inode(&seen) < 0) || read_path(call, to, path)) return LEAVE_TO_KERNEL;
  for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';) path[--length] = 0;
  char *slash = strrchr(path, '/');
  if (slash) *slash = 0;
  long parent = resolve(call, to_folder, !slash ? "." : slash == path ? "/" : path, true);
  long length = parent < 0 ? parent : KERNEL(SYS_readlink, descriptor_path(link, (int)parent), place, PATH_MAX - 1);
  KERNEL(SYS_close, parent);
  if (length < 0) return LEAVE_TO_KERNEL;
  strcpy(stpcpy(place + length, "/"), slash ? slash + 1 : path);
  tell((struct request){.operation = OP_MOVED}, place);
  return LEAVE_TO_KERNEL;
}

/* Puts the real file in place of one of the caller's handles. */
static long lend_to_caller(struct call *call, int fd) {
  long handle = borrow_handle(call, fd);
  if (handle < 0) return handle == LEAVE_TO_KERNEL ? 0 : handle;
  long input = input_of_handle((int)handle);
  long result = tell((struct request){.operation = OP_REALIZE, .input = (uint32_t)input}, NULL)
                    ?: lend_real_file((int)handle, input);
  if (!result) result = give_descriptor(call, (int)handle, fd, closes_on_exec(call, fd));
  KERNEL(SYS_close, handle);
  return result;
}

static void lend_if_inherited(int fd, void *call) {
  if (!closes_on_exec(call, fd)) lend_to_caller(call, fd);
}

static long examine_as_caller(struct call *call, int folder, long path, int flags) {
  char link[DESCRIPTOR_PATH_BYTES];
  long program = resolve_argument(call, folder, path, flags), here = resolve(call, AT_FDCWD, "", true);
  long verdict =
      program < 0 || here < 0 ? BYPASS_NONE : examine_program((int)here, descriptor_path(link, (int)program));
  KERNEL(SYS_close, program), KERNEL(SYS_close, here);
  return verdict;
}

long serve_exec(struct call *call, int folder, long path, int flags) {
  char name[PATH_MAX];
  if (read_path(call, path, name)) return LEAVE_TO_KERNEL;
  prepare_to_wait(call);
  long verdict = !*name && flags & AT_EMPTY_PATH ? lend_to_caller(call, folder) : 0;
  /* Twice: if the program is an input, the first look only makes it real. */
  for (int look = 0; look < 2 && !verdict; look++) verdict = examine_as_caller(call, folder, path, flags);
  if (verdict >= 0 && starts_containers_elsewhere(name)) verdict = BYPASS_ELSEWHERE;
  /* Under a filter a program gains no privilege, and so stays within our reach. */
  if (verdict < BYPASS_FOREIGN || verdict == BYPASS_PRIVILEGED) return verdict < 0 ? verdict : LEAVE_TO_KERNEL;
  long failure = make_inputs_real(verdict, name);
  if (!failure) each_descriptor(caller_path((char[PROC_PATH_BYTES]){0}, call, "/fd", -1), lend_if_inherited, call);
  return failure ?: LEAVE_TO_KERNEL;
}
