/* mig-exec. It starts a program from a process that has the shim, so that the first exec is treated like all others.
 *
 *   mig-exec --command NAME ARGUMENT...   a run's command, which dies with the run
 *   mig-exec --path FILE ARGV0 ARGUMENT...  on behalf of posix_spawn
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int count, char **arguments) {
  if (count < 3) return 125;
  if (strcmp(arguments[1], "--path") == 0) {
    execv(arguments[2], arguments + 3);
  } else {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(arguments[2], arguments + 2);
  }
  int error = errno;
  fprintf(stderr, "mig: cannot run %s: %s\n", arguments[2], strerror(error));
  return error == ENOENT ? 127 : 126;
}
