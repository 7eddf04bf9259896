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

const records = (size, length) =>
  scattered(Math.min(size / length, 10_000), size - length).flatMap(({ offset }) => scan(offset, length, 4 * KiB));
const streams = (size, count, length = 4 * KiB) =>
  times(size / length - count, (index) => ({
    offset: (index % count) * Math.floor(size / count) + Math.floor(index / count) * length,
    length,
  }));

const UNFORESEEABLE = {
  'scattered pages': (size) => records(size, 4 * KiB),
  'scattered records, each in several reads': (size) => records(size, 48 * KiB),
  'long scattered records': (size) => records(size, 200 * KiB),
  'pages at uneven distances, going forward': (size) =>
    times(size / (64 * KiB), (index) => ({ offset: index * 64 * KiB + JITTER[index] * 200, length: 4 * KiB })),
  'more streams than it can follow': (size) => streams(size, 100),
  'the columns of a matrix that is stored by rows': (size) =>
    times(16, (column) => ({ column })).flatMap(({ column }) =>
      times(size / (256 * KiB), (row) => ({ offset: (16 * row + column) * 16 * KiB, length: 16 * KiB })),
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

  test.each(Object.entries(UNFORESEEABLE))('costs about twice a copy at most, at any size: %s', (_, readsOf) => {
    for (const size of [MiB, 4 * MiB, 16 * MiB, 128 * MiB]) {
      const copy = link.latency + size / link.bandwidth;
      expect(play(readsOf(size), size).seconds, `${size} bytes`).toBeLessThan(2 * copy + link.latency);
    }
  });

  test('a look at both ends of many files fetches little of each', () => {
    const sizes = Array(50).fill(3 * MiB);
    const reads = sizes.flatMap((size, file) => [0, size - 100].map((offset) => ({ file, offset, length: 100 })));
    expect(simulate(policyNamed('adaptive'), sizes, reads, link).bytesFetched).toBe(50 * 32 * KiB);
  });

  test('streams that are read a little at a time share their round trips', () => {
    const size = 64 * MiB;
    expect(play(streams(size, 8), size).seconds).toBeLessThan(size / link.bandwidth + 9 * link.latency + 0.02);
  });

  test('a scan never goes to disk, even after other reads and with too small a cache to fill the link', () => {
    let copies = 0;
    const watched = (size, count) => {
      const policy = policyNamed('adaptive')(size, count);
      return {
        onRead: (read, pager) => policy.onRead(read, { ...pager, fetchAll: () => copies++ }),
        onStall: (stall, link) => policy.onStall(stall, link),
      };
    };
    simulate(watched, [256 * MiB], [...scattered(3, 256 * MiB), ...scan(0, 256 * MiB)], { ...link, allowance: MiB });
    expect(copies).toBe(0);
  });

  test('overlaps transfer with computation', () => {
    const think = (8 * KiB) / link.bandwidth;
    const reads = scan(0, 256 * MiB).map((read) => ({ ...read, think }));
    expect(play(reads).seconds).toBeLessThan(1.1 * think * reads.length);
  });
});

function missesUntilWholeFile(link, seconds: (index: number) => number, size = SIZE, length = 16 * KiB) {
  const policy = policyNamed('adaptive')(size, 1);
  let all = false;
  const pager = { link, allowance: 128 * MiB, fetch: () => true, fetchAll: () => (all = true) };
  return scattered(5000, size).findIndex((read, index) => {
    policy.onRead({ ...read, outcome: 'miss' }, pager);
    policy.onStall({ seconds: seconds(index), received: 16 * KiB }, link);
    policy.onTransfer({ length, seconds: seconds(index), busySeconds: seconds(index) }, link);
    return all;
  });
}

test('misses that take longer than the latency bring in the whole file sooner, within reason', () => {
  const link = { latency: 0.01, bandwidth: 125e6, isMeasured: true, inFlight: 0 };
  const share = (seconds) => missesUntilWholeFile(link, seconds) / missesUntilWholeFile(link, () => 0.01);
  expect(share(() => 0.02)).toBeCloseTo(0.5, 1);
  expect(share(() => 60)).toBeCloseTo(0.25, 1);
  expect(
    share((index) => (index === 0 ? 60 : 0.01)),
    'after one hiccup',
  ).toBeCloseTo(1, 1);
});

test('on a quick link the whole file comes sooner, but only for a job with many misses', () => {
  const link = { latency: 0.0001, bandwidth: 1e9, isMeasured: true, inFlight: 0 };
  const shareOfCopy = (size, length) =>
    (missesUntilWholeFile(link, () => 0.0001, size, length) * 0.0004) / (size / link.bandwidth);
  expect(shareOfCopy(SIZE)).toBeCloseTo(0.25, 1);
  expect(shareOfCopy(128 * MiB)).toBeCloseTo(0.7, 1);
  expect(shareOfCopy(SIZE, MiB), 'while it keeps the link busy').toBeCloseTo(1, 1);
});

test('trials that show a third of a quick link do not put off the whole file for longer than a copy takes', () => {
  for (const bandwidth of [600e6, 750e6, 890e6, 1500e6]) {
    const link = { latency: 0.0003, bandwidth: bandwidth / 3, isMeasured: true, inFlight: 0 };
    const misses = missesUntilWholeFile(link, () => 0.0006);
    expect(misses).toBeGreaterThan(500);
    expect(misses * 0.0009).toBeLessThan(SIZE / bandwidth);
  }
});

test('a few lookups in a large file on a long link fetch no trial', () => {
  const { bytesFetched } = simulate(policyNamed('adaptive'), [SIZE], scattered(20), LINKS['1 Gbit/s at 20 ms']);
  expect(bytesFetched).toBe(20 * 16 * KiB);
});

test.each([125e6, 400e6, 1.25e9])('trials find a bandwidth of %d in time to bound the cost', (bandwidth) => {
  for (const size of [64 * MiB, SIZE]) {
    const { seconds } = simulate(policyNamed('adaptive'), [size], scattered(10_000, size), {
      latency: 0.02,
      bandwidth,
    });
    expect(seconds).toBeLessThan(2 * (0.02 + size / bandwidth) + 0.2);
  }
});

test('trials grow until they show a very fast and long link', () => {
  const link = { latency: 0.1, bandwidth: 1.25e9 };
  const { seconds } = simulate(policyNamed('adaptive'), [2 * SIZE], scattered(10_000, 2 * SIZE), link);
  expect(seconds).toBeLessThan((2 * 2 * SIZE) / link.bandwidth);
});

test('a trial that ends just after the next miss still brings in a small file', () => {
  const policy = policyNamed('adaptive')(4 * MiB, 1);
  const link = { latency: 0.02, bandwidth: 12.5e6, isMeasured: false, inFlight: 0 };
  let copies = 0;
  const pager = { link, allowance: 128 * MiB, fetch: () => true, fetchAll: () => copies++ };
  policy.onRead({ offset: MiB, length: 100, outcome: 'miss' }, pager);
  policy.onStall({ seconds: 0.02, received: 16 * KiB }, link);
  policy.onRead({ offset: 3 * MiB, length: 100, outcome: 'miss' }, pager);
  expect(copies).toBe(0);
  policy.onTransfer(
    { length: 250_000, seconds: 0.022, busySeconds: 0.022 },
    Object.assign(link, { bandwidth: 125e6, isMeasured: true }),
  );
  expect(copies).toBe(1);
});

describe('small records that come as fast as 32 connections allow', () => {
  let copiedFrom: number | undefined;

  /** Gives the seconds until the whole file is asked for. No wait is long, and only a trial shows the link's rate. */
  function secondsUntilWholeFile(size, waitEvery, rowBytes, columns = 1) {
    const policy = policyNamed('adaptive')(size, 1);
    const step = 0.021 / 32;
    const link = { latency: 0.02, bandwidth: (16 * KiB) / step, isMeasured: true, inFlight: 0 };
    copiedFrom = undefined;
    const fetch = (_, length, inOne) => {
      if (inOne && length > 512 * KiB) link.bandwidth = 125e6;
      return true;
    };
    const pager = { link, allowance: 128 * MiB, fetch, fetchAll: (from = 0) => (copiedFrom = from) };
    const rows = size / rowBytes;
    for (let record = 0; record < rows * columns; record++) {
      const outcome = record % waitEvery === 0 ? 'late' : 'hit';
      const offset = (record % rows) * rowBytes + Math.floor(record / rows) * 16 * KiB;
      policy.onRead({ offset, length: 4 * KiB, outcome }, pager);
      if (outcome === 'late') policy.onStall({ seconds: step, received: 16 * KiB }, link);
      policy.onTransfer({ length: 16 * KiB, seconds: 0.021, busySeconds: step }, link);
      if (copiedFrom !== undefined) return record * step;
    }
  }

  test.each([64 * MiB, SIZE])('give way to all of %d bytes within the time of a copy', (size) => {
    expect(secondsUntilWholeFile(size, 10, 256 * KiB, 16) / (size / 125e6)).toBeCloseTo(0.85, 0.7);
  });

  test('do not in a single pass that would end before the copy', () =>
    expect(secondsUntilWholeFile(SIZE, 10, 64 * KiB)).toBeUndefined());

  test('do in a single pass that a copy of what lies ahead would overtake, starting at the reader', () => {
    const seconds = secondsUntilWholeFile(SIZE, 10, 40 * KiB);
    expect(seconds).toBeLessThan(SIZE / 125e6);
    expect(copiedFrom).toBe(Math.round(seconds / (0.021 / 32)) * 40 * KiB);
  });

  test('do not if the reader is seldom ahead of them', () =>
    expect(secondsUntilWholeFile(SIZE, 500, 256 * KiB, 16)).toBeUndefined());
});

test('one miss brings in a file that takes less than a round trip, if the inputs are small in all', () => {
  const link = { latency: 0.02, bandwidth: 125e6, isMeasured: true, inFlight: 0 };
  const comesWhole = (size, fileCount) => {
    let copies = 0;
    const pager = { link, allowance: 128 * MiB, fetch: () => true, fetchAll: () => copies++ };
    policyNamed('adaptive')(size, fileCount).onRead({ offset: MiB, length: 100, outcome: 'miss' }, pager);
    return copies > 0;
  };
  expect([comesWhole(2 * MiB, 1), comesWhole(2 * MiB, 8), comesWhole(6 * MiB, 1)]).toEqual([true, false, false]);
});

test('a miss in one of several long streams asks for no more than the cache can keep', () => {
  const policy = policyNamed('adaptive')(SIZE, 1);
  const link = { latency: 0.005, bandwidth: 250e6, isMeasured: true, inFlight: Number.POSITIVE_INFINITY };
  const lengths = [];
  const pager = { link, cacheBytes: 256 * MiB, allowance: 128 * MiB, fetchAll() {}, release() {} };
  const fetch = (_, length) => lengths.push(length) > 0;
  for (const read of streams(SIZE, 16, 64 * KiB).slice(0, 4000))
    policy.onRead({ ...read, outcome: 'miss' }, { ...pager, fetch });
  expect(Math.max(...lengths)).toBeLessThan(pager.allowance / 16);
});

describe('what a scan has read', () => {
  function releasedBy(reads, { bandwidth = 1e9, size = SIZE, allowance = 128 * MiB } = {}) {
    const policy = policyNamed('adaptive')(size, 1);
    const link = { latency: 0.0001, bandwidth, isMeasured: true, inFlight: 0 };
    let bytes = 0;
    const release = (offset, length) => {
      expect(offset).toBe(bytes);
      bytes += length;
    };
    const pager = {
      link,
      cacheBytes: 2 * allowance,
      allowance: allowance / 2,
      fetch: () => true,
      fetchAll: () => {},
      release,
    };
    for (const read of reads) policy.onRead({ outcome: 'hit', ...read }, pager);
    return bytes / MiB;
  }
  const pass = scan(0, 64 * MiB, MiB);

  test('is given up on a quick link, but for the last few MiB', () => expect(releasedBy(pass)).toBe(60));

  test.each([
    ['the file fits the cache', { size: 200 * MiB }],
    ['the link is slower', { bandwidth: 125e6, allowance: 16 * MiB }],
    ['the cache would take long to fill again', { size: 100 * SIZE, allowance: 10 * SIZE }],
  ])('is kept if %s', (_, settings) => expect(releasedBy(pass, settings)).toBe(0));

  test('is kept once the job has come back for some', () => {
    const back = { offset: 5 * MiB, length: 100, outcome: 'miss' };
    expect(releasedBy([...pass, back, ...scan(64 * MiB, 64 * MiB, MiB)])).toBe(60);
  });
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

test("the meter shares out the link's time in use between requests that overlap", () => {
  const meter = new LinkMeter();
  const finish = (flight, at) => {
    meter.received(flight, 1000, at);
    return meter.end(flight, at).busySeconds;
  };
  const [first, second] = [meter.begin(1000, 1), meter.begin(1000, 2)];
  expect([finish(first, 3), finish(second, 4), finish(meter.begin(1000, 10), 13)]).toEqual([2, 1, 3]);
});

test('the meter finds the bandwidth from requests that overlap but do not fill the link', () => {
  const meter = new LinkMeter();
  const [small, large] = [meter.begin(1000, 0), meter.begin(200_000, 0)];
  meter.received(small, 1000, 0.1);
  meter.end(small, 0.1);
  meter.received(large, 200_000, 0.12);
  meter.end(large, 0.12);
  expect(meter.bandwidth / 10e6).toBeCloseTo(1, 1);
});

function meterAfterBurst(count, length, seconds) {
  const meter = new LinkMeter();
  const first = meter.begin(1, 0);
  meter.received(first, 1, 0.15);
  meter.end(first, 0.15);
  for (const flight of Array.from({ length: count }, () => meter.begin(length, 1))) {
    meter.received(flight, 1, 1 + Math.max(0.15, seconds - 0.01));
    meter.received(flight, length - 1, 1 + seconds);
    meter.end(flight, 1 + seconds);
  }
  return meter;
}

test('small replies lower the guessed bandwidth only if they have had to queue for long', () => {
  const guessed = new LinkMeter().bandwidth;
  expect(meterAfterBurst(6, 32 * KiB, 0.152).bandwidth).toBeGreaterThanOrEqual(guessed);
  expect(meterAfterBurst(6, 32 * KiB, 0.31).bandwidth, 'on new connections').toBe(guessed);
  expect(meterAfterBurst(32, 32 * KiB, 1.2).bandwidth).toBeLessThan(guessed / 2);
});

test('a burst of small replies shows the bandwidth', () => {
  expect(meterAfterBurst(128, 16 * KiB, 0.17).bandwidth / 105e6).toBeCloseTo(1, 1);
});
