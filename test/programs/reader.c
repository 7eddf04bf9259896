/* reader INPUT PLAIN THREADS [START LENGTH STEP COUNT]...: each thread makes these reads on both files, and compares.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

static int input, plain, word_count;
static char **words;

static void *read_all(void *first) {
  for (int turn = 0, patterns = word_count / 4; turn < patterns; turn++) {
    char **pattern = words + 4 * ((turn + (long)first) % patterns);
    long offset = atol(pattern[0]), length = atol(pattern[1]);
    char *got = malloc(length), *wanted = malloc(length);
    for (long left = atol(pattern[3]); left > 0 && offset >= 0; left--, offset += atol(pattern[2])) {
      long count = pread(plain, wanted, length, offset);
#ifdef MAPPING
      char *mapping = mmap(NULL, length, PROT_READ, MAP_PRIVATE, input, offset);
      CHECK(mapping != MAP_FAILED && !memcmp(mapping, wanted, count) && !munmap(mapping, length));
#endif
      CHECK(pread(input, got, length, offset) == count && !memcmp(got, wanted, count));
    }
    free(got), free(wanted);
  }
  return NULL;
}

int main(int count, char **arguments) {
  CHECK((input = open(arguments[1], O_RDONLY)) >= 0 && (plain = open(arguments[2], O_RDONLY)) >= 0);
  words = arguments + 4, word_count = count - 4;
  pthread_t threads[16];
  for (long i = 0; i < atoi(arguments[3]); i++) CHECK(!pthread_create(threads + i, NULL, read_all, (void *)i));
  for (long i = 0; i < atoi(arguments[3]); i++) pthread_join(threads[i], NULL);
  puts("same");
}
