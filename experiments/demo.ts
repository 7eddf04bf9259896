/** `npm start`: starts a server with a resource on this machine, runs a job on a huge input, and goes on serving. */
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { withFile, writeAll } from '../preload/pager/disk.ts';
import { messageOf } from '../protocol/errors.ts';
import type { JobDetail } from '../protocol/jobs/api.ts';
import { shellQuote } from '../protocol/jobs/bootstrap.ts';
import { demoFolder, profileFolder } from '../protocol/profile.ts';
import { formatSize } from '../protocol/units.ts';

const MIG = join(dirname(createRequire(import.meta.url).resolve('#package')), 'bin/mig.js');
const INPUT = 'demo/sensor.log';
const INPUT_BYTES = 100e9;
const COMMAND = ['tail', '-n', '3', 'sensor.log'];

const data = demoFolder();
const profile = join(data, 'profiles', 'admin');

/** Prints a command as the user would type it, and then runs it. */
async function mig(args: string[], shown = true): Promise<string> {
  if (shown) console.log(`\n$ npx mig ${args.map(shellQuote).join(' ')}`);
  const { stdout } = await promisify(execFile)(process.execPath, [MIG, ...args], {
    env: { ...process.env, MIG_PROFILE: profile },
  });
  if (shown) process.stdout.write(stdout);
  return stdout;
}

/** Only its last lines are stored: the rest is a hole, which takes no disk. */
function makeInput(path: string): void {
  if (existsSync(path)) return;
  const line = (minute: number): string =>
    `reading ${minute}: ${(15 + 5 * Math.sin(minute / 229)).toFixed(2)} degrees\n`;
  const ending = Buffer.from(Array.from({ length: 40_000 }, (_, minute) => line(minute)).join(''));
  mkdirSync(dirname(path), { recursive: true });
  withFile(`${path}.new`, 'w', (fd) => writeAll(fd, ending, INPUT_BYTES - ending.length));
  renameSync(`${path}.new`, path);
}

async function demonstrate(banner: string): Promise<void> {
  makeInput(join(data, 'home', 'admin', INPUT));
  console.log(
    `${banner}, with its data in ${data}\nThe home holds ${INPUT}, a sparse file of ${formatSize(INPUT_BYTES)}.`,
  );
  const id =
    (await mig(['submit', '--wait', '-i', `sensor.log=${INPUT}`, '--', ...COMMAND])).trim().split('\n')[0] ?? '';
  await mig(['cat', `job_output/${id}/${id}.stdout`]);

  const { submittedAt, startedAt, endedAt, statistics } = JSON.parse(
    await mig(['status', '--json', id], false),
  ) as Required<JobDetail>;
  const since = (time: string): string => `${Date.parse(time) - Date.parse(submittedAt)} ms`;
  console.log(`
A resource took the job ${since(startedAt)} after it was submitted, and it had finished after ${since(endedAt)}.
It fetched ${formatSize(statistics.bytesFetched)} of ${formatSize(statistics.inputBytes)}.

The server runs until you press Ctrl-C. In a second terminal, in this folder, try:
${process.env.MIG_PROFILE || existsSync(profileFolder()) ? `  export MIG_PROFILE=${shellQuote(profile)}\n` : ''}\
  npx mig run -i ${INPUT} -- tail -n 1 sensor.log
  npx mig submit --wait -i sensor.log=${INPUT} -o last.txt -- sh -c 'tail -n 5 sensor.log > last.txt'
  npx mig cat last.txt
  npx mig status

Or open the portal. This link signs you in once, and \`npx mig portal\` prints another. The browser will not know this
server's certificate, and asks whether to go on:
  ${(await mig(['portal'], false)).trim()}`);
}

const options = ['--data', data, '--port', '0', '--local-slots', `${availableParallelism()}`, '--log-level', 'warn'];
// Detached, so that Ctrl-C reaches it once and through us.
const server = spawn(process.execPath, [MIG, 'serve', ...options], {
  stdio: ['ignore', 'pipe', 'inherit'],
  detached: true,
});
const exited = once(server, 'exit');
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, () => server.killed || server.kill());
const banner = await Promise.race([once(createInterface(server.stdout), 'line'), exited.then(() => [])]);
if (banner[0]) {
  await demonstrate(banner[0]).catch((error) => {
    if (server.killed) return;
    console.error(`The demonstration failed: ${messageOf(error)}`);
    process.exitCode = 1;
    server.kill();
  });
}
const [status] = await exited;
process.exitCode ||= status ?? 1;
