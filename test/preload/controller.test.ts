/** Times here are those of a simulated link, so they are the same on every machine. */
import { describe, expect, test } from 'vitest';
import { LinkMeter } from '../../preload/controller/link-meter.ts';
import { policyNamed } from '../../preload/controller/policies.ts';
import { simulate } from '../../preload/controller/simulation.ts';
import { noise } from '../jobs.ts';

const [KiB, MiB] = [1024, 1024 * 1024];
const SIZE = 1024 * MiB;
const LINKS = {
  '1 Gbit/s at 20 ms': { latency: 0.02, bandwidth: 125e6 },
  '100 Mbit/s at 100 ms': { latency: 0.1, bandwidth: 12.5e6 },
  '100 Mbit/s at 0.5 ms': { latency: 0.0005, bandwidth: 12.5e6 },
};

const times = (count, read) => Array.from({ length: count }, (_, index) => ({ file: 0, ...read(index) }));
const scan = (start, bytes, length = 8 * KiB) =>
  times(bytes / length, (index) => ({ offset: start + index * length, length }));
const scattered = (count, size = SIZE) => {
  const random = noise(4 * count);
  return times(count, (index) => ({ offset: (random.readUInt32LE(4 * index) % (size / 4096)) * 4096, length: 4096 }));
};

const JITTER = noise(4096);

const PREDICTABLE = {
  sequential: scan(0, 256 * MiB),
  'sequential in large reads': scan(0, 256 * MiB, MiB),
  backward: scan(100 * MiB, 64 * MiB).reverse(),
  'backward by chunks that are read forward': times(64, (index) => ({ at: (100 - index) * MiB })).flatMap(({ at }) =>
    scan(at, MiB),
  ),
  strided: times(256, (index) => ({ offset: index * 4 * MiB, length: 64 * KiB })),
  'strided, unaligned and in small reads': times(300, (index) => ({ at: 77 + index * 3_000_001 })).flatMap(({ at }) =>
    scan(at, 200_000, 2000),
  ),
  'eight interleaved streams': times(8192, (index) => ({
    offset: (index % 8) * 100 * MiB + (index >> 3) * 16 * KiB,
    length: 16 * KiB,
  })),
  'slightly reordered': times(4096, (index) => ({ offset: (index ^ 3) * 32 * KiB, length: 32 * KiB })),
  'shuffled within a window, as by a pool of threads': times(4096, (index) => ({
    index,
    turn: index + (JITTER[index] % 8),
  }))
    .sort((a, b) => a.turn - b.turn)
    .map(({ index }) => ({ file: 0, offset: index * 64 * KiB, length: 64 * KiB })),
  'reading four parts and skipping one': times(40, (index) => ({ at: index * 5 * MiB })).flatMap(({ at }) =>
    scan(at, 4 * MiB),
  ),
};

describe.each(Object.entries(LINKS))('the adaptive policy on %s', (_, link) => {
  const play = (reads, size = SIZE) => simulate(policyNamed('adaptive'), [size], reads, link);

  test.each(Object.entries(PREDICTABLE))('keeps the link busy with useful bytes: %s', (_, reads) => {
    const bytes = reads.reduce((sum, { length }) => sum + length, 0);
    const { seconds, bytesFetched } = play(reads);
    expect(bytesFetched).toBeLessThan(1.5 * bytes);
    expect(seconds).toBeLessThan((1.3 * bytes) / link.bandwidth + 25 * link.latency);
  });

  test('fetches one block for a scattered read, and two larger ranges to learn the bandwidth', () => {
    const { bytesFetched, requests } = play(scattered(100));
    expect(bytesFetched).toBeLessThan(105 * 16 * KiB + 4 * MiB);
    expect(requests).toBeLessThan(110);
  });

  test('recovers when scattered reads turn into a scan, and back', () => {
    const [seeks, pass] = [scattered(50), scan(0, 128 * MiB)];
    const { seconds } = play([...seeks, ...pass, ...scattered(100).slice(50)]);
    expect(seconds).toBeLessThan(1.15 * (play(pass).seconds + 2 * play(seeks).seconds));
  });

  test('costs at most twice a copy when scattered reads cover the whole file', () => {
    const size = 64 * MiB;
    expect(play(scattered(40_000, size), size).seconds).toBeLessThan((2 * size) / link.bandwidth + 5 * link.latency);
  });

  test('overlaps transfer with computation', () => {
    const think = (8 * KiB) / link.bandwidth;
    const reads = scan(0, 256 * MiB).map((read) => ({ ...read, think }));
    expect(play(reads).seconds).toBeLessThan(1.1 * think * reads.length);
  });
});

test('misses that take longer than the latency bring in the whole file sooner, within reason', () => {
  const link = { latency: 0.01, bandwidth: 125e6, inFlight: 0 };
  const seeksUntilAll = (seconds, laterLength = 16 * KiB) => {
    const policy = policyNamed('adaptive')(SIZE);
    let all = false;
    const pager = { link, allowance: 128 * MiB, fetch: () => true, fetchAll: () => (all = true) };
    return scattered(2000).findIndex((read, index) => {
      policy.onRead({ ...read, outcome: 'miss' }, pager);
      policy.onTransfer({ length: index === 0 ? 16 * KiB : laterLength, seconds }, link);
      return all;
    });
  };
  expect(seeksUntilAll(0.02) / seeksUntilAll(0.01)).toBeCloseTo(0.5, 1);
  expect(seeksUntilAll(60) / seeksUntilAll(0.01)).toBeCloseTo(0.25, 1);
  expect(seeksUntilAll(60, 64 * KiB) / seeksUntilAll(0.01), 'after one slow header').toBeCloseTo(1, 1);
});

describe('the other policies', () => {
  const link = LINKS['1 Gbit/s at 20 ms'];

  test('a fixed size fetches exactly such blocks', () => {
    expect(simulate(policyNamed('fixed:1M'), [SIZE], scan(0, 64 * MiB), link)).toMatchObject({
      requests: 64,
      bytesFetched: 64 * MiB,
    });
  });

  test('a fixed size of n½ reaches about half of the bandwidth', () => {
    const { seconds } = simulate(policyNamed('fixed'), [SIZE], scan(0, 256 * MiB), link);
    expect((256 * MiB) / seconds / link.bandwidth).toBeCloseTo(0.5, 0.7);
  });

  test("the original rule's block grows on a scan and shrinks on scattered reads", () => {
    const pass = simulate(policyNamed('original'), [SIZE], scan(0, 512 * MiB), link);
    expect(pass.bytesFetched / pass.requests).toBeGreaterThan(8 * MiB);
    const seeks = simulate(policyNamed('original'), [SIZE], scattered(100), link);
    expect(seeks.bytesFetched / seeks.requests).toBeLessThan(40 * KiB);
  });

  test('an unknown name is refused with the choices', () => {
    expect(() => policyNamed('fastest')).toThrow(/adaptive, original, fixed/);
  });
});

test('the meter finds the latency and bandwidth of a link', () => {
  const meter = new LinkMeter();
  const flight = meter.begin(10e6, 5);
  meter.received(flight, 1, 5.03);
  meter.received(flight, 10e6 - 1, 5.23);
  meter.end(flight, 5.23);
  expect(meter.latency).toBeCloseTo(0.03);
  expect(meter.bandwidth / 50e6).toBeCloseTo(1);
  expect(meter.inFlight).toBe(0);
});

test('the meter finds the bandwidth from requests that overlap but do not fill the link', () => {
  const meter = new LinkMeter();
  const [small, large] = [meter.begin(1000, 0), meter.begin(200_000, 0)];
  meter.received(small, 1000, 0.1);
  meter.end(small, 0.1);
  meter.received(large, 200_000, 0.12);
  meter.end(large, 0.12);
  expect(meter.bandwidth / 10e6).toBeCloseTo(1);
});
