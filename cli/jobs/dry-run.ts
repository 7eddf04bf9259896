/** Expands a submission here, as the server would. */
import { MigError } from '../../protocol/errors.ts';
import { shellQuote } from '../../protocol/jobs/bootstrap.ts';
import { Destinations } from '../../protocol/jobs/campaign/collisions.ts';
import { within } from '../../protocol/jobs/campaign/errors.ts';
import type { CampaignSpec } from '../../protocol/jobs/campaign/model.ts';
import { graphOf, stepPrefix } from '../../protocol/jobs/campaign/plan.ts';
import { jobsOf, type Matches, wildcardsOf } from '../../protocol/jobs/campaign/sweep.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { counted, printable, quoted } from '../files/text.ts';
import { writeBytes } from '../output.ts';
import { inputLine, outputLine } from './render.ts';
import type { JobSession } from './session.ts';

const CHARACTERS_AT_ONCE = 64 * 1024;

interface Expanded {
  step?: string;
  /** From 1, in its step. */
  number: number;
  job: JobSpec;
}

/** Throws at the first job that cannot be made, or that would write another's output. */
function* expand(campaign: CampaignSpec, matches = new Map<string, Matches>()): Generator<Expanded> {
  const destinations = new Destinations(campaign);
  const graph = graphOf(campaign);
  for (const { name, step } of graph) {
    // An unmatched wildcard stands for itself, and its parts may be no names at all.
    const isKnown = matches.has(name) || wildcardsOf(step).length === 0;
    const inStep = <T>(work: () => T): T => within(['steps', name], stepPrefix(graph.length, name), work);
    const jobs = inStep(() => jobsOf(step, matches.get(name)));
    for (let index = 0; index < jobs.size; index++) {
      const job = inStep(() => jobs.at(index));
      if (isKnown) destinations.add(name, index, job);
      yield { step: name, number: index + 1, job };
    }
  }
}

export function checkJobs(campaign: CampaignSpec): void {
  for (const _ of expand(campaign));
}

async function matchesOf(session: JobSession, campaign: CampaignSpec): Promise<Map<string, Matches>> {
  const byStep = new Map<string, Matches>();
  for (const { name, step, after } of graphOf(campaign)) {
    for (const [variable, wildcard] of wildcardsOf(step)) {
      if (after.length > 0 || campaign.after.length > 0) {
        session.notify(`${quoted(wildcard)} is matched when step ${name} starts, and stands for its matches here`);
        continue;
      }
      const paths = await session.api.matches(wildcard);
      if (paths.length === 0) throw new MigError('not-found', `nothing in your home matches ${quoted(wildcard)}`);
      byStep.set(name, { ...byStep.get(name), [variable]: paths });
    }
  }
  return byStep;
}

function linesOf({ step, number, job }: Expanded, namesStep: boolean): string[] {
  return [
    `job ${number}${namesStep ? ` of ${step}` : ''}${job.name ? `: ${job.name}` : ''}`,
    ...job.inputs.map((input) => `  in   ${inputLine(input)}`),
    ...job.environment.map(({ name, value }) => `  env  ${name}=${shellQuote(value)}`),
    ...job.commands.flatMap((command) => command.split('\n')).map((line) => `  run  ${line}`),
    ...job.outputs.map((output) => `  out  ${outputLine(output)}`),
  ];
}

export async function dryRun(session: JobSession, submission: CampaignSpec | JobSpec[]): Promise<void> {
  const namesStep = 'steps' in submission && Object.keys(submission.steps).length > 1;
  const jobs = Array.isArray(submission)
    ? submission.map((job, index) => ({ number: index + 1, job }))
    : expand(submission, await matchesOf(session, submission));
  let [text, count] = ['', 0];
  const flush = () => writeBytes(process.stdout, Buffer.from(text));
  try {
    for (const one of jobs) {
      count++;
      for (const line of session.json ? [JSON.stringify(one)] : linesOf(one, namesStep)) text += `${printable(line)}\n`;
      if (text.length < CHARACTERS_AT_ONCE) continue;
      await flush();
      text = '';
    }
  } finally {
    await flush();
  }
  if (process.stderr.isTTY && !session.json) session.notify(`${counted(count, 'job')}; nothing was submitted`);
}
