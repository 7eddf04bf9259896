/* inline PATH: opens through libc, and then reads and writes with its own system calls, which the shim cannot see. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

static long raw(long number, long a, void *b, long c) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
  return number;
}

int main(int count, char **arguments) {
  char bytes[10] = {0};
  int fd = open(arguments[1], O_RDWR);
  printf("%ld %ld %ld\n", raw(SYS_read, fd, bytes, 10), raw(SYS_write, fd, bytes, 10),
         raw(SYS_open, (long)arguments[1], 0, 0));
}
