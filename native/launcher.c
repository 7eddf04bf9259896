/* mig-exec. It starts a program from a process that has the shim, so that the first exec is treated like all others.
 *
 *   mig-exec --command NAME ARGUMENT...     a run's command, which dies with the run
 *   mig-exec --examine FILE                 prints how the program would be served, for `mig doctor`
 *   mig-exec --path FILE ARGV0 ARGUMENT...  on behalf of posix_spawn
 */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "listener/listener.h"

#define IN_HEX "\1hex:"
enum { ECHO_MS = 1000 };

static int report_failure(const char *program) {
  int error = errno;
  fprintf(stderr, "mig: cannot run %s: %s\n", program, strerror(error));
  return error == ENOENT ? 127 : 126;
}

/* Passes on the signals that `mig run` sends, except its echo of one that the whole group has just had. */
static int await_command(pid_t command, const sigset_t *all) {
  long heard_at[NSIG] = {0};
  for (siginfo_t signal;;) {
    if (sigwaitinfo(all, &signal) < 0) continue;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000, *heard = heard_at + signal.si_signo;
    if (signal.si_code != SI_USER || signal.si_pid != getppid())
      *heard = now_ms;
    else if (now_ms - *heard > ECHO_MS)
      kill(command, signal.si_signo);
    else
      *heard = 0;
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
      if (ended == command) return status;
  }
}

/* See cli/run/command-line.ts. */
static void decode(char *text) {
  if (!starts_with(text, IN_HEX)) return;
  for (const char *digits = text + strlen(IN_HEX); digits[0] && digits[1]; digits += 2)
    *text++ = (char)take_number(&(const char *){(char[]){digits[0], digits[1], 0}}, 16);
  *text = 0;
}

static void die_by(int number) {
  prctl(PR_SET_DUMPABLE, 0);
  KERNEL(SYS_rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){1ul << (number - 1)}, NULL, sizeof(uint64_t));
  raise(number);
}

/* We stay as the command's parent, and adopt its orphans, to be the listener for any of them. Only the child returns.
 */
static void stay_to_listen(void) {
  sigset_t all, before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  open_door();
  pid_t command = fork();
  if (command < 0) _exit(report_failure("the command"));
  if (!command) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return;
  }
  start_listening();
  int status = await_command(command, &all);
  if (WIFSIGNALED(status)) die_by(WTERMSIG(status));
  _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

int main(int count, char **arguments) {
  if (count < 3) return 125;
  if (strcmp(arguments[1], "--examine") == 0) return printf("%ld\n", examine_program(AT_FDCWD, arguments[2])) < 0;
  if (strcmp(arguments[1], "--path") == 0) {
    execv(arguments[2], arguments + 3);
  } else {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int i = 2; i < count; i++) decode(arguments[i]);
    for (char **entry = environ; *entry; entry++) decode(*entry + strcspn(*entry, "=") + !!strchr(*entry, '='));
    stay_to_listen();
    execvp(arguments[2], arguments + 2);
  }
  return report_failure(arguments[2]);
}
