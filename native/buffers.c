/* Calls that hand the kernel a buffer, which may lie in a mapping that is not filled yet. The file calls do the same in
 * their own wrappers. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "shim.h"

EXPORT ssize_t sendto(int fd, const void *bytes, size_t length, int flags, __CONST_SOCKADDR_ARG to,
                      socklen_t to_length) {
  fill_for_kernel(bytes, length);
  return NEXT(sendto)(fd, bytes, length, flags, to, to_length);
}

EXPORT ssize_t send(int fd, const void *bytes, size_t length, int flags) {
  fill_for_kernel(bytes, length);
  return NEXT(send)(fd, bytes, length, flags);
}
ALIAS(__send, send);

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
  if (message) fill_vector_for_kernel(message->msg_iov, message->msg_iovlen);
  return NEXT(sendmsg)(fd, message, flags);
}

EXPORT ssize_t vmsplice(int fd, const struct iovec *parts, size_t count, unsigned flags) {
  fill_vector_for_kernel(parts, count);
  return NEXT(vmsplice)(fd, parts, count, flags);
}

EXPORT ssize_t recvfrom(int fd, void *into, size_t length, int flags, __SOCKADDR_ARG from, socklen_t *from_length) {
  fill_for_kernel(into, length);
  return NEXT(recvfrom)(fd, into, length, flags, from, from_length);
}

EXPORT ssize_t recv(int fd, void *into, size_t length, int flags) {
  fill_for_kernel(into, length);
  return NEXT(recv)(fd, into, length, flags);
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
  if (message) fill_vector_for_kernel(message->msg_iov, message->msg_iovlen);
  return NEXT(recvmsg)(fd, message, flags);
}

EXPORT int madvise(void *address, size_t length, int advice) {
  if (advice == ADVICE_POPULATE_READ || advice == ADVICE_POPULATE_WRITE) fill_for_kernel(address, length);
  return NEXT(madvise)(address, length, advice);
}

EXPORT int mlock(const void *address, size_t length) {
  fill_for_kernel(address, length);
  return NEXT(mlock)(address, length);
}
