/* corners NAME: uses data/big through one corner of libc and prints what it saw, which must be as for a local file. */
#define _GNU_SOURCE
#include <aio.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#include "check.h"

#define BIG "data/big"
#define SHOW(value) (errno = 0, shown = (long)(value), printf("%s = %ld, %d\n", #value, shown, shown < 0 ? errno : 0))
#define IN_CHILD(code) \
  do {                 \
    if (!fork()) {     \
      code;            \
      _exit(0);        \
    }                  \
    wait(NULL);        \
  } while (0)

static long shown;
static char buffer[100000];
static struct stat seen;

static unsigned long some(int fd) { return digest(buffer, read(fd, buffer, 50000)) / 2; }
static int lock(int fd, int command, short type, off_t start) {
  return fcntl(fd, command, &(struct flock){type, SEEK_SET, start, 10, 0});
}

static void fortified(void) {
  volatile int flags = O_RDONLY, length = 7000; /* unknown to the compiler, so it calls the checking forms */
  int fd = openat(AT_FDCWD, BIG, flags);
  SHOW(digest(buffer, read(open(BIG, flags), buffer, length)) + digest(buffer, pread(fd, buffer, length, 99)));
}

static void old_stat(void) {
  int (*by_path)(int, const char *, struct stat *) =
      dlsym(RTLD_DEFAULT, "__xstat64") ?: dlvsym(RTLD_DEFAULT, "__xstat64", "GLIBC_2.2.5");
  SHOW(by_path(1, BIG, &seen) + seen.st_size + seen.st_mode);
  struct statx wide;
  SHOW(syscall(SYS_statx, open(BIG, O_RDONLY), "", AT_EMPTY_PATH, STATX_BASIC_STATS, &wide) + wide.stx_size +
       wide.stx_mode + wide.stx_nlink);
  SHOW(fstat(open(BIG, O_PATH), &seen) + seen.st_size + seen.st_mode);
  struct statfs here, there;
  SHOW(fstatfs(open(BIG, O_RDONLY), &here) + statfs(".", &there) + (here.f_type == there.f_type));
}

static void access_modes(void) {
  int reading = open(BIG, O_RDONLY | O_CLOEXEC), writing = open(BIG, O_WRONLY | O_APPEND),
      both = open(BIG, O_RDWR | O_NONBLOCK);
  SHOW(reading * 100 + writing * 10 + both);
  for (int fd = reading; fd <= both; fd++) {
    SHOW(fcntl(fd, F_GETFL) + fcntl(fd, F_GETFD));
    SHOW(read(fd, buffer, 1)), SHOW(write(fd, "x", 1)), SHOW(lseek(fd, 0, SEEK_CUR)), SHOW(ftruncate(fd, 2000000));
    SHOW(mmap(NULL, 10, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED), SHOW(fdopen(dup(fd), "r") != NULL);
  }
  SHOW(pread(both, buffer, 1, -1)), SHOW(pread(both, buffer, 1, 1L << 60)), SHOW(lseek(both, 1L << 30, SEEK_DATA));
}

static void attributes(void) {
  int fd = open(BIG, O_RDONLY);
  SHOW(fchmod(fd, 0700) + futimens(fd, (struct timespec[]){{5, 0}, {77, 0}}) + fsync(fd));
  SHOW(stat(BIG, &seen) + seen.st_mode + seen.st_mtime), SHOW(some(fd));
  SHOW(link(BIG, "second") + fstat(fd, &seen) + seen.st_nlink);
  SHOW(unlink(BIG) + unlink("second") + fstat(fd, &seen) + seen.st_nlink), SHOW(some(fd));
}

static void locks(void) {
  int fd = open(BIG, O_RDWR);
  SHOW(lock(fd, F_SETLK, F_WRLCK, 0)), SHOW(lock(fd, F_SETLK, F_RDLCK, 100)), SHOW(flock(fd, LOCK_EX));
  IN_CHILD(int own = open(BIG, O_RDWR); SHOW(lock(own, F_SETLK, F_RDLCK, 0)); SHOW(lock(own, F_SETLK, F_RDLCK, 100));
           SHOW(lock(own, F_SETLK, F_WRLCK, 100)); SHOW(flock(own, LOCK_SH | LOCK_NB)));
  close(fd);
  fd = open(BIG, O_RDWR);
  IN_CHILD(SHOW(lock(fd, F_SETLK, F_WRLCK, 100)); SHOW(flock(fd, LOCK_EX | LOCK_NB)));
  SHOW(lock(fd, F_OFD_SETLK, F_RDLCK, 0)), SHOW(lock(fd, F_OFD_SETLK, F_WRLCK, 0));
  SHOW(lock(open(BIG, O_RDWR), F_OFD_SETLK, F_RDLCK, 0));
}

static void ignore(int signal) {}
static void lock_timeout(void) {
  SHOW(lock(open(BIG, O_RDWR), F_SETLK, F_WRLCK, 0));
  IN_CHILD(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL); int own = open(BIG, O_RDWR);
           ualarm(300000, 0); SHOW(lock(own, F_SETLKW, F_WRLCK, 0)));
}

static void many_locks(void) {
  CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 200}));
  int held = open(BIG, O_RDONLY), locked = !lock(held, F_SETLK, F_RDLCK, 0);
  for (int i = 0; i < 600; i++) {
    sprintf(buffer, "data/many/%d", i);
    int fd = open(buffer, O_RDONLY);
    locked += !lock(fd, F_SETLK, F_RDLCK, 0) && !close(fd);
  }
  SHOW(locked), SHOW(some(held));
  IN_CHILD(SHOW(lock(open(BIG, O_RDWR), F_SETLK, F_WRLCK, 0)));
}

static void mappings(void) {
  int fd = open(BIG, O_RDONLY);
  char *small = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 409600),
       *large = mremap(small, 4096, 900000, MREMAP_MAYMOVE);
  SHOW(digest(large, 900000) / 2), SHOW(munmap(large, 8192));
  IN_CHILD(SHOW(digest(large + 8192, 100000) / 2));
}

static void copies(void) {
  int fd = open(BIG, O_RDWR), out = open("copy", O_RDWR | O_CREAT, 0600), ends[2];
  SHOW(copy_file_range(fd, NULL, out, NULL, 1 << 30, 0)), SHOW(sendfile(fd, out, &(off_t){5}, 70000));
  SHOW(pipe(ends) + splice(fd, &(off64_t){4096}, ends[1], NULL, 1 << 20, 0)),
      SHOW(splice(ends[0], NULL, fd, &(off64_t){3}, 999, 0));
  SHOW(lseek(fd, -60000, SEEK_END)), SHOW(some(fd)), SHOW(lseek(fd, 0, SEEK_SET)), SHOW(some(fd));
}

static sem_t notified;
static void notify(union sigval unused) { sem_post(&notified); }
static void asynchronous(void) {
  struct aiocb one = {.aio_fildes = open(BIG, O_RDONLY), .aio_buf = buffer, .aio_nbytes = 5000, .aio_offset = 70001},
               two = one;
  one.aio_sigevent = (struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify};
  two.aio_sigevent.sigev_notify = SIGEV_NONE, two.aio_offset = 9;
  SHOW(sem_init(&notified, 0, 0) + aio_read(&one) + sem_wait(&notified)), SHOW(digest(buffer, aio_return(&one)) / 2);
  SHOW(lio_listio(LIO_WAIT, (struct aiocb *[]){&two}, 1, NULL)), SHOW(digest(buffer, aio_return(&two)) / 2);
}

static int add_size(const char *path, const struct stat *file, int kind) {
  return seen.st_size += S_ISREG(file->st_mode) ? file->st_size + 1 : 0, 0;
}
static int is_file(const struct dirent *entry) { return entry->d_type == DT_REG; }
static void walkers(void) {
  SHOW(ftw(".", add_size, 8) + seen.st_size);
  struct dirent **list;
  SHOW(scandir("data/many", &list, is_file, versionsort)), puts(list[77]->d_name);
  long total = 0;
  FTS *tree = fts_open((char *[]){".", NULL}, FTS_PHYSICAL, NULL);
  for (FTSENT *node; (node = fts_read(tree));) total += node->fts_info == FTS_F ? node->fts_statp->st_size + 1 : 0;
  SHOW(total);
}

static void streams(void) {
  FILE *stream = fopen(BIG, "a+");
  SHOW(fputs("tail", stream) + fseek(stream, -9, SEEK_END) + ftell(stream)),
      SHOW(digest(buffer, fread(buffer, 1, 99, stream)) / 2);
  SHOW(fileno(freopen(NULL, "r", stream))), SHOW(fgetc(stream)), SHOW(fputc('x', stream));
  SHOW(ftell(fopen(BIG, "a"))), SHOW(fopen(BIG, "wx") == NULL), SHOW(fgetc(fopen(BIG, "rm")));
  SHOW(fgetwc(fopen("data/text", "r,ccs=UTF-8"))), SHOW(fclose(fopen(BIG, "w")) + stat(BIG, &seen) + seen.st_size);
}

static void lost_socket(void) {
  int fd = open(BIG, O_RDONLY);
  SHOW(some(fd));
  for (int other = fd + 1; other < 900; other++) dup2(1, other);
  SHOW(lseek(fd, 1500000, SEEK_SET)), SHOW(some(fd));
  if (!vfork()) close(fd), _exit(open(BIG, O_RDONLY) != fd);
  int status;
  SHOW(wait(&status) > 0 && !status), SHOW(lseek(fd, 700000, SEEK_SET)), SHOW(some(fd));
}

static int interrupted_fd;
static volatile long interruptions, wrong;
static void interrupt(int signal) {
  char byte;
  wrong += pread(interrupted_fd, &byte, 1, ++interruptions * 40961 % 2000000) != 1;
}
static void signals(void) {
  interrupted_fd = open(BIG, O_RDONLY);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt, .sa_flags = getenv("RESTART") ? SA_RESTART : 0},
            NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 100}}, NULL);
  unsigned long sum = 0;
  for (int i = 0; i < 70; i++) sum += some(interrupted_fd);
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  SHOW(sum / 2), SHOW(wrong);
}

static void children(void) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
#if __GLIBC_PREREQ(2, 29)
  posix_spawn_file_actions_addchdir_np(&actions, "data");
#else
  CHECK(!symlink("data/text", "text"));
#endif
  posix_spawn_file_actions_addopen(&actions, 0, "text", O_RDONLY, 0);
  SHOW(posix_spawnp(NULL, "cat", &actions, NULL, (char *[]){"cat", "-", "text", NULL}, (char *[]){NULL}) +
       (wait(NULL) < 0));
  SHOW(posix_spawnp(NULL, "no-such-program", NULL, NULL, (char *[]){"x", NULL}, NULL));
  IN_CHILD(execle("/bin/cat", "cat", "data/text", NULL, (char *[]){"LD_PRELOAD=libresolv.so.2", NULL}));
  IN_CHILD(fexecve(open("data/script", O_RDONLY), (char *[]){"script", NULL}, environ));
  clearenv();
  SHOW(system("/bin/cat data/text")), SHOW(fgetc(popen("/bin/cat data/text", "r")));
}

#define CORNER(name) {#name, name}
static const struct {
  const char *name;
  void (*run)(void);
} corners[] = {
    CORNER(fortified),    CORNER(old_stat),   CORNER(access_modes), CORNER(attributes), CORNER(locks),
    CORNER(lock_timeout), CORNER(many_locks), CORNER(mappings),     CORNER(copies),     CORNER(asynchronous),
    CORNER(walkers),      CORNER(streams),    CORNER(lost_socket),  CORNER(signals),    CORNER(children),
};

int main(int count, char **arguments) {
  setvbuf(stdout, NULL, _IONBF, 0);
  for (size_t i = 0; i < sizeof corners / sizeof *corners; i++)
    if (!strcmp(corners[i].name, arguments[1])) return corners[i].run(), 0;
  return 2;
}
