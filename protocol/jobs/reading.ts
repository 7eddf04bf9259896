import type { Path } from './campaign/errors.ts';
import type { CampaignSpec } from './campaign/model.ts';
import type { Input } from './mrsl/files.ts';
import type { Finding } from './mrsl/findings.ts';
import type { JobSpec } from './spec.ts';

/** The name of the step, in a campaign that has only one. */
export const ONLY_STEP = 'main';

/** What is submitted, in whichever language it was written. */
export interface Reading {
  /** There is neither a job nor a campaign after an error or a refusal. */
  job?: JobSpec;
  campaign?: CampaignSpec;
  /** `file` is given for one in a table or a list that the job file names. */
  findings: (Finding & { file?: string })[];
  /** Finds the inputs that are local files. They need not exist until then. */
  localInputs?(): LocalInput[];
  lineOf?(path: Path): number;
}

export interface LocalInput {
  path: string;
  /** It stands in its job already, and gets its `from` once the file is uploaded. */
  input: Input;
}

/** The jobs and patterns themselves, so that they can be changed. */
export function jobsIn({ job, campaign }: Pick<Reading, 'job' | 'campaign'>): JobSpec[] {
  return job ? [job] : Object.values(campaign?.steps ?? {}).flatMap((step) => ('jobs' in step ? step.jobs : step));
}

export function addLocalInput(job: JobSpec, { path, name }: { path: string; name: string }): LocalInput {
  const input = { from: `file:${path}`, name, executable: true };
  job.inputs.push(input);
  return { path, input };
}
