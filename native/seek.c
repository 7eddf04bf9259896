#include "shim.h"

long shim_lseek(int fd, off_t offset, int whence) {
  if (whence != SEEK_END && whence != SEEK_DATA && whence != SEEK_HOLE) {
    long result = KERNEL(SYS_lseek, fd, offset, whence);
    long input = whence == SEEK_CUR && loan_at(result) ? input_of_handle(fd) : NOT_AN_INPUT;
    return input < 0 ? lookup_failure(input, result) : unpark(fd, input, result);
  }
  /* The kernel would answer these from the handle itself, which is one hole of the size that the input once had. */
  long input = input_of_handle(fd);
  if (input == NOT_AN_INPUT) return KERNEL(SYS_lseek, fd, offset, whence);
  long size = input < 0 ? input : input_size(input);
  if (size < 0) return size;
  if (whence == SEEK_END)
    return __builtin_add_overflow(size, offset, &offset) ? -EINVAL : KERNEL(SYS_lseek, fd, offset, SEEK_SET);
  if (offset < 0 || offset >= size) return -ENXIO;
  return KERNEL(SYS_lseek, fd, whence == SEEK_DATA ? offset : size, SEEK_SET);
}

EXPORT off_t lseek(int fd, off_t offset, int whence) { return to_libc(shim_lseek(fd, offset, whence)); }
ALIAS(lseek64, lseek);
ALIAS(__lseek, lseek);
