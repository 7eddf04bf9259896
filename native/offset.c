/* A handle's offset is the kernel's, so it is shared exactly as a local file's would be.
 *
 * A program that bypasses the shim inherits the real file in place of a handle, with an offset of its own. For as
 * long as that loan lasts, the handle's offset is parked at a huge value that names the loan, and whoever next uses
 * the handle takes the borrower's offset back. `{ static-head; cat; } < input` so goes on where the first stopped. */
#include "shim.h"

static const long PARKED_FROM = 1L << 62, LOAN_SPAN = 1L << 44;

static long parking_place(long loan) { return PARKED_FROM + loan * LOAN_SPAN + LOAN_SPAN / 2; }
long loan_at(long offset) { return offset >= PARKED_FROM ? (offset - PARKED_FROM) / LOAN_SPAN : 0; }

/* `offset` is what a relative seek gave; the distance that it moved from the parking place carries over. */
long unpark(int fd, long input, long offset) {
  long loan = loan_at(offset);
  if (!loan) return offset;
  struct question question = {.request = {.operation = OP_RECLAIM, .input = (uint32_t)input, .length = (uint64_t)loan}};
  return ask(&question) ?: KERNEL(SYS_lseek, fd, (long)question.reply.value + offset - parking_place(loan), SEEK_SET);
}

long lend_real_file(int fd, long input) {
  long offset = KERNEL(SYS_lseek, fd, 0, SEEK_CUR), loan = loan_at(offset);
  int flags = handle_access(fd) | (int)(KERNEL(SYS_fcntl, fd, F_GETFL) & O_APPEND);
  struct question question = {
      .request = {OP_LEND, (uint32_t)input, loan ? 0 : (uint64_t)offset, (uint64_t)loan, (uint32_t)flags, 0},
      .wants_descriptor = true,
  };
  long result = ask(&question);
  if (result) return result;
  KERNEL(SYS_lseek, fd, parking_place((long)question.reply.value), SEEK_SET);
  result = KERNEL(SYS_dup3, question.descriptor, fd, KERNEL(SYS_fcntl, fd, F_GETFD) ? O_CLOEXEC : 0);
  KERNEL(SYS_close, question.descriptor);
  return result < 0 ? result : 0;
}

/* Moves past `length` bytes in one step, so that no other thread or process gets them too, and gives their start. */
long claim(int fd, long input, size_t length) {
  long end = unpark(fd, input, KERNEL(SYS_lseek, fd, length, SEEK_CUR));
  return end < 0 ? end : end - (long)length;
}

void give_back(int fd, size_t length) {
  if (length) KERNEL(SYS_lseek, fd, -(long)length, SEEK_CUR);
}
