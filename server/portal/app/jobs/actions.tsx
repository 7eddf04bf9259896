import { Ban, Pause, Play, RotateCw } from 'lucide-preact';
import type { JSX } from 'preact';
import { codeOf } from '../../../../protocol/errors.ts';
import {
  FINAL_STATES,
  type JobState,
  type JobSummary,
  PENDING_STATES,
  type Submitted,
} from '../../../../protocol/jobs/api.ts';
import { inParallel } from '../../../../protocol/parallel.ts';
import { expectedUser, newKey, send } from '../api.ts';
import { counted } from '../format.ts';
import { Button } from '../parts/controls.tsx';
import { ask, confirmRemoval } from '../parts/dialog.tsx';
import { tell } from '../parts/notices.tsx';
import { hrefOf } from '../route.ts';
import { refresh } from '../use-live.ts';

const REQUESTS_AT_ONCE = 4;

const ACTIONS = {
  freeze: { label: 'Freeze', done: 'Froze', icon: Pause, states: ['QUEUED'] },
  thaw: { label: 'Thaw', done: 'Thawed', icon: Play, states: ['FROZEN'] },
  resubmit: { label: 'Run again', done: 'Queued again', icon: RotateCw, states: FINAL_STATES },
  cancel: { label: 'Cancel', done: 'Cancelled', icon: Ban, states: PENDING_STATES },
} as const;
type Action = keyof typeof ACTIONS;

type Subject = Pick<JobSummary, 'id' | 'state' | 'user'>;

export function hasEnded({ state }: { state: JobState }): boolean {
  return (FINAL_STATES as readonly JobState[]).includes(state);
}

async function carryOut(action: Action, jobs: Subject[], followsNew: boolean): Promise<void> {
  let done = 0;
  const change = async ({ id }: Subject): Promise<void> => {
    const reply = await send<Partial<Submitted>>(
      'POST',
      `jobs/${id}/${action}`,
      action === 'resubmit' ? { key: newKey() } : undefined,
    );
    done++;
    if (followsNew && reply.jobs?.[0]) location.assign(hrefOf(reply.jobs[0].id));
  };
  // A job may have moved on since it was listed.
  await inParallel(jobs, REQUESTS_AT_ONCE, (job) =>
    change(job).catch((error) => codeOf(error) === 'wrong-state' || Promise.reject(error)),
  ).finally(() => {
    if (done > 0) tell(`${ACTIONS[action].done} ${counted(done, 'job')}`);
    refresh();
  });
}

/** Each acts on those of the jobs that it suits. On one job's own page, the others are left out. */
export function JobActions({ jobs, isOwnPage = false }: { jobs: Subject[]; isOwnPage?: boolean }): JSX.Element {
  return (
    <>
      {(Object.keys(ACTIONS) as Action[]).map((action) => {
        const { label, icon, states } = ACTIONS[action];
        const suited = jobs.filter(
          ({ state, user }) =>
            (states as readonly JobState[]).includes(state) && (action !== 'resubmit' || user === expectedUser.value),
        );
        const run = (): Promise<void> => carryOut(action, suited, isOwnPage);
        const cancel = (): void =>
          confirmRemoval(
            'Cancel',
            counted(suited.length, 'job'),
            'A running job is stopped, and publishes no outputs.',
            run,
          );
        const rerun = (): void =>
          ask({
            title: `Run ${counted(suited.length, 'job')} again?`,
            text: 'Their outputs will replace the present ones.',
            action: label,
            carryOut: run,
          });
        return isOwnPage && suited.length === 0 ? null : (
          <Button
            key={action}
            icon={icon}
            disabled={suited.length === 0}
            onClick={action === 'cancel' ? cancel : action === 'resubmit' && suited.length > 1 ? rerun : run}
          >
            {label}
          </Button>
        );
      })}
    </>
  );
}
