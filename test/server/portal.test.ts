/** What the API does for the portal. The pages themselves are in the system suite. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { bodyOf, startGrid, User } from './grid-harness.ts';
import { Client, writeFiles } from './harness.ts';

async function portal() {
  const grid = await startGrid();
  const ca = readFileSync(join(grid.data.authority, 'cert.pem'));
  const stranger = new Client(grid.client.url, { ca });
  const signIn = (url: string) =>
    stranger.send('POST', '/session', {}, JSON.stringify(Object.fromEntries(new URLSearchParams(url.split('?')[1]))));
  const whoHas = async (headers) => JSON.parse((await stranger.send('GET', '/api/me', headers)).text).name;
  return {
    ...grid,
    signIn,
    whoHas,
    withToken: (token: string) => new User(new Client(grid.client.url, { ca, token })),
  };
}

test("a link makes one session, which is its connection's only while the cookie comes along", async () => {
  const { admin, signIn, whoHas, data } = await portal();
  await admin.call('POST', 'users', { name: 'ada' });
  const { url } = await admin.call('POST', 'links', { user: 'ada' });
  expect((await signIn(url.replace('user=ada', 'user=admin'))).status).toBe(401);
  const replies = await Promise.all([signIn(url), signIn(url)]);
  expect(replies.map(({ status }) => status).sort()).toEqual([200, 401]);
  const [cookie, ...attributes] = replies.flatMap(({ headers }) => headers['set-cookie'] ?? [])[0].split('; ');
  expect(attributes).toEqual(expect.arrayContaining(['HttpOnly', 'Secure', 'SameSite=Strict']));
  const secret = cookie.split('=')[1];
  expect(readFileSync(data.accounts, 'utf8')).not.toContain(secret);
  const bearer = { authorization: `Bearer ${secret}` };
  expect([await whoHas({ cookie }), await whoHas({}), await whoHas(bearer)]).toEqual(['ada', undefined, undefined]);
  expect(await whoHas({ cookie, 'mig-user': 'admin' })).toBeUndefined();
  await admin.call('POST', 'users/ada/renew');
  expect(await whoHas({ cookie }).catch(() => undefined)).toBeUndefined();
});

test('links and tokens expire', async () => {
  const { admin, signIn, withToken } = await portal();
  const [{ url }, { token }] = [
    await admin.call('POST', 'links', {}),
    await admin.call('POST', 'passes', { label: 'x', days: 1 }),
  ];
  expect((await withToken(token).call('GET', 'me')).name).toBe('admin');
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 25 * 3600_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  expect([(await signIn(url)).status, (await withToken(token).send('GET', 'me')).status]).toEqual([401, 401]);
});

test('a token makes no credentials, a user manages no users, and an operator cannot lock themselves out', async () => {
  const { admin, addUser, withToken } = await portal();
  const [script, user] = [withToken((await admin.call('POST', 'passes', { label: 'x' })).token), await addUser('bo')];
  const replies = [
    ...['links', 'passes', 'profile', 'users'].map((path) => script.send('POST', path, {})),
    user.send('POST', 'links', { user: 'admin' }),
    user.send('GET', 'users'),
    user.send('PATCH', 'users/bo', { operator: true }),
    admin.send('PATCH', 'users/admin', { operator: false }),
    admin.send('DELETE', 'users/admin'),
  ];
  for (const reply of await Promise.all(replies)) expect(reply.outcome).toBe('403 forbidden');
  await admin.call('PATCH', 'users/bo', { quotaBytes: 5 });
  expect(await user.call('GET', 'me')).toEqual({ name: 'bo', operator: false, quotaBytes: 5 });
  expect((await admin.send('POST', 'users', { name: 'bo' })).outcome).toBe('409 exists');
});

test("a job file finds its tables and sandboxes in the home, and nothing of the server's", async () => {
  const { admin, home, data, addPilot } = await portal();
  writeFiles(home, { 'rows.csv': 'Name;n\r\na;1\r\nb;2\r\n', 'bin/run': '' });
  const read = (text: string, submit = false) => admin.call('POST', 'job-files', { text, submit });
  expect(await read('table: rows.csv\ncommands: echo {name}')).toEqual({ findings: [], jobs: 2, warnings: [] });
  for (const line of [
    `table: ${data.accounts}`,
    'table: ../../accounts.json',
    'environment: [PATH]',
    'inputs: absent.txt',
  ]) {
    expect(await read(`commands: echo\n${line}`, true)).toEqual({
      findings: [expect.objectContaining({ level: expect.stringMatching(/error|refusal/), line: 2 })],
      warnings: [],
    });
  }
  expect((await read('Executable = "run"; InputSandbox = {"bin/run"};', true)).id).toBe('1');
  expect((await (await addPilot()).take()).inputs).toMatchObject([{ name: 'run', path: 'bin/run', executable: true }]);
  expect(bodyOf(await admin.send('GET', 'monitor')).running.at(-1)).toBe(1);
});
