import { MigError } from '../../protocol/errors.ts';
import { unlessMissing } from '../../protocol/home.ts';
import { hasEnded, type Stream } from '../../protocol/jobs/client.ts';
import { writeBytes } from '../output.ts';
import { outcomeOf } from './render.ts';
import type { JobSession } from './session.ts';

interface LogOptions {
  follow?: boolean;
  stdout?: boolean;
  stderr?: boolean;
  attempt?: string;
}

/** Copies one stream of one attempt: to its end with `follow`, and otherwise as far as it has come. */
async function copyStream(
  session: JobSession,
  id: string,
  stream: Stream,
  attempt: number,
  options: LogOptions,
): Promise<void> {
  const target = stream === 'stderr' && !options.stderr ? process.stderr : process.stdout;
  for (let offset = 0; ; ) {
    const { bytes, complete } = await session.api.log(id, stream, { offset, attempt }, options.follow ?? false);
    if (!session.json) await writeBytes(target, bytes);
    else if (bytes.length > 0) session.print([{ stream, attempt, offset, base64: bytes.toString('base64') }]);
    if (complete || (bytes.length === 0 && !options.follow)) return;
    offset += bytes.length;
  }
}

export async function logs(session: JobSession, [typed = '']: string[], options: LogOptions): Promise<void> {
  if (options.attempt !== undefined && !/^[1-9]\d*$/.test(options.attempt)) {
    throw new MigError('usage', '--attempt takes a number from 1; mig status ID shows the attempts');
  }
  let job = await session.api.job(typed);
  if (Number(options.attempt) > job.attempts) {
    throw new MigError(
      'not-found',
      `job ${job.id} has had no attempt ${options.attempt}; mig status ${job.id} shows its history`,
    );
  }
  const streams: Stream[] = options.stdout ? ['stdout'] : options.stderr ? ['stderr'] : ['stdout', 'stderr'];
  const copy = async (attempt: number): Promise<void> => {
    if (options.follow)
      await Promise.all(streams.map((stream) => copyStream(session, job.id, stream, attempt, options)));
    else for (const stream of streams) await copyStream(session, job.id, stream, attempt, options);
  };
  if (options.attempt) return copy(Number(options.attempt));
  if (!options.follow)
    return job.attempts > 0 ? copy(job.attempts) : session.notify(`job ${job.id} is ${job.state} and has not run`);

  for (let attempt = Math.max(1, job.attempts); ; attempt++) {
    // The job may end without ever making this attempt.
    await unlessMissing(copy(attempt));
    job = await session.api.job(job.id);
    if (hasEnded(job) && job.attempts <= attempt) break;
    session.notify(`attempt ${attempt} did not end the job${job.reason ? ` (${job.reason})` : ''}; following the next`);
  }
  if (job.state !== 'FINISHED') session.notify(outcomeOf({ ...job, attempts: 0 }));
}
