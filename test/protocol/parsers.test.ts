import { createServer } from 'node:net';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { MigError } from '../../protocol/errors.ts';
import { follow, parseAddress } from '../../protocol/http/address.ts';
import { Connection } from '../../protocol/http/connection.ts';
import { Dialer } from '../../protocol/http/dial.ts';
import { proxyFor } from '../../protocol/http/proxy.ts';
import { ReplyReader } from '../../protocol/http/reply-reader.ts';
import { Transient } from '../../protocol/http/transient.ts';
import { loadProfile } from '../../protocol/profile.ts';
import { describeReply } from '../../protocol/remote-file.ts';
import { formatDuration, formatSize, parseDuration, parseSize } from '../../protocol/units.ts';
import { scratchFolder, writeFiles } from '../server/harness.ts';
import { madeOf, RUNS, unlessRefused } from './fuzzing.ts';
import { listen, useProxies } from './mocks.ts';

describe('addresses', () => {
  const tail = madeOf('a.test', '[::1]', '127.0.0.1', ':80', '%2F', '%', '..', 'é', ...'/\\:@?#= \t\r\n\0');
  const url = fc
    .tuple(fc.constantFrom('http://', 'HTTPS://', 'http://a.test/', '//', ''), tail)
    .map((parts) => parts.join(''));

  test('whatever is accepted is safe to send, and names the host that a browser would ask', () => {
    const from = parseAddress('https://a.test/b/c?d');
    fc.assert(
      fc.property(url, (text) => {
        const address = unlessRefused(() => parseAddress(text));
        if (address) expect(address.origin).toBe(new URL(text).origin);
        for (const { host, target, label } of [address, unlessRefused(() => follow(from, text))].filter((a) => !!a)) {
          expect(`${host} ${target} ${label}`).toMatch(/^[!-~]+ \/[!-"$-~]* [!->@-~]+$/);
        }
      }),
      RUNS,
    );
  });

  test('no message shows a password or a query', () => {
    fc.assert(
      fc.property(tail, tail, (before, after) => {
        for (const text of [`http://me:${before}hush${after}@bad host/`, `http://bad host/?${before}hush${after}`]) {
          try {
            parseAddress(text);
          } catch (error) {
            expect((error as Error).message).not.toMatch(/hush|\p{Cc}/u);
          }
        }
      }),
      RUNS,
    );
  });

  test('any no_proxy can be read', () => {
    const entries = madeOf('127.0.0.1', '::1', 'a.test', '8', '999', ...'/:[]*.,% ');
    const address = fc.constantFrom('http://127.0.0.1', 'http://[::1]', 'http://a.test').map(parseAddress);
    fc.assert(
      fc.property(entries, address, (no_proxy, to) => void proxyFor(to, { http_proxy: 'p', no_proxy })),
      RUNS,
    );
  });
});

describe('replies', () => {
  const latin1 = (text: string): Buffer => Buffer.from(text, 'latin1');
  const body = fc.uint8Array({ minLength: 1, maxLength: 40 }).map((bytes) => Buffer.from(bytes).toString('latin1'));
  const wellFormed = fc
    .tuple(
      fc.array(body, { maxLength: 4 }),
      fc.boolean(),
      fc.constantFrom('', 'HTTP/1.1 103 Hints\r\nlink: a\r\n\r\n'),
      fc.constantFrom('', ';a=b'),
    )
    .map(([parts, chunked, interim, extension]) => {
      const content = parts.join('');
      const chunks = parts.map((part) => `${part.length.toString(16)}${extension}\r\n${part}\r\n`).join('');
      const rest = chunked
        ? `Transfer-Encoding: chunked\r\n\r\n${chunks}0\r\n${extension && 'a: b\r\n'}\r\n`
        : `Content-Length: ${content.length}\r\n\r\n${content}`;
      return { content, wire: `${interim}HTTP/1.1 200 OK\r\n${rest}` };
    });
  const junk = madeOf(
    '\r\n',
    '\n',
    '-5',
    'ffffffffffffffffff',
    '0',
    'content-length: 3\r\n',
    'HTTP/1.1 101 \r\n\r\n',
    '\x8a',
  );
  const damaged = fc
    .tuple(wellFormed, fc.nat(), fc.nat(4), junk)
    .map(([{ wire }, at, drop, put]) => wire.slice(0, at % wire.length) + put + wire.slice((at % wire.length) + drop));

  function parse(wire: string, step: number): { content: string; complete: boolean } {
    const result = { content: '', complete: false };
    const reader = new ReplyReader({
      onHead: () => {},
      onBody: (bytes) => (result.content += bytes.toString('latin1')),
      onComplete: () => (result.complete = true),
    });
    for (let at = 0; at < wire.length && !result.complete; at += step) reader.feed(latin1(wire.slice(at, at + step)));
    reader.end();
    return result;
  }

  test('a reply gives its body however it is split, and is complete only with its last byte', () => {
    fc.assert(
      fc.property(wellFormed, fc.integer({ min: 1, max: 300 }), fc.nat(), ({ content, wire }, step, cut) => {
        expect(parse(wire, step)).toEqual({ content, complete: true });
        expect(parse(wire.slice(0, cut % wire.length), step).complete).toBe(false);
      }),
      RUNS,
    );
  });

  test('a damaged reply means the same however it is split', () => {
    fc.assert(
      fc.property(damaged, (wire) => {
        expect(unlessRefused(() => parse(wire, 1))).toEqual(unlessRefused(() => parse(wire, wire.length)));
      }),
      RUNS,
    );
  });

  test.each(
    ['zz', '', '-5', '0x2', '2 2', 'f'.repeat(20), '0'.repeat(70_000)].map((size) => [size.slice(0, 20), size]),
  )('the chunk size "%s" is refused', (_, size) => {
    const wire = `HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n${size}\r\nab\r\n0\r\n\r\n`;
    expect(() => parse(wire, 1000)).toThrow('not valid HTTP');
  });

  test('a head cannot go on for ever', () => {
    for (const wire of ['HTTP/1.1 100 \r\n\r\n'.repeat(5000), `HTTP/1.1 200 OK\r\n${'a: b\r\n'.repeat(20_000)}`]) {
      expect(() => parse(wire, 1000)).toThrow('not valid HTTP');
    }
  });

  test('a connection settles on any bytes, as the reader alone would', async () => {
    useProxies({});
    let wire = '';
    const port = await listen(createServer((socket) => socket.once('data', () => socket.end(latin1(wire)))));
    const address = parseAddress(`http://127.0.0.1:${port}/`);
    const check = fc.asyncProperty(fc.oneof(damaged, damaged, body), async (bytes) => {
      wire = bytes;
      const connection = await Connection.open(new Dialer(address), new AbortController().signal);
      let content = '';
      const failure = await connection
        .send(
          { method: 'GET', address, headers: {}, stallMs: 60_000 },
          () => (part) => (content += part.toString('latin1')),
        )
        .catch((error) => error);
      connection.close();
      const expected = unlessRefused(() => parse(wire, wire.length));
      if (expected?.complete) expect([failure, content]).toEqual([undefined, expected.content]);
      else expect(failure instanceof Transient || failure instanceof MigError).toBe(true);
    });
    await fc.assert(check, { ...RUNS, numRuns: 500 });
  });

  test('a range that is accepted lies within the file and matches the length', () => {
    const number = fc.oneof(
      { weight: 8, arbitrary: fc.nat(6).map(String) },
      { weight: 1, arbitrary: madeOf('*', '-1', '1e3', '9'.repeat(20)) },
    );
    const range = fc.tuple(number, number, number).map(([first, last, size]) => `bytes ${first}-${last}/${size}`);
    const headers = fc.record(
      { 'content-range': range, 'content-length': fc.nat(6).map(String) },
      { requiredKeys: [] },
    );
    fc.assert(
      fc.property(fc.constantFrom(200, 203, 204, 206), headers, (status, headers) => {
        const reply = unlessRefused(() => describeReply({ status, headers }, 'file'));
        if (!reply) return;
        const { start, end = start, size = end } = reply;
        expect([start, end, size].every(Number.isSafeInteger) && start <= end && end <= size).toBe(true);
        expect(Number(headers['content-length'] ?? end - start)).toBe(end - start);
        expect(status === 200 || (status === 206 && start < end)).toBe(true);
      }),
      RUNS,
    );
  });
});

describe('units', () => {
  test('sizes and times are read as people write them', () => {
    expect(['1000', '4M', ' 1.5 GiB ', '512kb', '7b'].map(parseSize)).toEqual([1000, 4 << 20, 3 << 29, 512 << 10, 7]);
    expect(['0', '30', ' 30 ', '0.5', '5 min', '2H', '50ms'].map(parseDuration)).toEqual([
      0, 30e3, 30e3, 500, 300e3, 7200e3, 50,
    ]);
    expect([300e3, 90e3, 50].map(formatDuration)).toEqual(['5m', '90s', '50ms']);
    for (const text of ['', '-1', '1,5G', '1e3', '9'.repeat(400), '99999P'])
      expect(() => parseSize(text)).toThrow('not a size');
    for (const text of ['', '-1', '1,5m', '1.2.3', '5 parsecs'])
      expect(() => parseDuration(text)).toThrow('not a length');
  });

  test('any text is a usable number or is refused', () => {
    fc.assert(
      fc.property(madeOf('9'.repeat(30), 'iB', 'ms', ...'0159.- kMGPbshy'), (text) => {
        const [size = 0, duration = 0] = [parseSize, parseDuration].map((parse) => unlessRefused(() => parse(text)));
        expect(Number.isSafeInteger(size) && size >= 0 && Number.isFinite(duration) && duration >= 0).toBe(true);
      }),
      RUNS,
    );
  });

  test('a size that we print can be typed back', () => {
    fc.assert(
      fc.property(fc.nat(), (size) => Math.abs(parseSize(formatSize(size)) - size) <= size * 0.05 + 1),
      RUNS,
    );
  });
});

describe('profiles', () => {
  const load = (files: Record<string, string>) => {
    const folder = scratchFolder();
    writeFiles(folder, files);
    return loadProfile(folder);
  };

  test('one that was saved on Windows is read', () => {
    const text = '\ufeff{\r\n"url": "HTTP://127.0.0.1:81/",\r\n"token": "hush "\r\n}\r\n';
    expect(load({ 'profile.json': text })).toMatchObject({ url: 'http://127.0.0.1:81', token: 'hush' });
  });

  test.each([
    ['{"token": hush}', /profile.json is not valid JSON in UTF-8$/],
    ['null', /"url" in profile.json/],
    ['{"url": "http://a.test/mig", "token": "hush"}', /"url" in profile.json/],
    ['{"url": "http://a.test", "token": "hush\\r\\nx: y"}', /"token" in profile.json, as one word$/],
    ['{"url": "https://a.test"}', /ca.pem is not in PEM format/],
  ])('%s is refused by name', (text, complaint) => {
    expect(() => load({ 'profile.json': text, 'ca.pem': '' })).toThrow(complaint);
  });
});
