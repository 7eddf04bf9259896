import { existsSync } from 'node:fs';
import { MigError } from '../../protocol/errors.ts';
import { shellQuote } from '../../protocol/jobs/bootstrap.ts';
import type { CampaignError } from '../../protocol/jobs/campaign/errors.ts';
import { applyOptions, type JobOptions } from '../../protocol/jobs/job-options.ts';
import { emptyJob } from '../../protocol/jobs/mrsl/read.ts';
import { addLocalInput, jobsIn, type Reading } from '../../protocol/jobs/reading.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { quoted } from '../files/text.ts';
import type { CampaignOptions } from './campaign-options.ts';
import { readJobFile, reportFindings } from './job-files.ts';
import { queueCampaign, queueJobs } from './queue.ts';
import { send, sendOption } from './send.ts';
import type { JobSession } from './session.ts';
import { waitFor } from './wait.ts';

interface SubmitOptions extends JobOptions, CampaignOptions {
  send?: string[];
  key?: string;
  wait?: boolean;
  check?: boolean;
  dryRun?: boolean;
  schema?: boolean;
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

async function readFiles(session: JobSession, files: string[]): Promise<Reading[]> {
  const readings: Reading[] = [];
  for (const file of files) {
    const reading = await readJobFile(session, file);
    reportFindings(session, file, reading?.findings ?? [], false);
    if (reading?.job || reading?.campaign) readings.push(reading);
  }
  if (readings.length === files.length) return readings;
  const hint = files[0] === '-' || existsSync(files[0] ?? '') ? '' : '. To submit a command, put -- before it';
  throw new MigError('not-submitted', `nothing was submitted${hint}`);
}

/** Applies the options. Gives a campaign if the files or the options make one; plain jobs do not load that code. */
async function prepare(session: JobSession, readings: Reading[], options: SubmitOptions) {
  const { each, columns, atOnce, after, expires, requirements, rank, maxPrice } = options;
  if (readings.some(({ campaign }) => campaign) || (each ?? columns ?? atOnce ?? after ?? expires) !== undefined) {
    return (await import('./campaign-options.ts')).campaignOf(session, readings, options);
  }
  const jobs = readings.flatMap(jobsIn);
  for (const job of jobs) applyOptions(job, options);
  if (requirements ?? rank ?? maxPrice) {
    jobs.forEach((await import('../../protocol/jobs/campaign/job-expressions.ts')).checkExpressions);
  }
  return undefined;
}

async function check(session: JobSession, file: string | undefined, reading: Reading, options: SubmitOptions) {
  const { findings } = reading;
  const isAccepted = Boolean(reading.job ?? reading.campaign);
  const campaign = isAccepted ? await prepare(session, [reading], options) : undefined;
  try {
    if (campaign) (await import('./dry-run.ts')).checkJobs(campaign);
  } catch (error) {
    const line = reading.lineOf?.((error as CampaignError).path ?? []);
    if (!line || !(error instanceof MigError)) throw error;
    findings.push({ level: 'error', line, message: error.message });
  }
  const wellFormed = findings.every(({ level }) => level !== 'error');
  if (!wellFormed) process.exitCode = 1;
  if (file && !session.json) reportFindings(session, file, findings, true);
  const verdict = !wellFormed ? 'not well-formed' : isAccepted ? 'well-formed' : 'well-formed, but would be refused';
  const meaning = campaign ? { campaign } : { job: reading.job };
  session.print([{ file, wellFormed, findings, ...meaning }], () => [[file ? `${file}: ${verdict}` : verdict]]);
}

export async function submit(session: JobSession, operands: string[], options: SubmitOptions): Promise<void> {
  if (options.schema)
    return console.log(JSON.stringify((await import('../../protocol/jobs/workflow/schema.ts')).jsonSchema(), null, 2));
  const { files, words } = splitOperands(operands);
  if (words ? files.length > 0 : files.length === 0) {
    throw new MigError('usage', 'give either job files (mig submit job.mRSL) or a command (mig submit -- uname -a)');
  }
  if ([...files, ...(options.each ?? [])].filter((file) => /^(\w+=@)?-$/.test(file)).length > 1) {
    throw new MigError('usage', 'standard input (-) can be read only once');
  }
  const localFiles = options.send?.map((text) => sendOption(text)) ?? [];
  if (options.check && !words) {
    for (const file of files) {
      const reading = await readJobFile(session, file);
      if (reading) await session.files.attempt(file, () => check(session, file, reading, options));
    }
    return;
  }
  const readings = words ? [{ job: jobFromWords(session, words), findings: [] }] : await readFiles(session, files);
  if (options.check) return check(session, undefined, readings[0] as Reading, options);

  const locals = readings.flatMap((reading: Reading) => reading.localInputs?.() ?? []);
  const campaign = await prepare(session, readings, options);
  const jobs = campaign ? jobsIn({ campaign }) : readings.flatMap(jobsIn);
  const sent = jobs.flatMap((job) => localFiles.map((file) => addLocalInput(job, file)));
  if (options.dryRun) return (await import('./dry-run.ts')).dryRun(session, campaign ?? jobs);

  await send(session, locals.concat(sent));
  const ids = await (campaign
    ? queueCampaign(session, campaign, options.key)
    : queueJobs(session, jobs, files, options.key));
  if (options.wait) await waitFor(session, ids);
}
