#include "shim.h"

char *append_number(char *end, uint64_t number) {
  if (number >= 10) end = append_number(end, number / 10);
  *end++ = (char)('0' + number % 10);
  *end = 0;
  return end;
}

char *descriptor_path(char path[static DESCRIPTOR_PATH_BYTES], int fd) {
  append_number(stpcpy(path, OWN_DESCRIPTORS "/"), (unsigned)fd);
  return path;
}

bool starts_with(const char *text, const char *prefix) {
  while (*prefix && *text == *prefix) text++, prefix++;
  return !*prefix;
}

/* Not getenv: bash and others define their own, which is not ready when we need it. */
const char *variable_in(char *const environment[], const char *name) {
  size_t length = strlen(name);
  for (; environment && *environment; environment++)
    if (starts_with(*environment, name) && (*environment)[length] == '=') return *environment + length + 1;
  return NULL;
}

/* Not strtoul, which new headers turn into a symbol that glibc 2.28 lacks. */
uint64_t take_number(const char **text, unsigned base) {
  for (uint64_t number = 0;; (*text)++) {
    char letter = **text;
    unsigned digit = letter >= 'a' ? (unsigned)(letter - 'a' + 10) : letter <= '9' ? (unsigned)(letter - '0') : base;
    if (digit >= base) return number;
    number = number * base + digit;
  }
}
