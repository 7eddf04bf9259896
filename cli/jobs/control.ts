/** The commands that change jobs. One that fails for a job says so, and goes on to the others. */
import { constants } from 'node:os';
import { MigError } from '../../protocol/errors.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { printSubmitted } from './render.ts';
import { type JobSession, pinned, readIds, type Work } from './session.ts';

const CHANGES_AT_ONCE = 8;

async function eachJob(
  session: JobSession,
  operands: string[],
  width: number,
  work: (id: string) => Promise<void>,
): Promise<void> {
  const ids = await Promise.all((await readIds(operands)).map((id) => pinned(session, id)));
  await inParallel(new Set(ids), width, (id) => session.files.attempt(id, () => work(id)));
}

function change(action: 'cancel' | 'freeze' | 'thaw'): Work {
  return (session, operands) =>
    eachJob(session, operands, CHANGES_AT_ONCE, async (id) => {
      const job = await session.api.change(id, action);
      session.print([job], () => [[job.id, job.state]]);
    });
}

export const cancel = change('cancel');
export const freeze = change('freeze');
export const thaw = change('thaw');

/** One at a time, so that the new ids come in the order of the old. */
export const resubmit: Work = (session, operands) =>
  eachJob(session, operands, 1, async (id) => printSubmitted(session, await session.api.resubmit(id)));

/** By name only, as a number could be a job's id. */
function signalNamed(typed = ''): string | undefined {
  const name = typed.toUpperCase().replace(/^(SIG)?/, 'SIG');
  return name in constants.signals ? name : undefined;
}

export const signal: Work = (session, operands) => {
  const at = signalNamed(operands[0]) ? 0 : operands.length - 1;
  const name = signalNamed(operands[at]);
  if (!name) throw new MigError('usage', 'end with the name of a signal, as in mig signal last USR1');
  return eachJob(session, operands.toSpliced(at, 1), CHANGES_AT_ONCE, async (id) => {
    await session.api.signal(id, name);
    session.print([{ id, signal: name }]);
  });
};
