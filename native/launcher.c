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

/* The start-up code would otherwise ask for the newest version of this, which glibc before 2.34 lacks. */
__asm__(".symver oldest_start_main, __libc_start_main@GLIBC_2.2.5");
int oldest_start_main(void *, int, char **, void *, void *, void *, void *);
int __wrap___libc_start_main(void *entry, int count, char **arguments, void *init, void *fini, void *loader_fini,
                             void *stack) {
  return oldest_start_main(entry, count, arguments, init, fini, loader_fini, stack);
}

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
