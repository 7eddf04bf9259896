/* posix_spawn runs its file actions and its exec inside glibc. So inputs that the actions name are opened here, and a
 * program that bypasses the shim is started through the launcher, whose exec does pass through us. */
#include <limits.h>
#include <spawn.h>

#include "shim.h"

/* glibc's private struct __spawn_action, which has only ever gained new kinds. */
struct action {
  enum { ACTION_CLOSE, ACTION_DUP2, ACTION_OPEN, ACTION_CHDIR, ACTION_FCHDIR } kind;
  union {
    struct {
      int fd, target;
    } dup2;
    struct {
      int fd;
      const char *path;
      int flags;
      mode_t mode;
    } open;
    const char *chdir;
    int fchdir;
  };
};

struct spawn {
  pid_t *child;
  const posix_spawn_file_actions_t *actions;
  const posix_spawnattr_t *attributes;
  char *const *arguments;
  int folder; /* the child's working directory */
  char path[PATH_MAX];
};

static void change_folder(struct spawn *spawn, int from, const char *path) {
  long folder = KERNEL(SYS_openat, from, path, O_PATH | O_CLOEXEC);
  if (folder < 0) return; /* the child will fail in the same way */
  if (spawn->folder != AT_FDCWD) KERNEL(SYS_close, spawn->folder);
  spawn->folder = move_out_of_the_way((int)folder);
}

/* Turns the opening of an input into a dup2 of a handle. */
static long translate(struct spawn *spawn, struct action *action) {
  if (action->kind == ACTION_CHDIR) change_folder(spawn, spawn->folder, action->chdir);
  if (action->kind == ACTION_FCHDIR) change_folder(spawn, action->fchdir, ".");
  if (action->kind != ACTION_OPEN || action->open.flags & (O_EXCL | O_DIRECTORY | O_PATH)) return 0;
  long input = input_at(spawn->folder, action->open.path, 0);
  if (input < 0) return lookup_failure(input, 0);
  long fd = open_input(input, action->open.flags | O_CLOEXEC);
  if (fd < 0) return fd;
  *action = (struct action){ACTION_DUP2, .dup2 = {move_out_of_the_way((int)fd), action->open.fd}};
  return 0;
}

static long choose(const char *path, void *context) {
  struct spawn *spawn = context;
  if (strlen(path) >= sizeof spawn->path) return -ENAMETOOLONG;
  strcpy(spawn->path, path);
  return 0;
}

static long choose_if_executable(const char *path, void *context) {
  struct stat seen;
  int folder = ((struct spawn *)context)->folder;
  long failure = KERNEL(SYS_faccessat, folder, path, X_OK) ?: KERNEL(SYS_newfstatat, folder, path, &seen, 0);
  return failure ?: S_ISDIR(seen.st_mode) ? -EACCES : choose(path, context);
}

static long start_directly(char *const environment[], void *context) {
  struct spawn *spawn = context;
  return -NEXT(posix_spawn)(spawn->child, spawn->path, spawn->actions, spawn->attributes, spawn->arguments,
                            environment);
}

static long start_through_launcher(char *const environment[], void *context) {
  struct spawn *spawn = context;
  const char *shim = own_path();
  char launcher[strlen(shim) + sizeof "mig-exec"];
  strcpy(mempcpy(launcher, shim, (size_t)(strrchr(shim, '/') + 1 - shim)), "mig-exec");
  size_t count = 0;
  while (spawn->arguments[count]) count++;
  char *arguments[count + 4];
  arguments[0] = launcher, arguments[1] = (char *)"--path", arguments[2] = spawn->path;
  memcpy(arguments + 3, spawn->arguments, (count + 1) * sizeof *arguments);
  return -NEXT(posix_spawn)(spawn->child, launcher, spawn->actions, spawn->attributes, arguments, environment);
}

static int start(struct spawn *spawn, const char *file, bool search, char *const environment[]) {
  posix_spawn_file_actions_t translated = spawn->actions ? *spawn->actions : (posix_spawn_file_actions_t){0};
  const struct action *given = (const struct action *)translated.__actions;
  struct action actions[translated.__used + 1];
  long result = 0;
  int count = 0;
  for (; count < translated.__used && !result; count++) {
    actions[count] = given[count];
    result = translate(spawn, actions + count);
  }
  translated.__actions = (void *)actions;
  spawn->actions = &translated;

  if (!result) result = search ? search_path(file, choose_if_executable, spawn) : choose(file, spawn);
  if (!result) result = judge_program(spawn->folder, spawn->path, environment);
  bool direct = result == BYPASS_NONE, wanted = true;
  /* The launcher would belong to the inner run, or not be found. */
  const char *pager = variable_in(environment, "MIG_PAGER");
  if (result > 0 && ((pager && strcmp(pager, pager_address())) || KERNEL(SYS_access, own_path(), F_OK)))
    result = make_inputs_real(result, spawn->path), direct = true, wanted = false;
  if (result >= 0)
    result = with_shim_environment(environment, wanted, direct ? start_directly : start_through_launcher, spawn);

  for (int i = 0; i < count; i++)
    if (actions[i].kind != given[i].kind) KERNEL(SYS_close, actions[i].dup2.fd);
  if (spawn->folder != AT_FDCWD) KERNEL(SYS_close, spawn->folder);
  return (int)-result;
}

#define SPAWN(name, search)                                                                                        \
  EXPORT int name(pid_t *child, const char *file, const posix_spawn_file_actions_t *actions,                       \
                  const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {       \
    return start(&(struct spawn){child, actions, attributes, arguments, AT_FDCWD, ""}, file, search, environment); \
  }
SPAWN(posix_spawn, false)
SPAWN(posix_spawnp, true)
