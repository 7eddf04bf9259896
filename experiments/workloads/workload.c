/*
 * The program under test: ordinary POSIX calls on a path, with no idea where the bytes come from. It prints one line of
 * JSON with a checksum of all that it read, and the time by its own clock from just before open().
 */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, CHUNK = 64 << 10, LARGEST_READ = 64 << 20 };

static uint64_t buffer[LARGEST_READ / 8 + 1];
static uint64_t sum, sum_of_sums, bytes_read;
static double longest_wait, library_ratio;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

/* Fletcher's checksum on 64-bit words: it notices order, and costs little beside a read. */
static void digest(size_t length) {
  uint64_t first = sum, second = sum_of_sums;
  memset((char *)buffer + length, 0, -length % 8);
  for (size_t word = 0; word < (length + 7) / 8; word++) second += first += buffer[word];
  sum = first;
  sum_of_sums = second;
  bytes_read += length;
}

/* SplitMix64's finaliser. */
static uint64_t mix(uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

static int open_file(const char *path) {
  int fd = open(path, O_RDONLY);
  if (fd < 0) err(1, "%s", path);
  return fd;
}

static off_t size_of(int fd) {
  off_t size = lseek(fd, 0, SEEK_END);
  if (size < 0) err(1, "lseek");
  return size;
}

/* Reads into the buffer and the checksum, at `offset` or with -1 in sequence. Less than `length` means the end. */
static size_t take(int fd, size_t length, off_t offset) {
  if (length == 0 || length > LARGEST_READ) errx(2, "a read must be of 1 to %d bytes", LARGEST_READ);
  size_t done = 0;
  for (ssize_t got = 1; got > 0 && done < length; done += got) {
    char *into = (char *)buffer + done;
    got = offset < 0 ? read(fd, into, length - done) : pread(fd, into, length - done, offset + done);
    if (got < 0) err(1, "read");
  }
  digest(done);
  return done;
}

static void fibonacci(uint64_t steps) {
  uint64_t previous = sum, current = sum_of_sums;
  while (steps--) {
    uint64_t next = previous + current;
    previous = current;
    current = next;
  }
  sum ^= current;
}

static void head(const char *path, const uint64_t *number) { take(open_file(path), number[0], -1); }

static void scan(const char *path, const uint64_t *number) {
  uint64_t length = number[0], steps = number[1], passes = number[2];
  while (passes--) {
    int fd = open_file(path);
    while (take(fd, length, -1) == length)
      if (steps) fibonacci(steps);
    close(fd);
  }
}

static ssize_t read_past_libraries(int fd, void *into, size_t length) {
  long result = SYS_read;
  __asm__ volatile("syscall" : "+a"(result) : "D"(fd), "S"(into), "d"(length) : "rcx", "r11", "memory");
  return result;
}

static int by_value(const void *a, const void *b) { return (*(float *)a > *(float *)b) - (*(float *)a < *(float *)b); }

/* A scan of a local file that takes turns between read() and the bare system call. The turns are far shorter than any
 * drift in the machine's speed, so their median ratio shows a few nanoseconds a call. */
static void turns(const char *path, const uint64_t *number) {
  enum { READS_A_TURN = 64, MOST_PAIRS = 1 << 16 };
  static float ratios[MOST_PAIRS];
  int fd = open_file(path), pairs = 0;
  double seconds[2];
  ssize_t got = 1;
  /* In the Thue-Morse order, so that neither kind meets a regular boundary in the file more often. */
  for (unsigned turn = 0; got; turn++) {
    int is_bare = __builtin_parity(turn);
    double began = now();
    for (int count = 0; count < READS_A_TURN && got; count++) {
      got = (is_bare ? read_past_libraries : read)(fd, buffer, number[0] < LARGEST_READ ? number[0] : LARGEST_READ);
      if (got < 0) errx(1, "%s cannot be read", path);
      digest(got);
    }
    seconds[is_bare] = now() - began;
    if (turn % 2 && pairs < MOST_PAIRS) ratios[pairs++] = seconds[0] / seconds[1];
  }
  qsort(ratios, pairs, sizeof *ratios, by_value);
  library_ratio = ratios[pairs / 2];
}

static void mapped(const char *path, const uint64_t *number) {
  int fd = open_file(path);
  size_t size = size_of(fd);
  const char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
  if (bytes == MAP_FAILED) err(1, "mmap");
  for (size_t offset = 0; offset < size; offset += CHUNK) {
    size_t length = size - offset < CHUNK ? size - offset : CHUNK;
    memcpy(buffer, bytes + offset, length);
    digest(length);
  }
}

/* Each offset depends on all the bytes before it, so that nothing can foresee it. */
static void chase(const char *path, const uint64_t *number) {
  uint64_t length = number[0], count = number[1], seed = number[2];
  int fd = open_file(path);
  uint64_t places = (size_of(fd) + length - 1) / length;
  while (places && count--) take(fd, length, mix(sum_of_sums + seed++) % places * length);
}

static void stride(const char *path, const uint64_t *number) {
  int fd = open_file(path);
  for (off_t offset = 0, size = size_of(fd); offset < size; offset += number[1]) take(fd, number[0], offset);
}

static void backward(const char *path, const uint64_t *number) {
  int fd = open_file(path);
  for (off_t offset = size_of(fd) - number[0]; offset >= 0; offset -= number[0]) take(fd, number[0], offset);
}

static void streams(const char *path, const uint64_t *number) {
  uint64_t length = number[0], count = number[1];
  int fd = open_file(path);
  uint64_t share = size_of(fd) / count;
  for (uint64_t offset = 0; offset + length <= share; offset += length)
    for (uint64_t stream = 0; stream < count; stream++) take(fd, length, stream * share + offset);
}

/* Scans the first quarter, and now and then times one read from the last half, while read-ahead fills the link. */
static void detour(const char *path, const uint64_t *number) {
  int fd = open_file(path);
  uint64_t quarter = size_of(fd) / 4, leg = quarter / number[0], offset = 0;
  for (uint64_t stop = 1; stop <= number[0]; stop++) {
    for (; offset < stop * leg; offset += CHUNK) take(fd, CHUNK, offset);
    double asked = now();
    take(fd, PAGE, 2 * quarter + mix(sum_of_sums) % (2 * quarter) / PAGE * PAGE);
    if (now() - asked > longest_wait) longest_wait = now() - asked;
  }
}

/* btree.ts describes the pages. The answer is the checksum of the record alone. */
static void lookup(const char *path, const uint64_t *number) {
  int fd = open_file(path);
  for (uint64_t page = 0, key = number[0];;) {
    if (take(fd, PAGE, page * PAGE) != PAGE) errx(1, "page %" PRIu64 " is cut short", page);
    uint64_t level = buffer[0] & 0xffffffff, count = buffer[0] >> 32, words = level ? 2 : 16, *entries = buffer + 2;
    if (count == 0 || count * words > PAGE / 8 - 2) errx(1, "page %" PRIu64 " is damaged", page);
    uint64_t low = 0;
    for (uint64_t high = count; high - low > 1;) {
      uint64_t middle = (low + high) / 2;
      *(entries[middle * words] <= key ? &low : &high) = middle;
    }
    const uint64_t *entry = entries + low * words;
    page = entry[1];
    if (level) continue;
    if (entry[0] != key) errx(1, "the key %" PRIu64 " is not in the tree", key);
    sum = sum_of_sums = 0;
    for (uint64_t word = 0; word < words; word++) sum_of_sums += sum += entry[word];
    return;
  }
}

/* In the order of the listing, which differs between file systems; so the files' checksums are added up. */
static void folder(const char *path, const uint64_t *number) {
  DIR *listing = opendir(path);
  if (!listing || chdir(path) < 0) err(1, "%s", path);
  uint64_t total = 0;
  for (struct dirent *entry; (entry = readdir(listing));) {
    if (entry->d_name[0] == '.') continue;
    int fd = open_file(entry->d_name);
    sum = sum_of_sums = 0;
    while (take(fd, number[0], -1) == number[0]) continue;
    total += mix(sum_of_sums);
    close(fd);
  }
  sum = sum_of_sums = total;
}

/* Writes at a steady rate. The answer is what a scan of the result gives. */
static void produce(const char *path, const uint64_t *number) {
  int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  double start = now();
  for (uint64_t done = 0, size = number[0]; done < size; done += CHUNK) {
    size_t length = size - done < CHUNK ? size - done : CHUNK;
    for (size_t word = 0; word < CHUNK / 8; word++) buffer[word] = mix(done + word);
    digest(length);
    if (write(fd, buffer, length) != (ssize_t)length) err(1, "%s", path);
    double early = start + (double)done / number[1] - now();
    if (early > 0.001) usleep((useconds_t)(early * 1e6));
  }
  if (close(fd) < 0) err(1, "%s", path);
}

/* Runs another program, whose output is the answer. */
static void command(char **words) {
  int ends[2], status;
  if (pipe2(ends, O_CLOEXEC) < 0) err(1, "pipe");
  pid_t child = fork();
  if (child < 0) err(1, "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(ends[1], STDOUT_FILENO);
    execvp(words[0], words);
    err(127, "%s", words[0]);
  }
  close(ends[1]);
  while (take(ends[0], CHUNK, -1) == CHUNK) continue;
  close(ends[0]);
  if (waitpid(child, &status, 0) < 0 || status != 0) errx(1, "%s failed", words[0]);
}

static void repeat(const char *program, const uint64_t *number) {
  for (uint64_t count = 0; count < number[0]; count++) command((char *[]){(char *)program, NULL});
}

static const struct pattern {
  const char *name, *usage;
  int numbers;
  void (*run)(const char *path, const uint64_t *number);
} patterns[] = {
    {"head", "FILE BYTES", 1, head},
    {"scan", "FILE READ_BYTES STEPS_A_READ PASSES", 3, scan},
    {"turns", "FILE READ_BYTES", 1, turns},
    {"mapped", "FILE", 0, mapped},
    {"chase", "FILE READ_BYTES COUNT SEED", 3, chase},
    {"stride", "FILE READ_BYTES STEP", 2, stride},
    {"backward", "FILE READ_BYTES", 1, backward},
    {"streams", "FILE READ_BYTES COUNT", 2, streams},
    {"detour", "FILE COUNT", 1, detour},
    {"lookup", "FILE KEY", 1, lookup},
    {"folder", "FOLDER READ_BYTES", 1, folder},
    {"produce", "FILE BYTES BYTES_A_SECOND", 2, produce},
    {"repeat", "PROGRAM COUNT", 1, repeat},
    {NULL, NULL, 0, NULL},
};

static void run_pattern(int argc, char **argv) {
  for (const struct pattern *pattern = patterns; pattern->name; pattern++) {
    if (argc != 3 + pattern->numbers || strcmp(argv[1], pattern->name) != 0) continue;
    uint64_t numbers[3];
    for (int index = 0; index < pattern->numbers; index++) numbers[index] = strtoull(argv[3 + index], NULL, 10);
    pattern->run(argv[2], numbers);
    return;
  }
  for (const struct pattern *pattern = patterns; pattern->name; pattern++)
    warnx("%s %s", pattern->name, pattern->usage);
  errx(2, "command PROGRAM [ARGUMENT...]");
}

int main(int argc, char **argv) {
  double started = now();
  if (argc > 2 && strcmp(argv[1], "command") == 0) {
    command(argv + 2);
  } else {
    run_pattern(argc, argv);
  }
  printf("{\"answer\":\"%016" PRIx64 "%016" PRIx64 "\",\"bytesRead\":%" PRIu64
         ",\"startedAt\":%.6f,\"seconds\":%.7f,\"longestWait\":%.6f,\"libraryRatio\":%.4f}\n",
         sum, sum_of_sums, bytes_read, started, now() - started, longest_wait, library_ratio);
}
