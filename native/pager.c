/* The way to the pager: its socket and its shared memory. Neither is touched until an input is. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "shim.h"

enum { PRIVATE_DESCRIPTORS_FROM = 700 };

const struct header *shared;
struct notes *notes;

/* Idle connections, each as inode << 32 | descriptor: the program may close one and reuse its number. A call takes a
 * connection for itself, so threads and signal handlers need no lock. */
static uint64_t idle[16];
/* A vfork child shares `idle` but not the descriptors, so only this process may use it. */
static long idle_owner;

const char *pager_address(void) {
  static char address[ALARM_PATH_AT + STATE_FOLDER_BYTES];
  static bool known;
  if (LOAD(known)) return address;
  const char *value = variable_in(environ, "MIG_PAGER");
  if (!value || strlen(value) < ALARM_PATH_AT || strlen(value) >= sizeof address) return NULL;
  strcpy(address, value);
  STORE(known, true);
  return address;
}

static uint64_t describe(int fd) {
  struct stat seen = {0};
  if (KERNEL(SYS_fstat, fd, &seen) || !S_ISSOCK(seen.st_mode)) return 0;
  return seen.st_ino << 32 | (unsigned)fd;
}

static int take_idle(void) {
  for (size_t i = 0; i < sizeof idle / sizeof *idle; i++) {
    uint64_t entry = LOAD(idle[i]) ? __atomic_exchange_n(idle + i, 0, __ATOMIC_ACQ_REL) : 0;
    if (entry && describe((int)entry) == entry) return (int)entry;
  }
  return -1;
}

static bool keep_idle(int fd) {
  uint64_t entry = describe(fd);
  for (size_t i = 0; i < sizeof idle / sizeof *idle; i++)
    if (__sync_bool_compare_and_swap(idle + i, 0, entry)) return true;
  return false;
}

static void adopt_process(void) {
  for (int fd; (fd = take_idle()) >= 0;) KERNEL(SYS_close, fd);
  idle_owner = KERNEL(SYS_getpid);
}

__attribute__((constructor)) static void start(void) {
  if (!pager_address()) return; /* also remembers it, before the program can change its environment */
  adopt_process();
  pthread_atfork(NULL, NULL, adopt_process);
}

/* Programs expect to be given the lowest free descriptor, so ours sit high. */
int move_out_of_the_way(int fd) {
  struct rlimit limit = {0};
  KERNEL(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  long moved = KERNEL(SYS_fcntl, fd, F_DUPFD_CLOEXEC, MIN(limit.rlim_cur * 3 / 4, PRIVATE_DESCRIPTORS_FROM));
  if (moved < 0) return fd;
  KERNEL(SYS_close, fd);
  return (int)moved;
}

static long send_request(int fd, const struct request *request, const void *payload) {
  struct iovec parts[] = {{(void *)request, sizeof *request}, {(void *)payload, request->payload_bytes}};
  while (parts[0].iov_len + parts[1].iov_len) {
    long sent = KERNEL(SYS_sendmsg, fd, (&(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}), MSG_NOSIGNAL);
    if (sent < 0 && sent != -EINTR) return sent;
    for (struct iovec *part = parts; sent > 0; part++) {
      size_t taken = MIN((size_t)sent, part->iov_len);
      *part = (struct iovec){(char *)part->iov_base + taken, part->iov_len - taken};
      sent -= (long)taken;
    }
  }
  return 0;
}

long receive(int fd, void *into, size_t length, int *descriptor) {
  union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
  } control = {0};
  for (size_t done = 0; done < length;) {
    struct iovec part = {(char *)into + done, length - done};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    long got = KERNEL(SYS_recvmsg, fd, &message, MSG_CMSG_CLOEXEC);
    if (got == -EINTR) continue;
    if (got <= 0) return got ? got : -EPIPE;
    if (message.msg_controllen) memcpy(descriptor, CMSG_DATA(&control.header), sizeof *descriptor);
    done += (size_t)got;
  }
  return 0;
}

/* An abstract name, padded to full length because versions of Node disagree on how to end a shorter one. */
void name_socket(struct sockaddr_un *name, char which) {
  *name = (struct sockaddr_un){.sun_family = AF_UNIX};
  memset(name->sun_path + 1, which, sizeof name->sun_path - 1);
  memcpy(name->sun_path + 1, pager_address(), NAME_BYTES);
}

bool is_token(const char token[static TOKEN_BYTES]) {
  char difference = 0;
  for (int i = 0; i < TOKEN_BYTES; i++) difference |= token[i] ^ pager_address()[NAME_BYTES + i];
  return !difference;
}

long connect_to_run(char which) {
  const char *address = pager_address();
  if (!address) return -ENOENT;
  long result = KERNEL(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (result < 0) return result;
  int fd = move_out_of_the_way((int)result);

  struct sockaddr_un name;
  name_socket(&name, which);
  do result = KERNEL(SYS_connect, fd, &name, sizeof name);
  while (result == -EINTR);
  struct request hello = {.operation = OP_HELLO, .argument = LAYOUT_VERSION, .payload_bytes = TOKEN_BYTES};
  if (!result) result = send_request(fd, &hello, address + NAME_BYTES);
  if (!result) return fd;
  KERNEL(SYS_close, fd);
  return result;
}

static long exchange(int fd, struct question *question) {
  long result = send_request(fd, &question->request, question->payload);
  if (result || question->request.operation == OP_WAKE) return result;
  result = receive(fd, &question->reply, sizeof question->reply, &question->descriptor);
  if (result) return result;
  if (question->reply.payload_bytes > question->answer_room) return -EPROTO;
  return receive(fd, question->answer, question->reply.payload_bytes, &question->descriptor);
}

/* The run must fail even if the program ignores the error. */
void note_lost_call(void) {
  if (LOAD(notes))
    __atomic_add_fetch(&notes->lost_calls, 1, __ATOMIC_RELAXED);
  else
    KERNEL(SYS_utimes, pager_address() + ALARM_PATH_AT, (long[4]){0}); /* the one way that needs no socket */
}

long ask(struct question *question) {
  bool own_process = KERNEL(SYS_getpid) == idle_owner;
  long fd = own_process ? take_idle() : -1;
  if (fd < 0) fd = connect_to_run('.');
  question->descriptor = -1;
  long result = fd < 0 ? fd : exchange((int)fd, question);
  if (fd >= 0 && (result || !own_process || !keep_idle((int)fd))) KERNEL(SYS_close, fd);

  /* These two are the program's own doing, and a local file would give them too. */
  if (result == -EFAULT || (result == -EMFILE && question->wants_descriptor)) return result;
  if (result) {
    if (question->request.operation != OP_WAKE) note_lost_call();
    return -EIO;
  }
  if (question->reply.error) return -(long)question->reply.error;
  return question->wants_descriptor && question->descriptor < 0 ? -EMFILE : 0;
}

long ask_for_descriptor(struct request request) {
  struct question question = {.request = request, .wants_descriptor = true};
  return ask(&question) ?: question.descriptor;
}

long tell(struct request request, const char *text) {
  request.payload_bytes = text ? (uint32_t)strlen(text) : 0;
  return ask(&(struct question){.request = request, .payload = text});
}

static long map_region(void **place, uint32_t region, int protection) {
  if (LOAD(*place)) return 0;
  struct question question = {.request = {.operation = OP_REGION, .argument = region}, .wants_descriptor = true};
  long result = ask(&question);
  if (result) return result;
  result = KERNEL(SYS_mmap, 0, question.reply.value, protection, MAP_SHARED, question.descriptor, 0);
  KERNEL(SYS_close, question.descriptor);
  if (is_error(result)) return result;
  KERNEL(SYS_madvise, result, question.reply.value, MADV_DONTDUMP);
  if (!__sync_bool_compare_and_swap(place, NULL, (void *)result)) KERNEL(SYS_munmap, result, question.reply.value);
  return 0;
}

long attach(void) {
  if (LOAD(shared)) return 0;
  long result = map_region((void **)&notes, 1, PROT_READ | PROT_WRITE) ?: map_region((void **)&shared, 0, PROT_READ);
  if (result == -ENOMEM || result == -EMFILE) note_lost_call();
  return result;
}
