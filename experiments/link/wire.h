/* One direction of the emulated link, as arithmetic on a clock that the caller supplies. Times are in seconds. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum { LARGEST_PACKET = 64 << 10, SMALLEST_PACKET = 1460 };
/* Long enough that the relay wakes at most 2,000 times a second, short enough that turns are not felt. */
#define PACKET_SECONDS 0.0005
/* The bound of the shared queue. The rest waits in the senders' sockets, where it holds up nobody else. */
#define QUEUE_SECONDS 0.002
/* A real wire does not pause while the relay waits for a processor, so this much lost time is made good. */
#define CATCH_UP_SECONDS 0.02

struct wire {
  double bytes_per_second, delay;
  /* When all that it has taken will have been sent. */
  double free_at;
  /* Counts the senders' turns. */
  size_t turn;
};

static inline double later(double a, double b) { return a > b ? a : b; }
static inline double sooner(double a, double b) { return a < b ? a : b; }

static inline size_t packet_bytes(const struct wire *wire) {
  return (size_t)sooner(later(wire->bytes_per_second * PACKET_SECONDS, SMALLEST_PACKET), LARGEST_PACKET);
}

/* The most that one connection may have on the way: what fills the link, so that only a slow receiver meets it. */
static inline size_t window_bytes(const struct wire *wire) {
  return (size_t)(wire->bytes_per_second * (wire->delay + QUEUE_SECONDS + CATCH_UP_SECONDS)) + 2 * LARGEST_PACKET;
}

static inline bool has_room(const struct wire *wire, double now) { return wire->free_at < now + QUEUE_SECONDS; }

/* Takes a packet, and says when it arrives. A `backlogged` one was already waiting when the queue was last filled. */
static inline double transmit(struct wire *wire, size_t length, double now, bool backlogged) {
  wire->free_at = later(wire->free_at, backlogged ? now - CATCH_UP_SECONDS : now) + length / wire->bytes_per_second;
  return wire->free_at + wire->delay;
}

/* Offers the senders a packet each in turn, until the queue is full or a whole round sends nothing. */
static inline void take_turns(struct wire *wire, double now, size_t senders,
                              bool (*send_packet)(struct wire *, size_t sender, double now)) {
  for (size_t silent = 0; silent < senders && has_room(wire, now);)
    silent = send_packet(wire, wire->turn++ % senders, now) ? 0 : silent + 1;
}
