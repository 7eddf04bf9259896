/* SIGBUS, by which a large mapping is filled. The handler is installed at the first such mapping. The program's own is
 * kept behind it, and gets every fault that is not ours, or that we cannot mend. */
#include <signal.h>

#include "shim.h"

static bool catching;
static struct sigaction programs_action;

/* The program's handler may leave by longjmp, and ASan would take this frame's guards for the next one's. */
__attribute__((no_sanitize_address, noinline)) static void pass_on(int signal, siginfo_t *info, void *context) {
  struct sigaction action = programs_action;
  bool is_fault = info->si_code > 0;
  if (action.sa_handler == SIG_IGN && !is_fault) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    NEXT(sigaction)(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    KERNEL(SYS_tgkill, KERNEL(SYS_getpid), KERNEL(SYS_gettid), signal);
    return;
  }
  if (action.sa_flags & SA_RESETHAND) programs_action.sa_handler = SIG_DFL;
  KERNEL(SYS_rt_sigprocmask, SIG_BLOCK, &action.sa_mask, NULL, sizeof(uint64_t));
  action.sa_sigaction(signal, info, context);
}

static void on_fault(int signal, siginfo_t *info, void *context) {
  /* A page that is no placeholder may have just been filled by another thread. Only a repeat shows a real fault. */
  static __thread __attribute__((tls_model("initial-exec"))) struct {
    void *address;
    unsigned pieces_filled;
  } last;
  long result = info->si_code == BUS_ADRERR ? fill_touched_page(info->si_addr) : -EINVAL;
  if (result == NOT_AN_INPUT && (last.address != info->si_addr || last.pieces_filled != LOAD(pieces_filled))) {
    last.address = info->si_addr, last.pieces_filled = LOAD(pieces_filled);
    return;
  }
  if (result) pass_on(signal, info, context);
}

bool catch_faults(void) {
  if (LOAD(catching)) return true;
  /* Not deferred: another signal's handler may touch a mapping while we wait for the pager. */
  struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART}, before;
  if (NEXT(sigaction)(SIGBUS, &ours, &before)) return false;
  if (before.sa_sigaction != on_fault) programs_action = before;
  STORE(catching, true);
  return true;
}

/* A fault in a thread that blocks SIGBUS kills the process, and worker threads often block every signal. */
static const sigset_t *without_faults(const sigset_t *given, sigset_t *room) {
  if (!given || !pager_address()) return given;
  *room = *given;
  sigdelset(room, SIGBUS);
  return room;
}

__attribute__((constructor)) static void allow_faults(void) {
  if (pager_address()) KERNEL(SYS_rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){1 << (SIGBUS - 1)}, NULL, sizeof(uint64_t));
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *before) {
  return NEXT(sigprocmask)(how, how == SIG_UNBLOCK ? set : without_faults(set, &(sigset_t){0}), before);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *before) {
  int errno_before = errno, error = sigprocmask(how, set, before) ? errno : 0;
  errno = errno_before;
  return error;
}

EXPORT int sigaction(int signal, const struct sigaction *action, struct sigaction *before) {
  struct sigaction given;
  if (action) given = *action, without_faults(&action->sa_mask, &given.sa_mask);
  if (signal != SIGBUS || !LOAD(catching)) return NEXT(sigaction)(signal, action ? &given : NULL, before);
  if (before) *before = programs_action;
  if (action) programs_action = given;
  return 0;
}
ALIAS(__sigaction, sigaction);

static sighandler_t keep_handler(sighandler_t handler, int flags) {
  sighandler_t before = programs_action.sa_handler;
  programs_action = (struct sigaction){.sa_handler = handler, .sa_flags = flags};
  return before;
}

EXPORT sighandler_t signal(int number, sighandler_t handler) {
  return number == SIGBUS && LOAD(catching) ? keep_handler(handler, 0) : NEXT(signal)(number, handler);
}
ALIAS(bsd_signal, signal);

/* What signal() is in strict ISO C. */
EXPORT sighandler_t sysv_signal(int number, sighandler_t handler) {
  return number == SIGBUS && LOAD(catching) ? keep_handler(handler, (int)SA_RESETHAND)
                                            : NEXT(sysv_signal)(number, handler);
}
ALIAS(__sysv_signal, sysv_signal);
