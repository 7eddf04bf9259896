/* model SEED OPERATIONS INPUT PLAIN [INPUT PLAIN]...: does the same random things to each pair of files, in the manner
 * of fsx, and fails at the first difference. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { LONGEST = 70000 };
enum kind {
  READ,
  PREAD,
  READV,
  SEEK,
  SEEK_BACK,
  STAT,
  MAP_READ,
  STREAM_READ,
  WRITE,
  PWRITE,
  WRITEV,
  APPEND,
  STREAM_WRITE,
  SYNC,
  REOPEN,
  GROW,
  PUNCH,
  COPY,
  TRUNCATE,
  MAP_PRIVATELY,
  MAP_WRITE,
  KINDS
};

struct file {
  const char *path;
  int fd;
  char *standing; /* a mapping of the first page that outlives other operations */
};
struct operation {
  enum kind kind;
  long offset, length, size;
  int forked;
};

static char data[LONGEST], got[LONGEST];

static unsigned long through_mapping(struct file *file, struct operation op) {
  long length = op.size - op.offset < op.length ? op.size - op.offset : op.length, lead = op.offset % 4096;
  if (length <= 0) return 0;
  if (op.length % 2) lead = op.offset; /* a large mapping, of which little is touched */
  int protection = op.kind == MAP_READ ? PROT_READ : PROT_READ | PROT_WRITE;
  int fd = op.kind == MAP_READ ? open(file->path, O_RDONLY) : dup(file->fd);
  char *mapping =
      mmap(NULL, lead + length, protection, op.kind == MAP_PRIVATELY ? MAP_PRIVATE : MAP_SHARED, fd, op.offset - lead);
  CHECK(mapping != MAP_FAILED && !close(fd));
  unsigned long before = digest(mapping + lead, length);
  if (op.kind != MAP_READ) memcpy(mapping + lead, data, length);
  CHECK(!munmap(mapping, lead + length));
  return before;
}

static unsigned long through_stream(struct file *file, struct operation op) {
  FILE *stream = fopen(file->path, "r+");
  CHECK(stream && !fseek(stream, op.offset, SEEK_SET));
  unsigned long result =
      op.kind == STREAM_READ ? digest(got, fread(got, 1, op.length, stream)) : fwrite(data, 1, op.length, stream);
  result += ftell(stream);
  CHECK(!ferror(stream) && !fclose(stream));
  return result;
}

static unsigned long perform(struct file *file, struct operation op) {
  int fd = file->fd;
  long half = op.length / 2;
  struct stat seen;
  switch (op.kind) {
    case READ: return digest(got, read(fd, got, op.length));
    case PREAD: return digest(got, pread(fd, got, op.length, op.offset));
    case READV: return digest(got, readv(fd, (struct iovec[]){{got, half}, {got + half, op.length - half}}, 2));
    case SEEK: return lseek(fd, op.offset, SEEK_SET);
    case SEEK_BACK: return lseek(fd, -op.length, op.offset % 2 ? SEEK_END : SEEK_CUR);
    case STAT: CHECK(!(op.offset % 2 ? fstat(fd, &seen) : stat(file->path, &seen))); return seen.st_size;
    case WRITE: return write(fd, data, op.length);
    case PWRITE: return pwrite(fd, data, op.length, op.offset);
    case WRITEV: return writev(fd, (struct iovec[]){{data + half, op.length - half}, {data, half}}, 2);
    case SYNC: return fsync(fd);
    case GROW: return posix_fallocate(fd, op.offset, op.length);
    case PUNCH: return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, op.offset, op.length);
    case TRUNCATE: return op.length % 2 ? ftruncate(fd, op.offset) : truncate(file->path, op.offset);
    case COPY: return copy_file_range(fd, &(off64_t){op.offset}, fd, &(off64_t){op.offset + op.length}, op.length, 0);
    case APPEND: {
      int appending = open(file->path, O_WRONLY | O_APPEND);
      long result = write(appending, data, op.length % 5000);
      return result + lseek(appending, 0, SEEK_CUR) + close(appending);
    }
    case REOPEN: return close(fd) + (open(file->path, O_RDWR) == fd);
    case STREAM_READ:
    case STREAM_WRITE: return through_stream(file, op);
    default: return through_mapping(file, op);
  }
}

static unsigned long observe(struct file *file, struct operation op) {
  static unsigned long *result;
  if (!result) result = mmap(NULL, sizeof *result, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pid_t child = op.forked ? fork() : 0;
  int status = 0;
  if (!child) *result = perform(file, op);
  if (op.forked && !child) _exit(0);
  CHECK(!child || (waitpid(child, &status, 0) == child && !status));
  struct stat seen;
  CHECK(!fstat(file->fd, &seen));
  return *result + lseek(file->fd, 0, SEEK_CUR) * 31 + seen.st_size * 977 +
         (seen.st_size >= 4096 ? digest(file->standing, 4096) : 0);
}

static struct operation choose(long size, int calm) {
  struct operation op = {random() % KINDS, random() % (size + LONGEST), 1 + random() % (random() % 2 ? LONGEST : 200),
                         size, 0};
  /* These take bytes out of the server's hands for good, so some files see few of them. */
  if ((op.kind == TRUNCATE || op.kind == MAP_WRITE) && random() % calm) op.kind = PREAD;
  if (random() % 4 == 0) op.offset -= op.offset % 4096, op.length = 4096 << random() % 4;
  op.forked = op.kind != REOPEN && random() % 40 == 0;
  for (long i = 0, fill = random(); i < op.length; i++) data[i] = (char)(fill + i + i / 251);
  return op;
}

int main(int count, char **arguments) {
  srandom(atoi(arguments[1]));
  long done = 0;
  for (int pair = 3; pair < count; pair += 2) {
    struct file files[2];
    for (int i = 0; i < 2; i++) {
      int reading = open(arguments[pair + i], O_RDONLY);
      files[i] = (struct file){arguments[pair + i], open(arguments[pair + i], O_RDWR),
                               mmap(NULL, 4096, PROT_READ, MAP_SHARED, reading, 0)};
      CHECK(files[i].fd >= 0 && files[i].standing != MAP_FAILED && dup2(files[i].fd, reading) == reading &&
            !close(files[i].fd));
      files[i].fd = reading;
    }
    int calm = 1 << random() % 8;
    for (int step = 0; step < atoi(arguments[2]); step++, done++) {
      struct stat plain;
      CHECK(!fstat(files[1].fd, &plain));
      struct operation op = choose(plain.st_size, calm);
      if (observe(files, op) == observe(files + 1, op)) continue;
      fprintf(stderr, "%s, step %d: kind %d at %ld for %ld of %ld\n", files->path, step, op.kind, op.offset, op.length,
              op.size);
      return 1;
    }
    for (int i = 0; i < 2; i++) CHECK(!close(files[i].fd) && !munmap(files[i].standing, 4096));
  }
  printf("%ld operations agree\n", done);
}
