/* Drives wire.h on a clock of our own, as the relay does on the real one. */
#include "../../experiments/link/wire.h"

#include <assert.h>

enum { SENDERS = 3 };
static struct sender {
  size_t waiting, sent;
  bool backlogged;
  double last_arrival;
} senders[SENDERS];

static bool near(double a, double b, double error) { return a - b < error && b - a < error; }

static bool send_packet(struct wire *wire, size_t index, double now) {
  struct sender *sender = senders + index;
  size_t length = sender->waiting < packet_bytes(wire) ? sender->waiting : packet_bytes(wire);
  if (length == 0) return false;
  sender->last_arrival = transmit(wire, length, now, sender->backlogged);
  sender->waiting -= length;
  sender->sent += length;
  sender->backlogged = sender->waiting > 0;
  return true;
}

/* Two senders flood for a second, while the relay gets the processor only every `pause`. */
static struct wire flood(double rate, double pause) {
  struct wire wire = {.bytes_per_second = rate, .delay = 0.01};
  senders[0] = senders[1] = (struct sender){.waiting = (size_t)1 << 40};
  senders[2] = (struct sender){0};
  for (double now = 5; now < 6 + pause / 2; now += pause) {
    take_turns(&wire, now, SENDERS, send_packet);
    assert(wire.free_at <= now + QUEUE_SECONDS + packet_bytes(&wire) / rate + 1e-9);
  }
  return wire;
}

int main(void) {
  /* An idle link saves nothing up: a packet takes its own length and the delay. */
  struct wire idle = {.bytes_per_second = 1e6, .delay = 0.01};
  assert(near(transmit(&idle, 1000, 100, false), 100.011, 1e-9));
  assert(near(transmit(&idle, 1000, 100, false), 100.012, 1e-9));

  /* The rate is shared, in equal parts, and holds when the relay runs late. */
  for (double rate = 12.5e6; rate < 2e8; rate *= 10) {
    for (double pause = 0.0001; pause < 0.02; pause *= 10) {
      flood(rate, pause);
      assert(near((senders[0].sent + senders[1].sent) / rate, 1, 0.003));
      assert(near(senders[0].sent, senders[1].sent, LARGEST_PACKET + 1));
    }
  }

  /* After a long pause, only so much is made good. */
  flood(125e6, 0.1);
  assert(senders[0].sent + senders[1].sent < 0.3 * 125e6);

  /* A small reply waits for the queue and a turn each, and not for the floods. */
  struct wire busy = flood(125e6, 0.0001);
  senders[2].waiting = 100;
  for (double now = 6; senders[2].waiting; now += 0.0001) take_turns(&busy, now, SENDERS, send_packet);
  assert(senders[2].last_arrival >= 6.01 && senders[2].last_arrival < 6.01 + QUEUE_SECONDS + 3.5 * PACKET_SECONDS);
}
