import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseHeaders } from '../../cli/run/headers.ts';
import { parseAddress } from '../../protocol/http/address.ts';
import { parseInput, parseOutput } from '../../protocol/jobs/file-options.ts';
import { madeOf, RUNS, unlessRefused } from '../protocol/fuzzing.ts';
import { scratchFolder, writeFiles } from '../server/harness.ts';

describe('inputs and outputs', () => {
  test.each([
    ['data/a.db', 'a.db', 'data/a.db'],
    ['db=~/data//a.db', 'db', 'data/a.db'],
    ['photos/', 'photos', 'photos'],
    ['year\\=2004', 'year=2004', 'year=2004'],
    ['https://a.test/my%20file?sig=a=b', 'my file', { target: '/my%20file?sig=a=b' }],
    ['x/y=https://a.test/?id=7', 'x/y', { target: '/?id=7' }],
  ])('-i %s', (text, name, from) => {
    expect(parseInput(text)).toMatchObject({ name, from });
  });

  test.each([
    ['../a=b', 'inside the folder'],
    ['a=../b', 'leads out of your home'],
    ['a=', 'name a file or folder'],
    ['https://a.test/', 'does not end in a file name'],
    ['s3://bucket/key?version=7', 's3:// is not supported'],
  ])('-i %s is refused', (text, complaint) => {
    expect(() => parseInput(text)).toThrow(complaint);
  });

  test.each([
    ['db', 'data/a.db'],
    ['tree/x', 'far/tree/x'],
    ['new', 'new'],
    ['out/new=results/', 'results/new'],
  ])('-o %s goes to %s', (text, to) => {
    expect(parseOutput(text, ['db=data/a.db', 'far/tree'].map(parseInput)).to).toBe(to);
  });

  test('an output is not a URL of any kind', () => {
    for (const text of ['a=s3://b/c', 'https://a.test/?a=b'])
      expect(() => parseOutput(text, [])).toThrow('not to a URL');
  });

  test('no name leads out of the folder, and no path out of the home', () => {
    const text = madeOf('http://a.test/', '..', '../', '%2e%2e', '%2F', '%00', '\\=', ...'a./=~?');
    fc.assert(
      fc.property(text, text, (first, second) => {
        const input = unlessRefused(() => parseInput(first));
        const output = unlessRefused(() => parseOutput(second, input ? [input] : []));
        for (const name of [input?.name, output?.name])
          if (name !== undefined) expect(name).not.toMatch(/^$|^\/|(^|\/)\.\.(\/|$)/);
        for (const path of [input?.from, output?.to])
          if (typeof path === 'string') expect(path).not.toMatch(/^\/|(^|\/)\.\.?(\/|$)/);
      }),
      RUNS,
    );
  });
});

describe('headers', () => {
  const parse = (options: string[], urls = ['https://a.test/x']) =>
    Object.fromEntries(parseHeaders(options, urls.map(parseAddress)));

  test('a value may hold colons and equals signs', () => {
    expect(parse(['Cookie:id=a:b'])).toEqual({ 'https://a.test': { cookie: 'id=a:b' } });
  });

  test('with several servers, each header names its own', () => {
    const urls = ['https://a.test/x', 'http://[::1]:81/x', 'http://[::1]:82/x'];
    expect(parse(['A.test=K: 1', '[::1]:82=K: 2'], urls)).toEqual({
      'https://a.test': { k: '1' },
      'http://[::1]:82': { k: '2' },
    });
    expect(() => parse(['K: 1'], urls)).toThrow('Say which gets the header');
  });

  test('a file may come from Windows, and have comments', () => {
    const folder = scratchFolder();
    writeFiles(folder, { good: '\ufeff# keys\r\n\r\n A:\t1 \r\nB: 2', bad: 'A: 1\nhush\n' });
    expect(parse([`@${join(folder, 'good')}`])).toEqual({ 'https://a.test': { a: '1', b: '2' } });
    expect(() => parse([`@${join(folder, 'bad')}`])).toThrow(/bad, line 2: a header is written/);
  });

  test.each([
    [['Range: bytes=0-1'], 'mig sets Range itself'],
    [['K: a\r\nHost: b'], 'a header is written'],
    [['K: a\u200bb'], 'not printable ASCII'],
    [['K: 1', 'k: 2'], 'given twice'],
    [['b.test=K: 1'], 'no input is a URL on b.test'],
    [['@/dev/null'], 'holds no header'],
    [['@/dev/null/x'], 'cannot read headers'],
  ])('%j is refused', (options, complaint) => {
    expect(() => parse(options)).toThrow(complaint);
  });

  test('what is accepted is one line on the wire, and no message repeats a value', () => {
    const text = madeOf('a.test', 'Key', '443', ...':= \t\r\n[]é');
    fc.assert(
      fc.property(text, text, (before, after) => {
        const headers = unlessRefused(() => parse([`${before.replaceAll('@', '')}:${after}`]));
        for (const pair of Object.entries(headers?.['https://a.test'] ?? {}))
          expect(pair.join(': ')).toMatch(/^[!-9;-~]+: [ -~]*$/);
        try {
          parse([`Key:${before}hush${after}`]);
        } catch (error) {
          expect((error as Error).message).not.toContain('hush');
        }
      }),
      RUNS,
    );
  });
});
