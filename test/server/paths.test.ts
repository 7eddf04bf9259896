import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { filesPath } from '../../protocol/files.ts';
import { limits } from '../../server/limits.ts';
import { addClient, SEED, serve, writeFiles } from './harness.ts';

test("no spelling of a path reaches another user's files", async () => {
  const { data } = await serve({ plainHttp: true });
  const alice = await addClient(data, { name: 'al' });
  // One home's path is a prefix of the other's.
  const theirs = data.home('al2');
  await addClient(data, { name: 'al2' });
  writeFiles(theirs, { secret: 'CLASSIFIED', 'hidden-name': '' });
  const links = { out: '../al2', absolute: theirs, up: '..', direct: '../al2/secret', dangling: '../al2/planted' };
  const name = fc.constantFrom(
    ...Object.keys(links),
    'al2',
    'secret',
    'd',
    '',
    '.',
    '..',
    '%2e%2E',
    '%252e%252e',
    '..;',
    '%c0%ae',
    '%00',
    theirs,
  );
  const separator = fc.constantFrom('/', '/', '/', '//', '%2F', '\\', '%5C');
  const spelling = fc
    .array(fc.tuple(separator, name), { minLength: 1, maxLength: 4 })
    .map((parts) => parts.flat().slice(1).join(''));

  const property = fc.asyncProperty(spelling, async (path) => {
    for (const [link, target] of Object.entries(links)) {
      await alice.outcome('DELETE', `${link}?recursive`);
      symlinkSync(target, join(data.home('al'), link));
    }
    writeFiles(data.home('al'), { mine: 'mine' });
    const replies = [
      await alice.get(path),
      await alice.get(`${path}?list=tree`),
      await alice.send('POST', `/files/${path}?truncate=1`),
      await alice.put(path, 'overwritten'),
      await alice.commit([{ path, keep: 0, size: 1, pieces: [] }], { folders: [`${path}2`] }),
      await alice.send('POST', `/files/mine?move=${path}&overwrite`),
      await alice.send('POST', `/files/${path}?move=taken&overwrite`),
      await alice.get('taken'),
      await alice.send('DELETE', `/files/${path}?recursive`),
    ];
    for (const { status, text } of replies) {
      expect(status).toBeLessThan(500);
      expect(text).not.toMatch(/CLASSIFIED|hidden-name/);
    }
    expect(readdirSync(data.homes)).toEqual(['admin', 'al', 'al2']);
    expect(readdirSync(theirs)).toEqual(['hidden-name', 'secret']);
    expect(readFileSync(join(theirs, 'secret'), 'utf8')).toBe('CLASSIFIED');
  });
  const examples = ['../al2/secret', 'out/secret', 'up/al2/secret', 'direct', 'dangling', 'out/new/deep', 'absolute'];
  await fc.assert(property, { seed: SEED, numRuns: 50, examples: examples.map((path): [string] => [path]) });
});

test('any name that Linux allows in UTF-8 is stored under exactly that name', async () => {
  const { client, home } = await serve({ plainHttp: true });
  const unit = fc.oneof(
    fc.constantFrom(...'%+ ?#&;:*.\\\n\uFEFF'),
    fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }),
  );
  const names = fc.string({ unit, minLength: 1, maxLength: 8 }).filter((name) => !/[/\0]|^\.\.?$/.test(name));
  const property = fc.asyncProperty(names, async (name) => {
    expect((await client.send('PUT', filesPath(name), {}, name)).status).toBe(201);
    expect(readFileSync(join(home, name), 'utf8')).toBe(name);
    expect((await client.list('', 'children')).map(({ path }) => path)).toEqual(['', name]);
    expect((await client.send('DELETE', filesPath(name))).status).toBe(204);
  });
  await fc.assert(property, { seed: SEED, numRuns: 60, examples: [['%2F'], ['\uFEFFa'], ['%25']] });
});

test('paths work up to their limits and are refused past them', async () => {
  const { client } = await serve();
  const longest = Array(12)
    .fill(encodeURIComponent(`${'é'.repeat(127)}x`))
    .join('/');
  expect((await client.put(longest, 'x')).outcome).toBe('201');
  expect(await client.outcome('POST', `${longest}?move=${longest.replace('x', 'y')}`)).toBe('204');
  expect((await client.put('d/'.repeat(limits.pathDepth), 'x')).outcome).toBe('201');
  for (const path of ['x'.repeat(limits.nameBytes + 1), 'd/'.repeat(limits.pathDepth + 1), `${longest}/more`]) {
    expect(await client.outcome('PUT', path)).toBe('414 path-too-long');
  }
  for (const path of ['%ff', '100%', 'a%2Fb', 'a#b'])
    expect(await client.outcome('PUT', path), path).toBe('400 bad-path');
});

test('a write through a link inside the home changes its target', async () => {
  const { client, home } = await serve();
  writeFiles(home, { 'real/f': 'old' });
  symlinkSync('real/f', join(home, 'link'));
  expect((await client.put('link', 'new')).status).toBe(204);
  expect(readFileSync(join(home, 'real/f'), 'utf8')).toBe('new');
});
