/* Takes filters from the job's processes, and calls from the filters. */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "listener.h"

/* The versions that glibc 2.28 has. */
__asm__(".symver pthread_create, pthread_create@GLIBC_2.2.5");
__asm__(".symver pthread_detach, pthread_detach@GLIBC_2.2.5");

/* From linux/seccomp.h. */
struct response {
  uint64_t id;
  int64_t value;
  int32_t error;
  uint32_t flags;
};
#define RECEIVE _IOC(_IOC_READ | _IOC_WRITE, '!', 0, offsetof(struct call, notifications))
#define RESPOND _IOWR('!', 1, struct response)
#define SET_FLAGS _IOW('!', 4, uint64_t)
enum { CONTINUE = 1, WAKE_ON_SAME_CPU = 1 };

/* One filter. One of its threads at a time holds `turn` and takes calls. Most are answered at once; before one that may
 * wait, the thread passes the turn on. */
struct door {
  int notifications;
  pthread_mutex_t turn;
  int threads, spare_threads;
};

static int entrance = -1;

bool in_thread(void *(*run)(void *), void *argument) {
  pthread_t thread;
  return !pthread_create(&thread, NULL, run, argument) && !pthread_detach(thread);
}

void answer(const struct call *call, long result) {
  struct response response = {call->id, 0, 0, result == LEAVE_TO_KERNEL ? CONTINUE : 0};
  if (is_error(result))
    response.error = (int32_t)result;
  else if (result != LEAVE_TO_KERNEL)
    response.value = result;
  if (result != ANSWERED) KERNEL(SYS_ioctl, call->notifications, RESPOND, &response);
}

/* False once no process is left under the filter. */
static bool receive_call(struct door *door, struct call *call) {
  for (;;) {
    struct pollfd waiting = {door->notifications, POLLIN, 0};
    if (KERNEL(SYS_poll, &waiting, 1, -1) < 0) continue;
    if (!(waiting.revents & POLLIN)) return false;
    *call = (struct call){.notifications = door->notifications, .door = door};
    if (!KERNEL(SYS_ioctl, door->notifications, RECEIVE, call)) return true;
  }
}

static void *take_calls(void *argument) {
  struct door *door = argument;
  for (bool open = true; open;) {
    pthread_mutex_lock(&door->turn);
    __atomic_sub_fetch(&door->spare_threads, 1, __ATOMIC_ACQ_REL);
    struct call call = {0};
    while (!call.has_left_the_door && (open = receive_call(door, &call))) answer(&call, serve_call(&call));
    if (open)
      __atomic_add_fetch(&door->spare_threads, 1, __ATOMIC_ACQ_REL);
    else
      pthread_mutex_unlock(&door->turn);
  }
  if (__atomic_sub_fetch(&door->threads, 1, __ATOMIC_ACQ_REL)) return NULL;
  KERNEL(SYS_close, door->notifications);
  free(door);
  return NULL;
}

static bool add_thread(struct door *door) {
  __atomic_add_fetch(&door->threads, 1, __ATOMIC_ACQ_REL),
      __atomic_add_fetch(&door->spare_threads, 1, __ATOMIC_ACQ_REL);
  if (in_thread(take_calls, door)) return true;
  __atomic_sub_fetch(&door->threads, 1, __ATOMIC_ACQ_REL),
      __atomic_sub_fetch(&door->spare_threads, 1, __ATOMIC_ACQ_REL);
  return false;
}

void prepare_to_wait(struct call *call) {
  struct door *door = call->door;
  if (call->has_left_the_door || (!LOAD(door->spare_threads) && !add_thread(door))) return;
  call->has_left_the_door = true;
  pthread_mutex_unlock(&door->turn);
}

/* Containers often forbid one or the other. */
static bool can_reach(int connection) {
  struct ucred peer = {0};
  KERNEL(SYS_getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
  struct call trial = {.thread = (uint32_t)peer.pid};
  return borrow(&trial, -1) == -EBADF && copy_in(&trial, &peer, 1, THEIRS(NULL, 1)) == -EFAULT;
}

static void *admit(void *argument) {
  int connection = (int)(long)argument, notifications = -1;
  struct {
    struct request request;
    char token[TOKEN_BYTES];
  } hello;
  KERNEL(SYS_setsockopt, connection, SOL_SOCKET, SO_RCVTIMEO, (&(struct timeval){.tv_sec = 30}),
         sizeof(struct timeval));
  if (!receive(connection, &hello, sizeof hello, &notifications) && is_token(hello.token) && notifications < 0) {
    char willing = can_reach(connection);
    KERNEL(SYS_setsockopt, connection, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0}, sizeof(struct timeval));
    KERNEL(SYS_sendto, connection, &willing, 1, MSG_NOSIGNAL);
    receive(connection, &willing, 1, &notifications);
  } else if (notifications >= 0) {
    KERNEL(SYS_close, notifications), notifications = -1;
  }
  KERNEL(SYS_close, connection);
  struct door *door = notifications < 0 ? NULL : malloc(sizeof *door);
  if (!door) return KERNEL(SYS_close, notifications), NULL;
  KERNEL(SYS_ioctl, notifications, SET_FLAGS, WAKE_ON_SAME_CPU);
  *door = (struct door){notifications, PTHREAD_MUTEX_INITIALIZER, 1, 1};
  return take_calls(door);
}

static void *keep_entrance(__attribute__((unused)) void *unused) {
  for (;;) {
    long connection = KERNEL(SYS_accept4, entrance, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0)
      usleep(10000);
    else if (!in_thread(admit, (void *)connection))
      KERNEL(SYS_close, connection);
  }
  return NULL;
}

/* Without it, those who come are refused, and have the inputs made real. */
void open_door(void) {
  const char *setting = variable_in(environ, "MIG_LISTENER");
  if (!pager_address() || (setting && !strcmp(setting, "off"))) return;
  struct sockaddr_un name;
  name_socket(&name, 'l');
  entrance = (int)KERNEL(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (KERNEL(SYS_bind, entrance, &name, sizeof name) ?: KERNEL(SYS_listen, entrance, 4096))
    KERNEL(SYS_close, entrance), entrance = -1;
}

void start_listening(void) {
  if (entrance < 0) return;
  /* We hold a few descriptors for each process that we serve. */
  struct rlimit files = {0};
  KERNEL(SYS_getrlimit, RLIMIT_NOFILE, &files), files.rlim_cur = files.rlim_max,
                                                KERNEL(SYS_setrlimit, RLIMIT_NOFILE, &files);
  if (!in_thread(keep_entrance, NULL)) KERNEL(SYS_close, entrance);
}
