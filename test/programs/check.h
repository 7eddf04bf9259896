#pragma once
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                         \
  do {                                                           \
    if (condition) break;                                        \
    fprintf(stderr, "line %d: %s (%m)\n", __LINE__, #condition); \
    exit(1);                                                     \
  } while (0)

static inline unsigned long digest(const void *bytes, long length) {
  CHECK(length >= 0);
  unsigned long sum = (unsigned long)length;
  for (long i = 0; i < length; i++) sum = sum * 1099511628211 + ((const unsigned char *)bytes)[i];
  return sum;
}
