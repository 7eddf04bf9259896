import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { HttpClient } from '../../protocol/http/client.ts';
import { lastStatusOf } from '../../protocol/http/transient.ts';
import { JobClient } from '../../protocol/jobs/client.ts';
import { jobSpecSchema } from '../../protocol/jobs/spec.ts';

test.each([
  [{ name: 'a/b' }, 'a slash'],
  [{ project: 'a\0' }, 'NUL'],
  [{ commands: ['a\0'] }, 'NUL'],
  [{ environment: [{ name: '1a', value: '' }] }, 'not start with a digit'],
  [{ environment: [{ name: 'a', value: '\0' }] }, 'NUL'],
])('a job with %j is refused in plain words', (fields, words) => {
  expect(jobSpecSchema.safeParse({ commands: ['true'], ...fields }).error?.issues[0]?.message).toContain(words);
});

test.each([429, 503])('a client that gives up keeps the status %i', async (status) => {
  const server = createServer((_, reply) => reply.writeHead(status).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = new HttpClient({ patienceMs: 0, notify: () => {} });
  onTestFinished(() => {
    client.close();
    server.close();
  });
  const jobs = new JobClient(client, `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  expect(await jobs.submit({ key: 'key', jobs: [] }).catch(lastStatusOf)).toBe(status);
});
