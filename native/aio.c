/* glibc's asynchronous I/O runs on threads that call the kernel directly. Requests on handles are done at once instead.
 */
#include <aio.h>
#include <signal.h>

#include "shim.h"

static bool complete_if_handle(struct aiocb *request, int opcode) {
  if (opcode != LIO_NOP) fill_for_kernel((const void *)request->aio_buf, request->aio_nbytes);
  if (opcode == LIO_NOP || input_of_handle(request->aio_fildes) == NOT_AN_INPUT) return false;
  struct iovec part = {(void *)request->aio_buf, request->aio_nbytes};
  long result = request->aio_offset < 0 ? -EINVAL
                : opcode == LIO_READ    ? read_refused(-EBADF, request->aio_fildes, &part, 1, request->aio_offset)
                                        : write_refused(-EPERM, request->aio_fildes, &part, 1, request->aio_offset, 0);
  request->__return_value = result < 0 ? -1 : result;
  STORE(request->__error_code, result < 0 ? (int)-result : 0);
  /* For a list with nothing in it, glibc delivers the notification at once. */
  if (request->aio_sigevent.sigev_notify != SIGEV_NONE)
    NEXT(lio_listio)(LIO_NOWAIT, (struct aiocb *[]){NULL}, 1, &request->aio_sigevent);
  return true;
}

EXPORT int aio_read(struct aiocb *request) {
  return complete_if_handle(request, LIO_READ) ? 0 : NEXT(aio_read)(request);
}
ALIAS(aio_read64, aio_read);

EXPORT int aio_write(struct aiocb *request) {
  return complete_if_handle(request, LIO_WRITE) ? 0 : NEXT(aio_write)(request);
}
ALIAS(aio_write64, aio_write);

EXPORT int lio_listio(int mode, struct aiocb *const list[restrict], int count, struct sigevent *restrict notification) {
  if (count <= 0 || (mode != LIO_WAIT && mode != LIO_NOWAIT)) return NEXT(lio_listio)(mode, list, count, notification);
  struct aiocb *others[count];
  bool failed = false;
  for (int i = 0; i < count; i++) {
    bool done = list[i] && complete_if_handle(list[i], list[i]->aio_lio_opcode);
    failed |= done && list[i]->__error_code;
    others[i] = done ? NULL : list[i];
  }
  int result = NEXT(lio_listio)(mode, others, count, notification);
  return failed && mode == LIO_WAIT ? (int)to_libc(-EIO) : result;
}
ALIAS(lio_listio64, lio_listio);
