import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';
import { lastStatusOf } from '../../protocol/http/transient.ts';
import type { Submitted } from '../../protocol/jobs/api.ts';
import { shellQuote } from '../../protocol/jobs/bootstrap.ts';
import { emptyJob } from '../../protocol/jobs/mrsl/read.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { quoted } from '../files/text.ts';
import { readJobFile, reportFindings } from './job-files.ts';
import { applyOptions, type JobOptions } from './job-options.ts';
import { printSubmitted } from './render.ts';
import { hasWindowsShebang, send, sendOption } from './send.ts';
import type { JobSession } from './session.ts';
import { waitFor } from './wait.ts';

interface SubmitOptions extends JobOptions {
  send?: string[];
  key?: string;
  wait?: boolean;
  check?: boolean;
}

const RESERVED_WORD = /^(if|then|elif|else|fi|for|select|while|until|do|done|case|in|esac|function|time|coproc)$/;

/** Commander drops the `--`, so it is looked for again. It may also have been an option's value. */
function splitOperands(operands: string[]): { files: string[]; words?: string[] } {
  const { argv } = process;
  const at = argv.findIndex((word, index) => word === '--' && argv.length - index - 1 <= operands.length);
  if (at < 0) return { files: operands };
  const words = argv.slice(at + 1);
  return { files: operands.slice(0, operands.length - words.length), words };
}

function jobFromWords(session: JobSession, [program = '', ...rest]: string[]): JobSpec {
  if (program === '') throw new MigError('usage', 'name a program after --');
  if (rest.length === 0 && /\s/.test(program)) {
    session.notify(`${quoted(program)} is taken as the name of one program. For a line of shell, write -- sh -c '…'`);
  }
  const first = RESERVED_WORD.test(program) ? `'${program}'` : shellQuote(program);
  return { ...emptyJob(), commands: [[first, ...rest.map(shellQuote)].join(' ')] };
}

async function jobsFromFiles(session: JobSession, files: string[]): Promise<JobSpec[]> {
  const jobs: JobSpec[] = [];
  for (const file of files) {
    const reading = await readJobFile(session, file);
    reportFindings(session, file, reading?.findings ?? [], false);
    if (reading?.job) jobs.push(reading.job);
  }
  if (jobs.length === files.length) return jobs;
  const hint = files[0] === '-' || existsSync(files[0] ?? '') ? '' : '. To submit a command, put -- before it';
  throw new MigError('not-submitted', `nothing was submitted${hint}`);
}

async function check(session: JobSession, files: string[], options: JobOptions): Promise<void> {
  for (const file of files) {
    const reading = await readJobFile(session, file);
    if (!reading) continue;
    const { job, findings } = reading;
    const wellFormed = findings.every(({ level }) => level !== 'error');
    if (!wellFormed) process.exitCode = 1;
    if (job) applyOptions(job, options);
    if (!session.json) reportFindings(session, file, findings, true);
    const verdict = job ? 'well-formed' : wellFormed ? 'well-formed, but would be refused' : 'not well-formed';
    session.print([{ file, wellFormed, findings, job }], () => [[`${file}: ${verdict}`]]);
  }
}

async function queue({ api }: JobSession, jobs: JobSpec[], files: string[], key: string): Promise<Submitted['jobs']> {
  try {
    return await api.submit({ key, jobs });
  } catch (error) {
    const [, number, cause] = /^job (\d+) of \d+: (.*)/s.exec(messageOf(error)) ?? [];
    const file = files[Number(number) - 1];
    if (codeOf(error) === 'bad-job' && file) throw new MigError('bad-job', `${quoted(file)}: ${cause}`);
    if (codeOf(error) !== 'unreachable') throw error;
    if (lastStatusOf(error) === 429) {
      throw new MigError('queue-full', `${messageOf(error)}. Nothing was submitted; wait for room with --patience 1h`);
    }
    throw new MigError(
      'unconfirmed',
      `${messageOf(error)}. Check that the server is running, and repeat the command with --key ${shellQuote(key)}, which makes no duplicate`,
    );
  }
}

export async function submit(session: JobSession, operands: string[], options: SubmitOptions): Promise<void> {
  const { files, words } = splitOperands(operands);
  if (words ? files.length > 0 : files.length === 0) {
    throw new MigError('usage', 'give either job files (mig submit job.mRSL) or a command (mig submit -- uname -a)');
  }
  const localFiles = options.send?.map(sendOption) ?? [];
  if (options.check && !words) return check(session, files, options);
  const jobs = words ? [jobFromWords(session, words)] : await jobsFromFiles(session, files);
  for (const job of jobs) applyOptions(job, options);
  if (options.check) return session.print([{ wellFormed: true, findings: [], job: jobs[0] }], () => [['well-formed']]);

  for (const { path } of localFiles) {
    if (!(await hasWindowsShebang(path))) continue;
    session.notify(
      `the #! line of ${quoted(path)} ends in a carriage return, so it will not start. Convert it with dos2unix`,
    );
  }
  const sent = await Promise.all(localFiles.map((file) => send(session.files.home, file)));
  for (const job of jobs) job.inputs.push(...sent);
  const submitted = await queue(session, jobs, files, options.key ?? randomUUID());
  printSubmitted(session, submitted);
  if (options.wait)
    await waitFor(
      session,
      submitted.map(({ id }) => id),
    );
}
