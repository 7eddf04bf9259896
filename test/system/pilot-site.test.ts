/** The pilot as a site starts it: by the printed command, unprivileged, with nothing installed. */
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { descendants } from '../../resource/processes.ts';
import { gridWith, jobClient, watchPilot } from '../grid.ts';
import { md5, noise } from '../jobs.ts';
import { MiB, scratchFolder, spawnServer } from '../server/harness.ts';
import { AS_NOBODY, need, needRoot } from './needs.ts';

const JOB = { inputs: [{ from: 'file' }], outputs: [{ name: 'copy' }] };

/** An account whose PATH has no Node. */
function bareAccount() {
  const home = scratchFolder();
  chmodSync(home, 0o777);
  mkdirSync(join(home, 'bin'));
  for (const tool of ['sh', 'curl', 'tar', 'sha256sum', 'mkdir', 'mv', 'rm', 'chmod', 'cat', 'sleep'])
    symlinkSync(`/bin/${tool}`, join(home, 'bin', tool));
  return { home, environment: ['env', '-i', `PATH=${home}/bin`, `HOME=${home}`, `TMPDIR=${home}`] };
}

/** A CONNECT proxy that cuts a tunnel when it has been idle. */
async function startProxy(serverPort: number, path: string) {
  const seen = { cuts: 0 };
  const proxy = createServer().on('connect', (request, client) => {
    if (request.url !== `127.0.0.1:${serverPort}`) return client.destroy();
    const server = connect(serverPort, '127.0.0.1', () => client.write('HTTP/1.1 200 OK\r\n\r\n'));
    server.setTimeout(1500, () => server.destroy()).on('timeout', () => seen.cuts++);
    for (const [from, to] of [
      [client, server],
      [server, client],
    ])
      from
        .on('error', () => {})
        .on('close', () => to.destroy())
        .pipe(to);
  });
  await once(proxy.listen(path), 'listening');
  onTestFinished(() => void proxy.close());
  return seen;
}

test('in a network namespace of its own, through a proxy that cuts idle connections', async () => {
  needRoot();
  need({ curl: 'curl', ip: 'iproute2' });
  const bytes = noise(20 * MiB);
  const { jobs, run, home, client } = await gridWith({ file: bytes });
  const account = bareAccount();
  const door = join(scratchFolder(), 'door');
  const seen = await startProxy(Number(new URL(client.url).port), door);

  // The namespace has only loopback, so nothing can connect in. Its one way out is a relay to the proxy.
  const relay = `net.createServer((a) => { const b = net.connect('${door}'); for (const [x, y] of [[a, b], [b, a]]) x.on('error', () => {}).on('close', () => y.destroy()).pipe(y); }).listen(3128, '127.0.0.1', () => console.log('up'))`;
  const namespace = spawn('unshare', [
    '--net',
    'sh',
    '-c',
    'ip link set lo up && exec "$0" -e "$1"',
    process.execPath,
    relay,
  ]);
  onTestFinished(() => void namespace.kill());
  await once(namespace.stdout, 'data');

  const { command } = await jobs.addResource({ name: 'bare' });
  const words = [
    `--net=/proc/${namespace.pid}/ns/net`,
    ...AS_NOBODY,
    ...account.environment,
    'https_proxy=http://127.0.0.1:3128',
    'sh',
    '-c',
  ];
  // One command serves many nodes at once, with one cache.
  const pilots = [1, 2, 3].map(() =>
    watchPilot('nsenter', [...words, `${command} --slots 1 --idle 20s`], { cwd: account.home }),
  );
  await expect
    .poll(async () => (await jobs.resources()).find(({ name }) => name === 'bare')?.pilots.length, { timeout: 90_000 })
    .toBe(3);
  await expect.poll(() => seen.cuts, { timeout: 30_000 }).toBeGreaterThan(2);

  expect(await run(['sleep 2', 'cat file > copy'], JOB), pilots[0].log).toMatchObject({
    state: 'FINISHED',
    attempts: 1,
    stderr: '',
  });
  expect(md5(readFileSync(join(home, 'copy')))).toBe(md5(bytes));
  expect(
    readdirSync(join(account.home, '.cache/mig/pilot'), { recursive: true }).filter((path) =>
      /partial|\/node$/.test(path),
    ),
  ).toEqual([expect.stringMatching(/^\w{64}\/node$/)]);
  expect(await Promise.all(pilots.map(({ exited }) => exited))).toEqual([0, 0, 0]);
}, 240_000);

test("the command refuses another server's script", async () => {
  need({ curl: 'curl' });
  const [ours, other] = [await gridWith(), await gridWith()];
  const { command } = await ours.jobs.addResource({ name: 'pinned' });
  const pilot = watchPilot('sh', ['-c', command.replace(ours.client.url, other.client.url)], {
    env: { PATH: process.env.PATH },
  });
  expect(await pilot.exited).toBe(1);
  expect(pilot.log).toContain('right start script');
});

test("a confined job reaches neither the server's data, the pilot, nor another job", async () => {
  const { data, child } = await spawnServer(join(scratchFolder(), 'data'), ['--local-slots', '2']);
  const jobs = jobClient(data.profile('admin'));
  const [pid] = descendants(child.pid, 0);
  const refused = [
    `cat ${data.profile('admin')}/key.pem`,
    `ls ${data.root}/home`,
    `cat /proc/${pid}/environ`,
    `kill -0 ${pid}`,
    'kill -0 $PPID',
    'ls ../..',
    'echo >> ../job.sh',
    'touch /var/tmp/left-behind',
  ];
  const allowed =
    'mkdir a b; touch a/x "$TMPDIR/y"; mv a/x b; python3 -c "import multiprocessing as m; m.Lock()" > /dev/null';
  const [{ id }] = await jobs.submit({ key: randomUUID(), jobs: [{ commands: [...refused, allowed] }] });
  const { exitCodes } = await jobs.ended(id);
  expect(
    (await jobs.resources())[0].pilots[0].confined,
    'this test needs a kernel with Landlock 6, from Linux 6.12',
  ).toBe(true);
  expect(exitCodes.map(Boolean)).toEqual([...refused.map(() => true), false]);
});

test('under a load above --max-load it takes no job', async () => {
  const { startPilot, submit, jobs } = await gridWith();
  const spinner = spawn('sh', ['-c', 'while :; do :; done']);
  onTestFinished(() => void spinner.kill());
  while (Number.parseFloat(readFileSync('/proc/loadavg', 'latin1')) < 0.05) await sleep(500);
  const id = await submit('true');
  startPilot(['--max-load', '0.01']);
  await expect.poll(async () => JSON.stringify(await jobs.why(id)), { timeout: 30_000 }).toContain('load is above');
  expect((await jobs.job(id)).state).toBe('QUEUED');
});
