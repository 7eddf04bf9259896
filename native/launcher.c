/* mig-exec. It starts a program from a process that has the shim, so that the first exec is treated like all others.
 *
 *   mig-exec --command NAME ARGUMENT...     a run's command, which dies with the run
 *   mig-exec --path FILE ARGV0 ARGUMENT...  on behalf of posix_spawn
 */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "listener/listener.h"

static int report_failure(const char *program) {
  int error = errno;
  fprintf(stderr, "mig: cannot run %s: %s\n", program, strerror(error));
  return error == ENOENT ? 127 : 126;
}

/* Passes on the signals that `mig run` sends. Those sent to the whole group reach the command by themselves. */
static int await_command(pid_t command, const sigset_t *all) {
  for (siginfo_t signal;;) {
    if (sigwaitinfo(all, &signal) < 0) continue;
    if (signal.si_code == SI_USER && signal.si_pid == getppid()) kill(command, signal.si_signo);
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
      if (ended == command) return status;
  }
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
  if (strcmp(arguments[1], "--path") == 0) {
    execv(arguments[2], arguments + 3);
  } else {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (pager_address()) stay_to_listen();
    execvp(arguments[2], arguments + 2);
  }
  return report_failure(arguments[2]);
}
