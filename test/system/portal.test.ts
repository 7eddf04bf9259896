import { execFileSync } from 'node:child_process';
import { appendFileSync, existsSync, mkdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { EXAMPLES } from '../../server/portal/app/jobs/examples.ts';
import { gridWith, watchPilot } from '../grid.ts';
import { inProject, md5, noise } from '../jobs.ts';
import { scratchFolder, writeFiles } from '../server/harness.ts';
import {
  answer,
  downloaded,
  enter,
  follow,
  newPage,
  press,
  revealed,
  see,
  seriousViolations,
  visit,
} from './browser.ts';

const MiB = 1024 * 1024;
const PATIENTLY = { timeout: 60_000 };

async function portalWith(files = {}, browserOptions = {}) {
  const grid = await gridWith(files);
  return { ...grid, page: await enter((await grid.jobs.link()).url, browserOptions) };
}

const pickFiles = async (page, button: string, files) => {
  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), press(page, button)]);
  await chooser.setFiles(files);
};

test('a new user follows an invitation, uploads a file, submits a job, watches it run and downloads the result', async () => {
  const { page: operator, startPilot, jobs } = await portalWith();
  await follow(operator, 'Manage');
  await press(operator, 'Add user');
  await answer(operator, 'Add', { Name: 'ada' });
  const invitation = await revealed(operator, 'Link for ada');

  const page = await enter(invitation);
  await see(page, 'No jobs yet');
  await follow(page, 'Upload your data');
  const data = noise(9 * MiB);
  await pickFiles(page, 'Upload files', { name: 'data.bin', mimeType: 'application/octet-stream', buffer: data });
  await see(page, 'Uploaded 1 file');

  await follow(page, 'New job');
  const commands =
    'trap \'go=1\' USR1; tail -c 1000 data.bin | md5sum > sum; echo half way\nuntil [ "$go" ]; do sleep 0.05; done';
  for (const [label, value] of Object.entries({ Commands: commands, Inputs: 'data.bn', Outputs: 'sum' }))
    await page.getByLabel(label).fill(value);
  await press(page, 'Submit');
  await see(page, 'The input "data.bn" does not exist');
  await page.getByLabel('Inputs').fill('data.bin');
  await press(page, 'Submit');
  await see(page, 'No pilot is connected');
  startPilot();
  await see(page.getByRole('region', { name: 'Output' }), 'half way');
  await jobs.signal('1', 'USR1');
  await page.getByRole('img', { name: 'data.bin was read in 1 of 200 equal parts' }).waitFor();
  expect(String(await downloaded(page, () => follow(page, 'Download sum')))).toContain(md5(data.subarray(-1000)));

  const late = await newPage();
  await late.goto(invitation);
  await press(late, 'Continue as ada');
  await see(late, 'This link has been used');
});

test('an operator adds a resource and sees it come online, and defines a group and an environment', async () => {
  const { page, jobs } = await portalWith();
  await follow(page, 'Manage');
  await press(page, 'Add group');
  await answer(page, 'Add', { Name: 'physics', Members: 'admin' });
  await press(page, 'Add runtime environment');
  await answer(page, 'Add', { Name: 'r/4', Variables: 'R_HOME=/opt/r' });
  await see(page, 'R/4');
  expect(await jobs.environments()).toMatchObject([
    { variables: [{ name: 'R_HOME', value: '/opt/r' }], offeredBy: ['*'] },
  ]);

  await follow(page, 'Resources');
  await press(page, 'Add resource');
  await answer(page, 'Add', { Name: 'cluster', Groups: 'physics' });
  const command = await revealed(page, 'Start command for cluster');
  const card = page.getByRole('region', { name: 'cluster', exact: true });
  await see(card, 'Offline');
  const folder = scratchFolder();
  const pilot = watchPilot('sh', ['-c', `${command} --slots 3 --idle 60`], {
    env: { PATH: process.env.PATH, HOME: folder, TMPDIR: folder },
  });
  await see(card, 'Online');
  await see(card, '1 pilot with 3 cores');
  await press(card, 'Remove cluster');
  await answer(page, 'Remove');
  await pilot.exited;
});

test('a user gets a profile and a token, revokes the token, and signs out', async () => {
  const { page, client, data } = await portalWith({ file: 'x' });
  await follow(page, /^Account/);
  const [file, home] = [join(scratchFolder(), 'admin.migprofile'), scratchFolder()];
  writeFileSync(file, await downloaded(page, () => press(page, 'Download profile')));
  // The server is in this process, so nothing that calls it may block.
  const run = (program: string, ...words: string[]) =>
    watchPilot(program, words, { env: { PATH: process.env.PATH, HOME: home } }).exited;
  expect(await run(process.execPath, inProject('bin/mig.js'), 'login', file)).toBe(0);
  expect(await run(process.execPath, inProject('bin/mig.js'), 'stat', 'file')).toBe(0);

  await press(page, 'New token');
  await answer(page, 'Make token', { 'What it is for': 'nightly' });
  const header = `Authorization: Bearer ${await revealed(page, 'Your token')}`;
  const curl = () =>
    run('curl', '-fsS', '--cacert', join(data.authority, 'cert.pem'), '-H', header, `${client.url}/files/file`);
  expect(await curl()).toBe(0);
  await press(page, 'Revoke nightly');
  await answer(page, 'Revoke');
  await see(page, 'You have no tokens');
  expect(await curl()).toBe(22);
  await press(page, 'Sign out');
  await see(page, 'Sign in to MiG');
});

test('files are previewed, edited, renamed, moved and deleted', async () => {
  const { page, home, read } = await portalWith({
    'notes.txt': '\ufeffone\r\ntwo\r\n',
    huge: 'first line\n'.repeat(10_000),
  });
  truncateSync(join(home, 'huge'), 100e9);
  appendFileSync(join(home, 'huge'), 'last line\n'.repeat(10_000));
  await visit(page, 'files?path=huge');
  await see(page, 'first line');
  await press(page, 'End');
  await see(page, 'last line');

  await visit(page, 'files?path=notes.txt');
  const edit = async (added: string, meanwhile = () => {}) => {
    await press(page, 'Edit');
    await page.getByRole('textbox').press('Control+End');
    await page.keyboard.type(added);
    meanwhile();
    await press(page, 'Save');
  };
  await edit('three\n');
  await see(page.getByRole('region', { name: 'Text of the file' }), 'three');
  expect(read('notes.txt')).toBe('\ufeffone\r\ntwo\r\nthree\r\n');
  await edit('mine', () => writeFiles(home, { 'notes.txt': 'theirs' }));
  await see(page, 'so it was not saved');
  await press(page, 'Discard');

  await follow(page, 'Files');
  await press(page, 'Rename notes.txt');
  await answer(page, 'Rename', { 'New name': 'huge' });
  await see(page.getByRole('dialog'), 'exists');
  await answer(page, 'Rename', { 'New name': 'a#b?c%20+.txt' });
  await page.getByLabel('Select a#b').check();
  await press(page, 'Move');
  await answer(page, 'Move', { 'To the folder': 'old/stuff' });
  await page.getByRole('link', { name: 'old' }).waitFor();
  expect(read('old/stuff/a#b?c%20+.txt')).toBe('theirs');
  await press(page, 'Delete old');
  await page.keyboard.press('Escape');
  expect(existsSync(join(home, 'old'))).toBe(true);
  await press(page, 'Delete old');
  await answer(page, 'Delete');
  await expect.poll(() => existsSync(join(home, 'old')), PATIENTLY).toBe(false);
});

test('a dropped folder is uploaded, and an upload that was cut off sends only the rest', async () => {
  const { page, home, read } = await portalWith();
  const local = scratchFolder();
  const large = noise(20 * MiB);
  writeFiles(local, { 'set/a/b.txt': 'b', 'set/empty.txt': '', large });
  mkdirSync(join(local, 'set/hollow'));
  await follow(page, 'Files');
  const { x, y } = await page.getByText('This folder is empty').boundingBox();
  const session = await page.context().newCDPSession(page);
  for (const type of ['dragEnter', 'dragOver', 'drop']) {
    await session.send('Input.dispatchDragEvent', {
      type,
      x,
      y,
      data: { items: [], files: [join(local, 'set')], dragOperationsMask: 1 },
    });
  }
  await see(page, 'Uploaded 2 files');
  expect([read('set/a/b.txt'), read('set/empty.txt'), existsSync(join(home, 'set/hollow'))]).toEqual(['b', '', true]);

  let allowed = 3;
  const stored: string[] = [];
  await page.route('**/uploads/*', (route) =>
    route.request().method() === 'PUT' && allowed-- <= 0 ? route.abort() : route.continue(),
  );
  page.on(
    'response',
    (response) => response.request().method() === 'PUT' && stored.push(response.request().headers()['content-range']),
  );
  await pickFiles(page, 'Upload files', join(local, 'large'));
  await see(page, '12 MiB of 20 MiB. Waiting for the server');
  page.once('dialog', (dialog) => dialog.accept());
  await page.reload();
  await see(page, '12 MiB of 1 unfinished upload');
  allowed = Number.POSITIVE_INFINITY;
  await pickFiles(page, 'Upload files', join(local, 'large'));
  await see(page, 'Uploaded 1 file');
  expect([stored.length, md5(readFileSync(join(home, 'large')))]).toEqual([5, md5(large)]);
});

test('a refused upload leaves nothing staged, and a folder called ~ is not the home', async () => {
  const { page, client } = await portalWith({ '~/inner/x': '' });
  await follow(page, 'Files');
  await follow(page, '~');
  await page.getByRole('link', { name: 'inner' }).waitFor();
  await pickFiles(page, 'Upload files', { name: 'inner', mimeType: 'text/plain', buffer: Buffer.from('a file') });
  await answer(page, 'Replace');
  await see(page, 'could not be uploaded');
  expect((await client.send('GET', '/uploads')).text).toBe('{"uploads":[]}');
});

test('the editor shows an error at its line, and every example runs', async () => {
  const { page, startPilot } = await portalWith();
  startPilot();
  await visit(page, 'submit?with=editor');
  await page.getByLabel('Job file').fill('::EXECUTE::\ntrue\n\n::MEMROY::\n1\n');
  await page.getByRole('button', { name: /^Line 4 .*MEMORY/ }).waitFor();
  await page.getByLabel('Job file').fill('');
  for (const name of Object.keys(EXAMPLES)) {
    await visit(page, 'submit?with=editor');
    await press(page, name);
    await press(page, 'Submit');
    await see(page.locator('.page-head'), 'Finished');
  }
  await visit(page, 'campaign?id=c2');
  await expect
    .poll(() => page.locator('.graph g').evaluateAll((nodes) => nodes.map((node) => node.classList[0])))
    .toEqual(['finished', 'finished', 'skipped']);
});

test('100,000 files and 30,000 jobs put no more in the page than a few do, and can all be reached', async () => {
  const { page, home, jobs } = await portalWith();
  execFileSync('sh', ['-c', 'seq 100000 | xargs touch'], { cwd: home });
  await jobs.submit({
    key: 'k',
    jobs: Array.from({ length: 30_000 }, (_, n) => ({ name: `job-${n + 1}`, commands: ['true'] })),
  });
  const elements = () => page.locator('*').count();
  await see(page, 'job-30000');
  await press(page, 'Older');
  await see(page, 'job-29950');
  expect(await elements()).toBeLessThan(2000);
  await page.getByLabel('Name').fill('job-299??');
  await see(page, 'job-29999');
  await page.getByLabel('Select all').check();
  await press(page, 'Select all that match');
  await see(page, '100 jobs selected');
  await press(page, 'Cancel');
  await answer(page, 'Cancel');
  await see(page, 'Cancelled 100 jobs');
  expect((await jobs.jobs({ state: 'CANCELED' })).jobs).toHaveLength(100);

  await follow(page, 'Files');
  await see(page, '100,000 items');
  await page.locator('.file-table').evaluate((table) => table.scrollTo(0, table.scrollHeight));
  await page.getByRole('link', { name: '100000', exact: true }).waitFor();
  expect(await elements()).toBeLessThan(3000);
}, 300_000);

test('every page passes the accessibility check, in light and in dark, and fits a phone', async () => {
  const { page, run, submit, jobs, startPilot } = await portalWith({ 'data/a.txt': 'text' });
  startPilot();
  await run('cat data/a.txt; false', { inputs: [{ from: 'data' }] });
  await submit('true', { requirements: 'Cpus > 100' });
  await jobs.submitCampaign(
    {
      steps: {
        a: { commands: ['true'] },
        b: { commands: ['sleep 100'], after: ['a'] },
        c: { commands: ['true'], after: ['b'] },
      },
    },
    'k',
  );
  const places = {
    jobs: 'cat data',
    'job?id=1': '1.stdout',
    'job?id=2': 'Resources left',
    campaigns: 'c1',
    'campaign?id=c1': 'running',
    files: 'job_output',
    'files?path=data/a.txt': 'text',
    'files?path=none': 'does not exist',
    submit: 'Commands',
    'submit?with=editor': 'It makes',
    monitor: 'Attempts',
    resources: 'Healthy',
    admin: 'No groups yet',
    account: 'This browser',
  };
  const faults: string[] = [];
  for (const [colorScheme, width] of [
    ['light', 1280],
    ['dark', 360],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    for (const [place, text] of Object.entries(places)) {
      await visit(page, place);
      await see(page.getByRole('main'), text);
      faults.push(...(await seriousViolations(page)));
      if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
        faults.push(`${place} is wider than ${width}`);
    }
    await page.getByRole('button', { name: 'New token' }).press('Enter');
    await page.getByRole('dialog').waitFor();
    faults.push(...(await seriousViolations(page)));
    await page.keyboard.press('Escape');
  }
  expect(faults).toEqual([]);
}, 300_000);
