/** What the server itself leaves under job_output/ when a job ends. */
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { refusalFor } from '../errors.ts';
import { parsePath } from '../files/paths.ts';
import type { Grid } from './grid.ts';
import type { Course, Job } from './job.ts';
import { STREAMS } from './logs.ts';
import { findMismatch, RESULT_KINDS, type Results } from './verify.ts';

/** Results this small are written even into a full home, where they are most needed. */
const BYTES_BEYOND_QUOTA = 64 * 1024;

/** Never throws for the home's sake: the outputs may be published already, so the job must end, with a remark. */
export async function leaveResults(
  grid: Grid,
  { id, owner, attempts }: Job,
  spec: JobSpec,
  exitCodes: number[] | undefined,
): Promise<{ verified?: Course['verified']; remarks: string[] }> {
  const caller = grid.callerOf(owner);
  if (!caller) return { remarks: [] };
  const lines = (exitCodes ?? []).map((code, index) => `${spec.commands[index]?.replace(/\r?\n/g, ' ')} ${code}\n`);
  const results: Results = { status: lines.join(''), stdout: '', stderr: '' };
  const remarks: string[] = [];
  let bytes = results.status.toString().length;
  for (const stream of STREAMS) {
    const log = grid.logs.find(id, attempts, stream);
    if (log.size > 0) results[stream] = log;
    if (log.isCut) remarks.push(`${stream} was cut at the server's limit; write large results to an output file`);
    bytes += log.size;
  }

  try {
    // The status comes last, so whoever sees it can read the streams.
    const files = RESULT_KINDS.toReversed().map((kind) => ({
      path: parsePath(`job_output/${id}/${id}.${kind}`),
      content: results[kind],
    }));
    await grid.homes.of(owner).deposit(files, bytes > BYTES_BEYOND_QUOTA ? caller.user.quotaBytes : undefined);
  } catch (err) {
    grid.log.warn({ err, job: id }, 'cannot write job_output');
    remarks.push(
      `job_output/${id} could not be written (${refusalFor(err).message}); "mig logs ${id}" has the streams`,
    );
  }

  if (spec.verify.length === 0 || !exitCodes) return { remarks };
  const mismatch = await findMismatch(caller.view, spec.verify, results);
  return mismatch ? { verified: 'FAILURE', remarks: [...remarks, mismatch] } : { verified: 'SUCCESS', remarks };
}
