import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { SMTPServer } from 'smtp-server';
import { expect, onTestFinished, test } from 'vitest';
import { PATIENTLY, startGrid } from './grid-harness.ts';

async function listen(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test("a mail tells how a job ended, and the job's text stays text", async () => {
  const mails: { to: string[]; head: string; body: string }[] = [];
  const smtp = new SMTPServer({
    disabledCommands: ['STARTTLS'],
    disableReverseLookup: true,
    allowInsecureAuth: true,
    onAuth: ({ password }, _session, done) => done(password === 'p@ss' ? null : new Error('wrong'), { user: 'mig' }),
    async onData(stream, { envelope }, done) {
      const [head = '', ...body] = (await text(stream)).split('\r\n\r\n');
      mails.push({ to: envelope.rcptTo.map(({ address }) => address), head, body: body.join('\n') });
      done();
    },
  });
  await once(smtp.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => smtp.close());
  const server = `smtp://mig:p%40ss@127.0.0.1:${(smtp.server.address() as AddressInfo).port}`;
  const { admin, addPilot } = await startGrid({ mail: { server, from: 'mig@example.org', domains: ['example.org'] } });

  for (const mail of ['a@example.com', 'a@example.org\r\nBcc: b@example.org', 'a@example.org, b@example.org']) {
    expect((await admin.offer({ notify: [{ mail }] })).outcome).toBe('400 bad-job');
  }
  await admin.submit({ name: 'Bcc: b@example.org', notify: [{ mail: 'a@example.org' }] });
  await (await addPilot()).run({ ending: 'failed', exitCodes: [3], reason: 'x\r\n.\r\nBcc: c@example.org' });
  await expect.poll(() => mails, PATIENTLY).toHaveLength(1);
  expect(mails[0]).toMatchObject({ to: ['a@example.org'], body: expect.stringContaining('Exit code: 3') });
  expect(mails[0]?.head).toContain('Subject: MiG job 1 (Bcc: b@example.org): FAILED');
  expect(mails[0]?.head).not.toMatch(/^Bcc/m);
});

test('a webhook is called only at allowed hosts, follows no redirect, and is tried again after a restart', async () => {
  let strayCalls = 0;
  const forbidden = await listen((_request, response) => response.end(String(++strayCalls)));
  const bodies: string[] = [];
  const allowed = await listen(async (request, response) => {
    bodies.push(await text(request));
    response.writeHead(bodies.length === 1 ? 307 : 204, { location: `http://${forbidden}/` }).end();
  });
  const { admin, data, close } = await startGrid({ webhookHosts: [allowed] });
  for (const webhook of [`http://${forbidden}/`, `http://${allowed}@${forbidden}/`, 'http://127.0.0.1/']) {
    expect((await admin.offer({ notify: [{ webhook }] })).outcome).toBe('400 bad-job');
  }
  const id = await admin.submit({ notify: [{ webhook: `http://${allowed}/done` }] });
  const summary = await admin.call('POST', `jobs/${id}/cancel`);
  await expect.poll(() => bodies, PATIENTLY).not.toEqual([]);
  await close();
  await startGrid({ data: data.root, webhookHosts: [allowed] });
  await expect.poll(() => bodies.map((body) => JSON.parse(body)), PATIENTLY).toEqual([summary, summary]);
  expect(strayCalls).toBe(0);
});
