/** The commands that change jobs. One that fails for a job says so, and goes on to the others. */
import { constants } from 'node:os';
import { MigError } from '../../protocol/errors.ts';
import { isCampaignId } from '../../protocol/jobs/campaign/api.ts';
import { hasEnded } from '../../protocol/jobs/client.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { printSubmitted } from './render.ts';
import { printCampaignSubmitted } from './render-campaign.ts';
import { type JobSession, pinnedIds, type Work } from './session.ts';

const CHANGES_AT_ONCE = 8;

async function eachJob(
  session: JobSession,
  operands: string[],
  width: number,
  work: (id: string) => Promise<void>,
): Promise<void> {
  await inParallel(await pinnedIds(session, operands), width, (id) => session.files.attempt(id, () => work(id)));
}

function change(action: 'cancel' | 'freeze' | 'thaw'): Work {
  return (session, operands) =>
    eachJob(session, operands, CHANGES_AT_ONCE, async (id) => {
      const job = await (isCampaignId(id) ? session.api.changeCampaign(id, action) : session.api.change(id, action));
      session.print([job], () => [[job.id, job.state]]);
    });
}

export const cancel = change('cancel');
export const freeze = change('freeze');
export const thaw = change('thaw');

async function resubmitJob(session: JobSession, id: string, onlyFailed: boolean): Promise<void> {
  const job = onlyFailed ? await session.api.job(id) : undefined;
  if (job && (job.state === 'FINISHED' || !hasEnded(job))) {
    return session.notify(`job ${id} is ${job.state}, and is not run again`);
  }
  printSubmitted(session, await session.api.resubmit(id));
}

/** Whoever pipes a list of failures here does not mean to repeat the thousands of jobs that went well. */
async function resubmitCampaign(session: JobSession, id: string, onlyFailed: boolean, isPiped: boolean): Promise<void> {
  const resumes = onlyFailed || (isPiped && (await session.api.campaign(id)).state !== 'FINISHED');
  if (resumes && !onlyFailed)
    session.notify(`campaign ${id} goes on, as with --failed. For all of it: mig resubmit ${id}`);
  printCampaignSubmitted(session, await session.api.resubmitCampaign(id, resumes));
}

/** One at a time, so that the new ids come in the order of the old. */
export const resubmit: Work<{ failed?: boolean }> = (session, operands, { failed = false }) =>
  eachJob(session, operands, 1, (id) =>
    isCampaignId(id)
      ? resubmitCampaign(session, id, failed, operands.includes('-') && !operands.includes(id))
      : resubmitJob(session, id, failed),
  );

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
    await (isCampaignId(id) ? session.api.signalCampaign(id, name) : session.api.signal(id, name));
    session.print([{ id, signal: name }]);
  });
};
