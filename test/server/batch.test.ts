import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { serve, writeFiles } from './harness.ts';

test('a batch gives the starts of files, up to the first that is not as it was asked for', async () => {
  const { client, home, data } = await serve();
  writeFiles(home, { a: 'first', 'b/c': 'second' });
  symlinkSync(data.accounts, join(home, 'out'));
  const [a, c] = await Promise.all(
    ['a', 'b/c'].map(async (path) => ({ path, etag: await client.etag(path), length: 5 })),
  );
  const batch = (wanted) => client.send('POST', '/batch', {}, JSON.stringify(wanted));

  expect((await batch([c, a])).text).toBe('seconfirst');
  expect((await batch([{ ...c, offset: 3, length: 3 }, a])).text).toBe('ondfirst');
  for (const odd of [{ etag: '"other"' }, { length: 7 }, { path: 'absent' }, { path: 'b' }, { path: 'out' }]) {
    expect((await batch([a, { ...c, ...odd }, a])).text).toBe('first');
  }
  expect((await batch([{ ...a, path: '../x' }])).outcome).toBe('400 bad-path');
  for (const wanted of [{}, [{ ...a, length: 5e6 }], Array(513).fill(a)])
    expect((await batch(wanted)).outcome).toBe('400 bad-request');
});
