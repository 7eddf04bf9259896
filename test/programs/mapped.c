/* mapped NAME: uses a large mapping of data/large in one way and prints what it saw, which must be as for a local file.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define SHOW(value) printf("%s = %lu\n", #value, (unsigned long)(value))
enum { MB = 1 << 20, PAGE = 4096 };

static int fd;
static long size;
static char *map, buffer[MB];

static char *map_all(int protection, int flags) {
  map = mmap(NULL, size, protection, flags, fd, 0);
  CHECK(map != MAP_FAILED);
  return map;
}

static void passes(void) {
  SHOW(digest(map_all(PROT_READ, MAP_SHARED), size / 2));
  unsigned long sum = 0;
  for (long at = size - 1; at >= 0; at -= 1001) sum = sum * 31 + map[at];
  SHOW(sum);
}

static void kernel(void) {
  int out = open("out", O_RDWR | O_CREAT, 0600), ends[2];
  map_all(PROT_READ | PROT_WRITE, MAP_PRIVATE);
  SHOW(map[MB]), SHOW(write(out, map + MB, MB)),
      SHOW(writev(out, (struct iovec[]){{map + 5 * MB, 9}, {map + 7 * MB, MB}}, 2));
  FILE *stream = fdopen(dup(out), "a");
  SHOW(fwrite(map + 9 * MB, 1, MB, stream) + fclose(stream));
  SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) + send(ends[0], map + 11 * MB, 50000, 0));
  SHOW(recv(ends[1], map + 13 * MB + 5, 50000, 0)), SHOW(pread(fd, map + 15 * MB, 99999, 3)),
      SHOW(pwrite(fd, map + 17 * MB, 70000, 0));
  SHOW(digest(map + 13 * MB, 3 * MB)), SHOW(digest(buffer, pread(out, buffer, MB, 2 * MB))),
      SHOW(digest(buffer, pread(fd, buffer, MB, 0)));
}

static void *add_ones(void *lane) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  for (long at = (long)lane; at < size; at += 3 * PAGE) map[at]++;
  return NULL;
}
static void in_threads(int flags) {
  map_all(PROT_READ | PROT_WRITE, flags);
  pthread_t workers[8];
  for (long i = 0; i < 8; i++) CHECK(!pthread_create(workers + i, NULL, add_ones, (void *)i));
  for (long i = 0; i < 8; i++) pthread_join(workers[i], NULL);
  SHOW(digest(map, size)), SHOW(digest(buffer, pread(fd, buffer, MB, 6 * MB)));
}
static void private_writes(void) { in_threads(MAP_PRIVATE); }
static void shared_writes(void) { in_threads(MAP_SHARED); }

static void forks(void) {
  map_all(PROT_READ | PROT_WRITE, MAP_SHARED), close(fd);
  if (!fork()) SHOW(map[9 * MB]++), _exit(0);
  wait(NULL);
  SHOW(map[9 * MB]), SHOW(digest(map + 14 * MB, MB));
}

static void reshaping(void) {
  map_all(PROT_NONE, MAP_PRIVATE);
  CHECK(!mprotect(map, 12 * MB, PROT_READ) && !munmap(map + 2 * MB, PAGE) &&
        !mprotect(map + 3 * MB, PAGE, PROT_READ | PROT_WRITE));
  CHECK(mmap(map + 2 * MB, PAGE, PROT_READ, MAP_ANONYMOUS | MAP_PRIVATE | MAP_FIXED, -1, 0) != MAP_FAILED);
  map[3 * MB] = 7;
  SHOW(digest(map, 5 * MB));
  char *half = mmap(NULL, 8 * MB, PROT_READ, MAP_SHARED, fd, 4 * MB);
  SHOW(half[3 * MB]);
  char *whole = mremap(half, 8 * MB, 14 * MB, MREMAP_MAYMOVE);
  CHECK(whole != MAP_FAILED);
  SHOW(digest(whole, 14 * MB));
}

static volatile int others_done;
static void *map_again_and_again(void *unused) {
  for (long turn = 0; !others_done; turn++) {
    char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, turn % 50 * PAGE);
    CHECK(page != MAP_FAILED && !munmap(page, PAGE));
  }
  return NULL;
}
/* One thread maps a descriptor while another seeks, copies and inherits it. */
static void contention(void) {
  pthread_t mapper;
  CHECK(!pthread_create(&mapper, NULL, map_again_and_again, NULL));
  unsigned long sum = 0;
  for (long turn = 0; turn < 1500; turn++) {
    int copy = turn % 3 ? fd : dup(fd), status = 0;
    CHECK(lseek(copy, turn * 9973, SEEK_SET) >= 0);
    sum += digest(buffer, read(copy, buffer, 8));
    if (copy != fd) close(copy);
    if (turn % 20) continue;
    if (!fork()) _exit(pread(fd, buffer, 1, 15 * MB + turn) == 1 ? (unsigned char)*buffer : 0);
    sum += (wait(&status), status);
  }
  others_done = 1, pthread_join(mapper, NULL);
  SHOW(sum);
}

static sigjmp_buf escape;
static void on_fault(int signal) { siglongjmp(escape, signal); }
static void own_handlers(void) {
  signal(SIGBUS, on_fault), signal(SIGSEGV, on_fault);
  map_all(PROT_READ, MAP_SHARED);
  struct sigaction action;
  CHECK(!sigaction(SIGBUS, NULL, &action) && action.sa_handler == on_fault && !sigaction(SIGBUS, &action, NULL) &&
        !ftruncate(fd, 10 * MB));
  volatile char *bytes = map;
  int caught = sigsetjmp(escape, 1);
  SHOW(caught), SHOW(bytes[caught * MB / 2]);
  if (!caught) SHOW(bytes[15 * MB]);
  if (caught == SIGBUS) bytes[0] = 1;
  signal(SIGBUS, SIG_DFL);
  if (!fork()) _exit(bytes[16 * MB]);
  SHOW((wait(&caught), WTERMSIG(caught)));
}

/* For a caller that kills the pager while we wait. */
static void orphaned(void) {
  map_all(PROT_READ, MAP_SHARED);
  puts("mapped");
  CHECK(read(0, buffer, 1) >= 0);
  int status;
  if (!fork()) _exit(((volatile char *)map)[9 * MB]);
  SHOW((wait(&status), WTERMSIG(status)));
}

/* More separate pieces than a process may have mappings. */
static void scattered(void) {
  map_all(PROT_READ, MAP_SHARED);
  unsigned long sum = 0;
  for (long i = 0; i < 40000; i++) sum += map[random() % (size / PAGE) * PAGE];
  SHOW(sum);
}

#define WAY(name) {#name, name}
static const struct {
  const char *name;
  void (*run)(void);
} ways[] = {
    WAY(passes),    WAY(kernel),       WAY(private_writes), WAY(shared_writes), WAY(forks),
    WAY(reshaping), WAY(own_handlers), WAY(contention),     WAY(orphaned),      WAY(scattered),
};

int main(int count, char **arguments) {
  setvbuf(stdout, NULL, _IONBF, 0);
  struct stat seen;
  CHECK((fd = open("data/large", O_RDWR)) >= 0 && !fstat(fd, &seen));
  size = seen.st_size;
  for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
    if (!strcmp(ways[i].name, arguments[1])) return ways[i].run(), 0;
  return 2;
}
