/* The exec family. glibc's versions call each other internally, so each is rebuilt on the one system call. */
#include <limits.h>
#include <stdarg.h>

#include "shim.h"

struct call {
  int folder, flags;
  const char *path;
  char *const *arguments, *const *environment;
};

static void lend_if_inherited(int fd, void *failure) {
  long input = KERNEL(SYS_fcntl, fd, F_GETFD) ? NOT_AN_INPUT : input_of_handle(fd);
  if (input != NOT_AN_INPUT && !*(long *)failure) *(long *)failure = input < 0 ? input : lend_real_file(fd, input);
}

static long enter(char *const environment[], void *context) {
  const struct call *call = context;
  if (call->folder == AT_FDCWD && !call->flags) return KERNEL(SYS_execve, call->path, call->arguments, environment);
  return KERNEL(SYS_execveat, call->folder, call->path, call->arguments, environment, call->flags);
}

/* A script's interpreter opens the descriptor's number again, so the real file takes the handle's place. */
static long make_runnable(int fd) {
  long input = input_of_handle(fd);
  if (input < 0) return lookup_failure(input, 0);
  return tell((struct request){.operation = OP_REALIZE, .input = (uint32_t)input}, NULL) ?: lend_real_file(fd, input);
}

long shim_execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags) {
  if (!path) return -EFAULT;
  bool by_descriptor = !*path && flags & AT_EMPTY_PATH;
  long failure = by_descriptor ? make_runnable(folder) : 0;
  if (failure) return failure;
  /* The loader opens its program itself. That is its first argument but for options, and they take at most one each. */
  for (int i = 1; arguments && is_loader(path) && arguments[i - 1] && arguments[i]; i++) {
    if (*arguments[i] == '-') continue;
    make_real_if_input(AT_FDCWD, arguments[i]);
    if (i == 1 || *arguments[i - 1] != '-') break;
  }
  char link[DESCRIPTOR_PATH_BYTES];
  long verdict = judge_program(folder, by_descriptor ? descriptor_path(link, folder) : path, environment);
  if (verdict < 0) return verdict;
  if (verdict != BYPASS_NONE && (verdict >= BYPASS_FOREIGN || !come_under_listener())) {
    failure = make_inputs_real(verdict, path);
    if (!failure) each_descriptor(OWN_DESCRIPTORS, lend_if_inherited, &failure);
  }
  return failure
             ?: with_shim_environment(environment, verdict == BYPASS_NONE, enter,
                                      &(struct call){folder, flags, path, arguments, NULL});
}

/* Tries each folder of PATH, by execvp's rules, until an attempt gives something other than "not here". */
long search_path(const char *file, long (*attempt)(const char *path, void *), void *context) {
  if (!*file) return -ENOENT;
  if (strchr(file, '/')) return attempt(file, context);
  if (strlen(file) > NAME_MAX) return -ENAMETOOLONG;
  long outcome = -ENOENT;
  for (const char *folders = variable_in(environ, "PATH") ?: "/bin:/usr/bin";; folders++) {
    size_t length = strcspn(folders, ":");
    if (length < PATH_MAX) {
      char path[length + strlen(file) + 2];
      strcpy(stpcpy(mempcpy(path, folders, length), length ? "/" : ""), file);
      long result = attempt(path, context);
      if (result == -EACCES)
        outcome = result;
      else if (result != -ENOENT && result != -ENOTDIR && result != -ESTALE && result != -ENODEV &&
               result != -ETIMEDOUT)
        return result;
    }
    folders += length;
    if (!*folders) return outcome;
  }
}

static long run_or_interpret(const char *path, void *context) {
  const struct call *call = context;
  long result = shim_execveat(AT_FDCWD, path, call->arguments, call->environment, 0);
  if (result != -ENOEXEC) return result;
  size_t count = 0;
  while (call->arguments[count]) count++;
  char *with_shell[count + 3];
  with_shell[0] = (char *)"/bin/sh", with_shell[1] = (char *)path, with_shell[2] = NULL;
  memcpy(with_shell + 2, call->arguments + 1, count * sizeof *with_shell);
  return shim_execveat(AT_FDCWD, with_shell[0], with_shell, call->environment, 0);
}

EXPORT int execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags) {
  return (int)to_libc(shim_execveat(folder, path, arguments, environment, flags));
}
EXPORT int execve(const char *path, char *const arguments[], char *const environment[]) {
  return execveat(AT_FDCWD, path, arguments, environment, 0);
}
EXPORT int fexecve(int fd, char *const arguments[], char *const environment[]) {
  return execveat(fd, "", arguments, environment, AT_EMPTY_PATH);
}
EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[]) {
  return (int)to_libc(
      search_path(file, run_or_interpret, &(struct call){.arguments = arguments, .environment = environment}));
}
EXPORT int execv(const char *path, char *const arguments[]) { return execve(path, arguments, environ); }
EXPORT int execvp(const char *file, char *const arguments[]) { return execvpe(file, arguments, environ); }

static int exec_listed(__typeof__(execve) *run, const char *path, const char *first, va_list rest,
                       bool with_environment) {
  va_list counting;
  va_copy(counting, rest);
  size_t count = 0;
  for (const char *argument = first; argument; argument = va_arg(counting, const char *)) count++;
  va_end(counting);
  char *arguments[count + 1];
  arguments[0] = (char *)first;
  for (size_t i = 1; i <= count; i++) arguments[i] = va_arg(rest, char *);
  return run(path, arguments, with_environment ? va_arg(rest, char **) : environ);
}

#define LISTED(name, run, with_environment)                             \
  EXPORT int name(const char *path, const char *first, ...) {           \
    va_list rest;                                                       \
    va_start(rest, first);                                              \
    int result = exec_listed(run, path, first, rest, with_environment); \
    va_end(rest);                                                       \
    return result;                                                      \
  }
LISTED(execl, execve, false)
LISTED(execle, execve, true)
LISTED(execlp, execvpe, false)
