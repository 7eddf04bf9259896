/*
 * relay BYTES_PER_SECOND ROUND_TRIP_SECONDS PORT
 *
 * Relays loopback connections to PORT across an emulated link. It prints the port that it listens on, answers each line
 * of standard input with the bytes carried towards the server and back, and ends when that input does.
 * It is in C for its timers: Node's count whole milliseconds, which is a tenth of a short round trip each way.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "wire.h"

enum { UP, DOWN, MAX_CONNECTIONS = 500 };
/* A processor is late out of a long sleep, so such a sleep ends this much early, and a short one follows. */
#define STIR_SECONDS 0.0005

/* An empty one is the end of the stream. */
struct packet {
  struct packet *next;
  double due;
  size_t length, delivered;
  char bytes[];
};

/* One direction of a connection. */
struct flow {
  int from, to;
  /* The end of the TCP handshake, as its sender would see it. */
  double opens_at;
  struct packet *first, *last;
  size_t held;
  bool readable, backlogged, blocked, ended;
};

static struct wire wires[2];
static struct flow connections[MAX_CONNECTIONS][2];
static size_t connection_count;
static unsigned long long carried[2];

static double seconds(struct timespec time) { return time.tv_sec + time.tv_nsec / 1e9; }

static double read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return seconds(time);
}

static double clock_now(void) { return read_clock(CLOCK_MONOTONIC); }

/* As recv. `written_at` becomes the time at which the last of the bytes was written, if the kernel has noted it. */
static ssize_t receive(int from, void *into, size_t room, double *written_at) {
  union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct timespec))];
  } stamp;
  struct msghdr message = {
      .msg_iov = &(struct iovec){into, room}, .msg_iovlen = 1, .msg_control = &stamp, .msg_controllen = sizeof stamp};
  ssize_t got = recvmsg(from, &message, MSG_DONTWAIT);
  if (got <= 0 || message.msg_controllen == 0) return got;
  struct timespec time;
  memcpy(&time, CMSG_DATA(&stamp.header), sizeof time);
  *written_at = seconds(time) - read_clock(CLOCK_REALTIME);
  *written_at += clock_now();
  return got;
}

static struct sockaddr_in loopback(int port) {
  return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void accept_connection(int listener, int server_port, double now) {
  struct sockaddr_in address = loopback(server_port);
  int client = accept(listener, NULL, NULL), server = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  if (client < 0 || connect(server, (struct sockaddr *)&address, sizeof address) < 0) {
    close(client);
    close(server);
    return;
  }
  for (int end = 0; end < 2; end++) {
    setsockopt(end ? server : client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(end ? server : client, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on);
  }
  struct flow *flows = connections[connection_count++];
  flows[UP] = (struct flow){.from = client, .to = server, .opens_at = now + 2 * wires[UP].delay};
  flows[DOWN] = (struct flow){.from = server, .to = client, .opens_at = now + 3 * wires[UP].delay};
}

static bool may_send(const struct flow *flow, const struct wire *wire, double now) {
  return !flow->ended && now >= flow->opens_at && flow->held < window_bytes(wire);
}

static bool send_packet(struct wire *wire, size_t sender, double now) {
  struct flow *flow = &connections[sender][wire - wires];
  if (!flow->readable || !may_send(flow, wire, now)) return flow->backlogged = false;
  size_t room = packet_bytes(wire);
  struct packet *packet = malloc(sizeof *packet + room);
  if (!packet) err(1, "malloc");
  double written_at = now;
  ssize_t got = receive(flow->from, packet->bytes, room, &written_at);
  if (got < 0 && errno == EAGAIN) {
    free(packet);
    return flow->readable = flow->backlogged = false;
  }
  size_t length = got < 0 ? 0 : (size_t)got;
  /* Its sender often keeps the processor for a while after writing. A wire would not have waited for that. */
  double sent_at = later(later(written_at, flow->opens_at), now - QUEUE_SECONDS);
  double due = transmit(wire, length, flow->backlogged ? now : sooner(sent_at, now), flow->backlogged);
  *packet = (struct packet){.due = due, .length = length};
  *(flow->first ? &flow->last->next : &flow->first) = packet;
  flow->last = packet;
  flow->held += length;
  flow->ended = length == 0;
  flow->readable = flow->backlogged = length == room;
  carried[wire - wires] += length;
  return true;
}

static void deliver(struct flow *flow, double now) {
  for (struct packet *packet; (packet = flow->first) && packet->due <= now && !flow->blocked;) {
    size_t left = packet->length - packet->delivered;
    ssize_t sent = left ? send(flow->to, packet->bytes + packet->delivered, left, MSG_DONTWAIT | MSG_NOSIGNAL)
                        : shutdown(flow->to, SHUT_WR);
    if (sent < 0 && errno != EAGAIN) {
      flow->ended = true; /* the receiver has gone, and what is on its way is lost */
    } else if (sent < (ssize_t)left) {
      packet->delivered += sent < 0 ? 0 : (size_t)sent;
      flow->blocked = true;
      return;
    }
    flow->first = packet->next;
    flow->held -= packet->length;
    free(packet);
  }
}

static void close_finished(void) {
  for (size_t index = connection_count; index-- > 0;) {
    struct flow *flows = connections[index];
    if (!flows[UP].ended || flows[UP].first || !flows[DOWN].ended || flows[DOWN].first) continue;
    close(flows[UP].from);
    close(flows[UP].to);
    memmove(flows, connections[--connection_count], sizeof *connections);
  }
}

/* Fills in what a flow waits for on its two sockets, and gives the time at which it needs attention regardless. */
static double plan(const struct flow *flow, const struct wire *wire, struct pollfd *watched, double now) {
  watched[0] = (struct pollfd){!flow->readable && !flow->ended ? flow->from : -1, POLLIN, 0};
  watched[1] = (struct pollfd){flow->blocked ? flow->to : -1, POLLOUT, 0};
  double wake_at = flow->first && !flow->blocked ? flow->first->due : now + 1;
  if (!flow->readable || !may_send(flow, wire, flow->opens_at)) return wake_at;
  return sooner(wake_at, later(flow->opens_at, wire->free_at - QUEUE_SECONDS / 2));
}

static void await_events(int listener, int server_port) {
  static struct pollfd watched[2 + 4 * MAX_CONNECTIONS];
  watched[0] = (struct pollfd){STDIN_FILENO, POLLIN, 0};
  watched[1] = (struct pollfd){connection_count < MAX_CONNECTIONS ? listener : -1, POLLIN, 0};
  double now = clock_now(), wake_at = now + 0.5;
  for (size_t index = 0; index < 2 * connection_count; index++)
    wake_at =
        sooner(wake_at, plan(&connections[index / 2][index % 2], wires + index % 2, watched + 2 + 2 * index, now));
  double pause = later(wake_at - now, 0);
  struct timespec timeout = {0, (long)((pause > 3 * STIR_SECONDS ? pause - STIR_SECONDS : pause) * 1e9)};
  if (ppoll(watched, 2 + 4 * connection_count, &timeout, NULL) < 0 && errno != EINTR) err(1, "ppoll");

  for (size_t index = 0; index < 2 * connection_count; index++) {
    if (watched[2 + 2 * index].revents) connections[index / 2][index % 2].readable = true;
    if (watched[3 + 2 * index].revents) connections[index / 2][index % 2].blocked = false;
  }
  if (watched[1].revents) accept_connection(listener, server_port, clock_now());
  if (!watched[0].revents) return;
  char letter;
  if (read(STDIN_FILENO, &letter, 1) <= 0) exit(0);
  if (letter == '\n') dprintf(STDOUT_FILENO, "%llu %llu\n", carried[UP], carried[DOWN]);
}

int main(int argc, char **argv) {
  if (argc != 4) errx(2, "usage: relay BYTES_PER_SECOND ROUND_TRIP_SECONDS PORT");
  wires[UP] = wires[DOWN] = (struct wire){.bytes_per_second = atof(argv[1]), .delay = atof(argv[2]) / 2};
  prctl(PR_SET_TIMERSLACK, 1000);

  struct sockaddr_in address = loopback(0);
  socklen_t length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  if (bind(listener, (struct sockaddr *)&address, length) < 0 || listen(listener, MAX_CONNECTIONS) < 0 ||
      getsockname(listener, (struct sockaddr *)&address, &length) < 0)
    err(1, "cannot listen");
  dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));

  for (;;) {
    await_events(listener, atoi(argv[3]));
    double now = clock_now();
    for (int way = UP; way <= DOWN; way++) {
      take_turns(wires + way, now, connection_count, send_packet);
      for (size_t index = 0; index < connection_count; index++) deliver(&connections[index][way], now);
    }
    close_finished();
  }
}
