/** A job file as text, for clients that cannot read one themselves. The files that it names are in the home. */
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { z } from 'zod';
import { codeOf, messageOf } from '../../protocol/errors.ts';
import { jobsOf } from '../../protocol/jobs/campaign/sweep.ts';
import { languageOf } from '../../protocol/jobs/language.ts';
import { readMrsl } from '../../protocol/jobs/mrsl/read.ts';
import { jobsIn, type Reading } from '../../protocol/jobs/reading.ts';
import type { JobFileReport } from '../../protocol/portal.ts';
import { formatSize } from '../../protocol/units.ts';
import { submitCampaign } from '../campaigns/submit.ts';
import { refusalFor } from '../errors.ts';
import { quoted } from '../files/paths.ts';
import type { View } from '../files/view.ts';
import { badJob, tidyPath } from '../jobs/names.ts';
import { submit } from '../jobs/submit.ts';
import { limits } from '../limits.ts';
import { Resolver } from '../store/resolver.ts';
import { type Operation, operation } from './operation.ts';
import { key } from './schemas.ts';

const MOST_FINDINGS = 100;

/** `budget` is shared by all the files that one text names. */
function readFromHome(view: View, typed: string, budget: { bytes: number }): Buffer {
  const { root, location } = view.locate(tidyPath(typed));
  try {
    const { location: target, stats } = new Resolver(root).target(location.slice(root.length + 1));
    if (!stats?.isFile()) throw badJob(`there is no file ${quoted(typed)} in your home; upload it first`);
    budget.bytes -= Number(stats.size);
    if (budget.bytes < 0)
      throw badJob(`the files that it names have over ${formatSize(limits.tableBytes)}; use "mig submit"`);
    return readFileSync(target);
  } catch (error) {
    throw refusalFor(error, quoted(typed));
  }
}

async function read(view: View, bytes: Buffer): Promise<Reading> {
  const [language, budget] = [languageOf('', bytes), { bytes: limits.tableBytes }];
  if (language === 'mrsl') return readMrsl(bytes);
  if (language === 'jdl') {
    const { LOCAL, readJdl } = await import('../../protocol/jobs/jdl/read.ts');
    const reading = readJdl(bytes, (path) => readFromHome(view, path, budget));
    for (const input of jobsIn(reading).flatMap(({ inputs }) => inputs)) {
      if (input.from.startsWith(LOCAL)) input.from = input.from.slice(LOCAL.length);
    }
    return reading;
  }
  const { readWorkflow } = await import('../../protocol/jobs/workflow/read.ts');
  const reading = readWorkflow(bytes, {
    variables: {},
    source: (file) => ({ file, bytes: readFromHome(view, file, budget) }),
    send({ inputs }, typed) {
      const [name, from] = /^([^=]+)=(.+)$/s.exec(typed)?.slice(1) ?? [
        /^[/~]/.test(typed) ? basename(typed) : typed,
        typed,
      ];
      inputs.push({ from: from as string, name, executable: true });
      return [];
    },
  });
  reading.localInputs?.();
  return reading;
}

/** A refusal quotes the name that is at fault, which gives its line. */
function findingOf(message: string, text: string): JobFileReport['findings'][number] {
  const [, name = ''] = /"(.+?)"/.exec(message) ?? [];
  const index = text
    .toLowerCase()
    .split('\n')
    .findIndex((line) => line.includes(name.toLowerCase()));
  return { level: 'refusal', line: Math.max(0, index) + 1, message };
}

export const jobFileOperation: Operation = operation({
  id: 'readJobFile',
  method: 'POST',
  path: '/job-files',
  summary: 'Check the text of a job in mRSL, JDL, YAML or JSON, and perhaps submit it',
  body: z.strictObject({ text: z.string().max(limits.jobFileBytes), submit: z.boolean().default(false), key }),
  result: z.object({
    findings: z.array(
      z.object({
        level: z.enum(['error', 'refusal', 'warning']),
        line: z.int(),
        message: z.string(),
        file: z.string().optional(),
      }),
    ),
    jobs: z.int().optional().describe('How many it makes. Absent after an error'),
    id: z.string().optional(),
    warnings: z.array(z.string()),
  }) satisfies z.ZodType<JobFileReport>,
  async handle({ grid, caller, body }) {
    const { job, campaign, findings: all } = await read(caller.view, Buffer.from(body.text));
    const grave = all.filter(({ level }) => level !== 'warning');
    const findings = (all.length > MOST_FINDINGS && grave.length > 0 ? grave : all).slice(0, MOST_FINDINGS);
    const jobs = campaign ? Object.values(campaign.steps).reduce((sum, step) => sum + jobsOf(step).size, 0) : job && 1;
    if (!body.submit || !jobs) return { findings, jobs, warnings: [] };
    try {
      const submitted = campaign
        ? await submitCampaign(grid, caller, campaign, body.key)
        : (await submit(grid, caller, [job], body.key)).jobs[0];
      return { findings, jobs, warnings: [], ...submitted };
    } catch (error) {
      if (codeOf(error) !== 'bad-job') throw error;
      return { findings: [...findings, findingOf(messageOf(error), body.text)], warnings: [] };
    }
  },
});
