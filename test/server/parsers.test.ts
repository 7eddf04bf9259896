import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseQuota } from '../../cli/users.ts';
import { Refusal, statusOfCode } from '../../server/errors.ts';
import { parseTarget } from '../../server/files/paths.ts';
import { View } from '../../server/files/view.ts';
import { parseContentRange, parseRange } from '../../server/http/ranges.ts';
import { parseContentDigest } from '../../server/http/request-body.ts';
import { parseCommit } from '../../server/store/commits.ts';
import { type Extent, ExtentSet, endOf, gapsBetween } from '../../server/store/extents.ts';
import { parsePieceLog } from '../../server/store/upload.ts';
import { pieceOf, SEED, sha256 } from './harness.ts';

const runs = { seed: SEED, numRuns: 2000 };

/** Text made of a format's own tokens finds more than random characters do. */
function soup(...tokens: string[]): fc.Arbitrary<string> {
  return fc.string({
    unit: fc.oneof({ arbitrary: fc.constantFrom(...tokens), weight: 9 }, fc.string({ maxLength: 2 })),
  });
}

/** What `parse` returns, or nothing if it refuses. Any other exception fails the test. */
function unlessRefused<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    if (error instanceof Refusal && error.status < 500) return undefined;
    throw error;
  }
}

function offsetsIn(extents: readonly Extent[]): number[] {
  return extents
    .flatMap(({ offset, length }) => Array.from({ length }, (_, index) => offset + index))
    .sort((a, b) => a - b);
}

test('Range selects exactly the bytes that RFC 9110 says, each once', () => {
  const position = fc.nat(30);
  const spec = fc.oneof(
    fc.tuple(position, position).map(([first, extra]) => ({
      text: `${first}-${first + extra}`,
      has: (at: number) => at >= first && at <= first + extra,
    })),
    position.map((first) => ({ text: `${first}-`, has: (at: number) => at >= first })),
    position.map((count) => ({ text: `-${count}`, has: (at: number, size: number) => at >= size - count })),
  );
  const property = fc.property(fc.array(spec, { minLength: 1, maxLength: 4 }), fc.nat(25), (specs, size) => {
    const wanted = offsetsIn([{ offset: 0, length: size }]).filter((at) => specs.some(({ has }) => has(at, size)));
    expect(offsetsIn(parseRange(`bytes=${specs.map(({ text }) => text).join(', ')}`, size) ?? [])).toEqual(wanted);
  });
  fc.assert(property, runs);
});

test('any Range or Content-Range is refused or lies within bounds', () => {
  const numbers = soup('0', '7', '99999999999999999', '-', '-', ',', '/', '*', ' ', '1e3', '0x1', '.');
  const property = fc.property(numbers, (text) => {
    for (const range of unlessRefused(() => parseRange(`bytes=${text}`, 100)) ?? []) {
      expect(range.offset >= 0 && range.length > 0 && endOf(range) <= 100).toBe(true);
    }
    const range = unlessRefused(() => parseContentRange(`bytes 0-${text}`));
    if (range)
      expect(Number.isSafeInteger(range.length) && range.length > 0 && endOf(range) <= (range.total ?? 2 ** 53)).toBe(
        true,
      );
  });
  fc.assert(property, runs);
});

test('any URL is refused or names a plain relative path', () => {
  const property = fc.property(
    soup('/', '.', '..', '%2e', '%2F', '%00', '%', '%ed%a0%80', '?', '=', '&', 'a'),
    (text) => {
      const path = unlessRefused(() => parseTarget(`/files/${text}`))?.path;
      if (path) expect(path.split('/').filter((name) => /^\.{0,2}$|\0/.test(name))).toEqual([]);
    },
  );
  fc.assert(property, runs);
});

test('Content-Digest gives the SHA-256 member or a refusal', () => {
  const digest = sha256('x');
  expect(parseContentDigest(`sha-512=:AAAA:, sha-256=:${digest.slice(0, -1)}:;q=1`)).toBe(digest);
  const property = fc.property(soup('sha-256=', 'sha-512=', `:${digest}:`, ':AAAA:', ',', ' ', ';'), (header) => {
    const parsed = unlessRefused(() => parseContentDigest(header));
    if (parsed !== undefined) expect([parsed, header.includes(`sha-256=:${digest}:`)]).toEqual([digest, true]);
  });
  fc.assert(property, runs);
});

test('any commit is refused or has its pieces in order within its size', () => {
  const mostly = <T>(valid: fc.Arbitrary<T>) =>
    fc.oneof({ arbitrary: valid, weight: 12 }, fc.jsonValue({ maxDepth: 1 }));
  const count = mostly(fc.nat(12));
  const piece = fc.record({ offset: count, length: count, sha256: fc.constant(sha256('')) });
  const file = fc.record({
    path: mostly(fc.string()),
    upload: mostly(fc.uuid()),
    pieces: mostly(fc.array(piece, { maxLength: 2 })),
    size: count,
    keep: count,
    ifMatch: fc.string(),
  });
  let accepted = 0;
  const property = fc.property(
    mostly(fc.record({ key: mostly(fc.uuid()), files: mostly(fc.tuple(mostly(file))) })),
    (value) => {
      const commit = unlessRefused(() => parseCommit(Buffer.from(JSON.stringify(value)), new View('/home', [])));
      for (const { pieces, size, keep } of commit?.files ?? []) {
        accepted++;
        expect(offsetsIn([...pieces, ...gapsBetween(pieces, size)])).toEqual(offsetsIn([{ offset: 0, length: size }]));
        expect(keep).toBeLessThanOrEqual(size);
      }
    },
  );
  fc.assert(property, runs);
  expect(accepted).toBeGreaterThan(100);
});

test('a piece log cut anywhere and continued yields only whole records', () => {
  const [first, later] = [pieceOf(0, 'first'), pieceOf(9, 'later')];
  const header = '{"version":1}';
  const log = `${header}\n${JSON.stringify(first)}`;
  for (let cut = header.length; cut <= log.length; cut++) {
    expect(parsePieceLog(`${log.slice(0, cut)}\n${JSON.stringify(later)}`)).toEqual(
      cut === log.length ? [first, later] : [later],
    );
  }
  expect(parsePieceLog(log.replace('1', '2'))).toEqual([]);
});

test('an ExtentSet agrees with a set of numbers', () => {
  const extent = fc.record({ offset: fc.nat(40), length: fc.integer({ min: 1, max: 9 }) });
  const property = fc.property(fc.array(extent), (extents) => {
    const set = new ExtentSet();
    const model = new Set<number>();
    for (const added of extents) {
      expect(set.missing(added)).toBe(offsetsIn([added]).filter((at) => !model.has(at)).length);
      set.add(added);
      for (const at of offsetsIn([added])) model.add(at);
    }
    expect([set.bytes, offsetsIn(set.extents)]).toEqual([model.size, [...model].sort((a, b) => a - b)]);
  });
  fc.assert(property, runs);
});

test('quotas are read in binary units, and nonsense is refused', () => {
  expect(['0', '12', '1k', '1.5 MiB', '2GB', 'None'].map(parseQuota)).toEqual([
    0,
    12,
    1024,
    1.5 * 2 ** 20,
    2 ** 31,
    undefined,
  ]);
  for (const text of ['', '-1', '5X', '1,5G', '999999P']) expect(() => parseQuota(text)).toThrow('a quota is a size');
});

test('the manual lists every error code with its status', () => {
  const manual = readFileSync(new URL('../../docs/protocol.md', import.meta.url), 'utf8');
  const rows = [...manual.matchAll(/^\| (\d{3}) +\| `([a-z-]+)`/gm)].map(([, status, code]) => [code, Number(status)]);
  expect(Object.fromEntries(rows)).toEqual(statusOfCode);
});
