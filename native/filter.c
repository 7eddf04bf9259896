/* Puts this thread, and all that it becomes or starts, under the listener: a seccomp filter passes its file calls to
 * the run's first process, which serves those that concern inputs. See listener/listener.h. */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "shim.h"

/* Newer than the oldest headers that we build with. The second flag is from Linux 5.19. Without it, a signal could
 * restart a read that the listener has already begun. */
enum { WITH_LISTENER = 8, WAIT_KILLABLY = 32, NOTIFY = 0x7fc00000 };

/* In an argument that sendmsg does not have, it marks the call that gives the listener its descriptor. */
enum { HANDING_OVER = 0x6d696721 };

static const unsigned short passed_on[] = {
    SYS_read,
    SYS_write,
    SYS_pread64,
    SYS_pwrite64,
    SYS_lseek,
    SYS_fstat,
    SYS_newfstatat,
    SYS_statx,
    SYS_openat,
    SYS_close,
    SYS_open,
    SYS_creat,
    SYSCALL_OPENAT2,
    SYS_stat,
    SYS_lstat,
    SYS_readv,
    SYS_writev,
    SYS_preadv,
    SYS_pwritev,
    SYS_preadv2,
    SYS_pwritev2,
    SYS_sendfile,
    SYS_splice,
    SYS_copy_file_range,
    SYS_truncate,
    SYS_ftruncate,
    SYS_fallocate,
    SYS_fsync,
    SYS_fdatasync,
    SYS_fstatfs,
    SYS_fchmod,
    SYS_fchown,
    SYS_utimensat,
    SYS_fcntl,
    SYS_getdents64,
    SYS_mremap,
    SYS_rename,
    SYS_renameat,
    SYS_renameat2,
    SYS_link,
    SYS_linkat,
    SYS_execve,
    SYS_execveat,
    SYS_rt_sigaction,
    SYS_flock,
    /* These only so that a descriptor that was swapped for mmap is put back first. */
    SYS_dup,
    SYS_dup2,
    SYS_dup3,
    SYS_clone,
    SYSCALL_CLONE3,
    SYS_fork,
    SYS_vfork,
    SYSCALL_CLOSE_RANGE,
    SYS_exit_group,
    SYS_munmap,
    SYS_sendmmsg,
};
enum { CALLS = sizeof passed_on / sizeof *passed_on };

#define LOAD_FIELD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(test, value, yes, no) BPF_JUMP(BPF_JMP | test | BPF_K, value, yes, no)
#define GIVE(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)

static long install_filter(void) {
  static const struct sock_filter start[] = {
      LOAD_FIELD(arch),
      SKIP_IF(BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
      GIVE(SECCOMP_RET_ALLOW), /* inputs are made real for a 32-bit program */
      LOAD_FIELD(nr),
      /* What we cannot follow is reported as absent, which makes runtimes fall back. */
      SKIP_IF(BPF_JEQ, SYSCALL_IO_URING_SETUP, 1, 0),
      SKIP_IF(BPF_JEQ, SYS_io_setup, 0, 1),
      GIVE(SECCOMP_RET_ERRNO | ENOSYS),
      SKIP_IF(BPF_JEQ, SYS_sendmsg, 0, 4),
      LOAD_FIELD(args[3]),
      SKIP_IF(BPF_JEQ, HANDING_OVER, 0, 1),
      GIVE(SECCOMP_RET_ALLOW),
      GIVE(NOTIFY),
      SKIP_IF(BPF_JEQ, SYS_mmap, 0, 4),
      LOAD_FIELD(args[3]),
      SKIP_IF(BPF_JSET, MAP_ANONYMOUS, 0, 1),
      GIVE(SECCOMP_RET_ALLOW),
      GIVE(NOTIFY),
  };
  struct sock_filter program[sizeof start / sizeof *start + CALLS + 2], *next = mempcpy(program, start, sizeof start);
  for (int i = 0; i < CALLS; i++)
    *next++ = (struct sock_filter)SKIP_IF(BPF_JEQ, passed_on[i], (unsigned char)(CALLS - i), 0);
  *next++ = (struct sock_filter)GIVE(SECCOMP_RET_ALLOW);
  *next++ = (struct sock_filter)GIVE(NOTIFY);
  /* The last flag keeps the kernel from slowing the program down with mitigations that it never asked for. */
  return KERNEL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, WITH_LISTENER | WAIT_KILLABLY | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                (&(struct sock_fprog){(unsigned short)(next - program), program}));
}

bool come_under_listener(void) {
  if (KERNEL(SYS_lseek, LISTENER_PROBE_FD) == listener_mark()) return true;
  /* A filter is for good, so ask first. Where the flags are known, a missing program gives EFAULT. */
  if (KERNEL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, WITH_LISTENER | WAIT_KILLABLY, NULL) != -EFAULT) return false;
  long door = connect_to_run('l');
  if (door < 0) return false;
  char willing = 0;
  while (KERNEL(SYS_read, door, &willing, 1) == -EINTR) continue;
  long notifications = willing ? KERNEL(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) ?: install_filter() : -ENOSYS;
  if (notifications >= 0) {
    /* Until this has arrived, any call that the filter passes on would wait. */
    union {
      struct cmsghdr header;
      char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &(int){(int)notifications}, sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){&willing, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (KERNEL(SYS_sendmsg, door, &message, MSG_NOSIGNAL, HANDING_OVER) != 1) KERNEL(SYS_kill, KERNEL(SYS_getpid), 9);
    KERNEL(SYS_close, notifications);
  }
  KERNEL(SYS_close, door);
  return notifications >= 0;
}
