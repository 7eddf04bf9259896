/* mig-job. It runs a pilot's job, and does not exit until every process of that job is gone.
 *
 *   mig-job [r PATH | w PATH]... -- PROGRAM ARGUMENT...
 *
 * Given any paths, the job is confined by Landlock: it can read and run what is under the r paths, and do anything
 * under the w paths. SIGUSR1, or the pilot's death, ends the job. The exit status is the program's, or 128 + its
 * signal. Descriptor 3 gets the reason if the program cannot be started, and then a line of what the job used:
 * microseconds of CPU time, and the KiB of its largest process. */
#include <dirent.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "listener/listener.h"

enum { REPORT_FD = 3 };

/* From linux/landlock.h, which is newer than the oldest headers that we build with. */
enum { LANDLOCK_CREATE = 444, LANDLOCK_ADD_RULE = 445, LANDLOCK_RESTRICT = 446, ASK_VERSION = 1, RULE_PATH = 1 };
enum {
  EXECUTE = 1,
  WRITE_FILE = 2,
  READ_FILE = 4,
  READ_DIR = 8,
  MAKE_CHAR = 64,
  MAKE_BLOCK = 2048,
  TRUNCATE = 1 << 14
};
enum { SCOPE_SIGNAL = 2 };
struct ruleset {
  uint64_t files, network, scopes;
};
struct __attribute__((packed)) path_rule {
  uint64_t access;
  int32_t fd;
};

static void require(long result, const char *action) {
  if (result >= 0) return;
  dprintf(REPORT_FD, "%s: %s", action, strerror((int)-result));
  _exit(126);
}

static void confine(char **rules, char **end) {
  long version = KERNEL(LANDLOCK_CREATE, NULL, 0, ASK_VERSION);
  require(version, "Landlock");
  uint64_t all = (1u << (version >= 3 ? 15 : version == 2 ? 14 : 13)) - 1;
  long ruleset =
      KERNEL(LANDLOCK_CREATE, (&(struct ruleset){all, 0, version >= 6 ? SCOPE_SIGNAL : 0}), sizeof(struct ruleset));
  require(ruleset, "making Landlock's rules");
  for (; rules < end; rules += 2) {
    struct stat seen = {0};
    struct path_rule rule = {.fd = (int)KERNEL(SYS_open, rules[1], O_PATH | O_CLOEXEC)};
    if (KERNEL(SYS_fstat, rule.fd, &seen)) continue; /* what is not there needs no rule */
    rule.access = *rules[0] == 'w' ? all & ~(uint64_t)(MAKE_CHAR | MAKE_BLOCK) : EXECUTE | READ_FILE | READ_DIR;
    if (!S_ISDIR(seen.st_mode)) rule.access &= EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE;
    require(KERNEL(LANDLOCK_ADD_RULE, ruleset, RULE_PATH, &rule), rules[1]);
    KERNEL(SYS_close, rule.fd);
  }
  /* If the pilot is root, the job at least has none of root's powers. */
  struct __user_cap_data_struct none[2] = {{0}};
  require(KERNEL(SYS_capset, (&(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}), none), "capset");
  require(KERNEL(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) ?: KERNEL(LANDLOCK_RESTRICT, ruleset), "applying Landlock's rules");
}

static void become_job(char **arguments) {
  char **program = arguments;
  while (*program && strcmp(*program, "--")) program += 2;
  setsid();
  /* When memory runs out, the kernel should pick the job and not the pilot. */
  KERNEL(SYS_write, KERNEL(SYS_open, "/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC), "800", 3);
  if (program > arguments) confine(arguments, program);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  execv(program[1], program + 1);
  require(-errno, program[1]);
}

static bool is_our_child(const char *pid) {
  char text[300 + sizeof(struct dirent)] = {0};
  strcpy(stpcpy(stpcpy(text, "/proc/"), pid), "/stat");
  long fd = KERNEL(SYS_open, text, O_RDONLY), length = KERNEL(SYS_read, fd, text, sizeof text - 1);
  KERNEL(SYS_close, fd);
  const char *name_end = length > 0 ? memrchr(text, ')', (size_t)length) : NULL;
  const char *parent = name_end ? name_end + sizeof ") S " - 1 : "";
  return take_number(&parent, 10) == (uint64_t)getpid();
}

/* Each orphan becomes our child, so killing children until there are none ends the whole tree. */
static void end_all(pid_t job, int *status) {
  for (;;) {
    int ending;
    pid_t ended = waitpid(-1, &ending, WNOHANG);
    if (ended < 0) return;
    if (ended == job) *status = ending;
    if (ended > 0) continue;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
      const char *digits = entry->d_name;
      pid_t pid = (pid_t)take_number(&digits, 10);
      if (pid && is_our_child(entry->d_name)) kill(-pid, SIGKILL), kill(pid, SIGKILL);
    }
    if (processes) closedir(processes);
    usleep(1000);
  }
}

static void report_usage(void) {
  struct rusage used = {0};
  KERNEL(SYS_getrusage, RUSAGE_CHILDREN, &used);
  long seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec, rest = used.ru_utime.tv_usec + used.ru_stime.tv_usec;
  dprintf(REPORT_FD, "\n%ld %ld", seconds * 1000000 + rest, used.ru_maxrss);
}

int main(__attribute__((unused)) int count, char **arguments) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  pid_t pilot = getppid();
  KERNEL(SYS_fcntl, REPORT_FD, F_SETFD, FD_CLOEXEC);
  require(KERNEL(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1) ?: KERNEL(SYS_prctl, PR_SET_PDEATHSIG, SIGUSR1), "prctl");
  if (getppid() != pilot) return 126;
  open_door();
  pid_t job = fork();
  require(job < 0 ? -errno : 0, "fork");
  if (!job) become_job(arguments + 1);
  start_listening();

  int status = -1;
  while (status == -1 && sigwaitinfo(&all, NULL) != SIGUSR1) {
    int ending;
    for (pid_t ended; (ended = waitpid(-1, &ending, WNOHANG)) > 0;)
      if (ended == job) status = ending;
  }
  end_all(job, &status);
  report_usage();
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
