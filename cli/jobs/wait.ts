import { MigError } from '../../protocol/errors.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { outcomeOf } from './render.ts';
import { type JobSession, readIds } from './session.ts';

/** All must end, so it is enough to watch a few at a time: the rest have mostly ended when their turn comes. */
const WATCHED_AT_ONCE = 8;

export async function waitFor(session: JobSession, ids: string[]): Promise<void> {
  await inParallel(ids, WATCHED_AT_ONCE, (id) =>
    session.files.attempt(id, async () => {
      const { spec: _, history: __, ...job } = await session.api.ended(id);
      session.print([job]);
      if (job.state !== 'FINISHED') throw new MigError('not-finished', outcomeOf(job));
      if (job.verified === 'FAILURE') session.notify(`job ${job.id} FINISHED, but does not match its VERIFYFILES`);
    }),
  );
}

export async function wait(session: JobSession, operands: string[]): Promise<void> {
  await waitFor(session, await readIds(operands));
}
