import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { gridWith } from '../grid.ts';
import { addClient } from '../server/harness.ts';
import { enter, newPage, press, see, visit } from './browser.ts';

const MARKUP = '<img src=x id=planted onerror=alert(1)>';

function withCertificate({ client, profile }) {
  return {
    clientCertificates: [
      { origin: client.url, certPath: join(profile, 'cert.pem'), keyPath: join(profile, 'key.pem') },
    ],
  };
}

test('markup in names, commands and output stays text', async () => {
  const { jobs, run, startPilot } = await gridWith({ [MARKUP]: MARKUP });
  startPilot();
  const { id } = await run(`cat '${MARKUP}'`, { name: MARKUP, project: MARKUP, inputs: [{ from: MARKUP }] });
  await jobs.submitCampaign({ name: MARKUP, steps: { a: { commands: [`: '${MARKUP}'`] } } }, 'k');
  const page = await enter((await jobs.link()).url);
  for (const place of [
    'jobs',
    `job?id=${id}`,
    'campaigns',
    'campaign?id=c1',
    'files',
    `files?path=${encodeURIComponent(MARKUP)}`,
    `enter?user=${MARKUP}`,
  ]) {
    await visit(page, place);
    await see(place.startsWith('job?') ? page.getByRole('region', { name: 'Output' }) : page, MARKUP);
    expect(await page.locator('#planted').count()).toBe(0);
  }
});

test("a user's HTML, SVG or script never runs in the portal's origin", async () => {
  const script = "fetch('/files/ran', { method: 'PUT' })";
  const files = {
    'a.html': `<script>${script}</script>`,
    'a.svg': `<svg xmlns="http://www.w3.org/2000/svg" onload="${script}"/>`,
    'a.js': script,
  };
  const { jobs, client, home } = await gridWith(files);
  const page = await enter((await jobs.link()).url);
  for (const name of ['a.html', 'a.svg']) {
    await Promise.all([
      page.waitForEvent('download'),
      expect(page.goto(`${client.url}/files/${name}`)).rejects.toThrow(),
    ]);
  }
  await expect(page.evaluate("import('/files/a.js')")).rejects.toThrow();
  expect(existsSync(join(home, 'ran'))).toBe(false);
  const policy = (await client.send('GET', '/')).headers['content-security-policy'];
  expect(policy).toMatch(/^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
  expect(policy).not.toContain('unsafe');
});

test.each(['cookie', 'certificate'])("another site cannot act with the user's %s", async (credential) => {
  const grid = await gridWith({ secret: 'x' });
  const { url } = grid.client;
  const page =
    credential === 'cookie' ? await enter((await grid.jobs.link()).url) : await newPage(withCertificate(grid));
  await page.goto(`${url}/#/files`);
  await see(page, 'secret');

  const other = createServer((_, reply) => reply.writeHead(200, { 'content-type': 'text/html' }).end('<body>')).listen(
    0,
    '127.0.0.1',
  );
  await once(other, 'listening');
  onTestFinished(() => void other.close().closeAllConnections());
  const foreign = await page.context().newPage();
  for (const host of ['127.0.0.1', 'localhost']) {
    await foreign.goto(`http://${host}:${other.address().port}`);
    const outcomes = await foreign.evaluate(async (url) => {
      const body = JSON.stringify({ jobs: [{ commands: ['true'] }] });
      await fetch(`${url}/api/jobs`, { method: 'POST', mode: 'no-cors', credentials: 'include', body }).catch(() => {});
      return Promise.allSettled([fetch(`${url}/files/secret`, { credentials: 'include' })]);
    }, url);
    expect(outcomes).toMatchObject([{ status: 'rejected' }]);
    await foreign.setContent(`<form method=post action="${url}/files/planted?mkdir"><button>Go</button></form>`);
    await foreign.click('button');
    await see(foreign, "another site's page");
  }
  expect([(await grid.jobs.jobs({})).jobs, existsSync(join(grid.home, 'planted'))]).toEqual([[], false]);
});

test("one user never sees another's jobs or files", async () => {
  const { jobs, submit, data } = await gridWith({ private: 'x' });
  const id = await submit('echo private');
  await jobs.submitCampaign({ steps: { a: { commands: ['echo private'] } } }, 'k');
  await addClient(data, { name: 'bo' });
  const page = await enter((await jobs.link()).url);
  await visit(page, 'submit');
  await page.getByLabel('Commands').fill('private');
  await page.goto((await jobs.link('bo')).url);
  await press(page, 'Continue as bo');
  await see(page, 'No jobs yet');
  await visit(page, 'submit');
  expect(await page.getByLabel('Commands').inputValue()).toBe('');
  const places = {
    jobs: 'No jobs yet',
    'jobs?user=*': 'Only an operator',
    [`job?id=${id}`]: 'You have no job',
    campaigns: 'No campaigns yet',
    'campaign?id=c1': 'You have no campaign',
    files: 'This folder is empty',
    'files?path=../admin': 'does not exist',
    admin: 'Only an operator',
  };
  for (const [place, text] of Object.entries(places)) {
    await visit(page, place);
    await see(page, text);
    expect(await page.content()).not.toContain('private');
  }
});
