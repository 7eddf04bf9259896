/** Jobs as people read them. */
import type { JobDetail, JobSummary, Submitted } from '../../protocol/jobs/api.ts';
import type { Statistics } from '../../protocol/jobs/pilot.ts';
import type { Needs } from '../../protocol/jobs/spec.ts';
import { formatSize } from '../../protocol/units.ts';
import { counted } from '../files/text.ts';
import type { JobSession } from './session.ts';

const CELL_CHARACTERS = 50;
const MOST_LISTED = 20;

function shortened(text: string): string {
  const characters = [...text];
  return characters.length > CELL_CHARACTERS ? `${characters.slice(0, CELL_CHARACTERS - 1).join('')}…` : text;
}

/** To the second, in this machine's zone. */
export function localTime(iso: string): string {
  const time = new Date(iso);
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000)
    .toJSON()
    .slice(0, -'.000Z'.length)
    .replace('T', ' ');
}

function clock(seconds: number): string {
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 10 ? 2 : 0))}s`;
  return Math.floor(seconds / 3600) + new Date(seconds * 1000).toJSON().slice(13, 19);
}

function runTime({ state, startedAt, endedAt }: JobSummary): string {
  if (!startedAt || (!endedAt && state !== 'EXECUTING')) return '';
  return clock(Math.max(0, (endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt)) / 1000);
}

function fetched({ bytesFetched, inputBytes }: Statistics): string {
  return `${formatSize(bytesFetched)} of ${formatSize(inputBytes)}`;
}

export function describeNeeds({ cpus, memoryBytes, diskBytes, seconds }: Needs): string {
  const parts = [
    counted(cpus, 'core'),
    memoryBytes && `${formatSize(memoryBytes)} memory`,
    diskBytes && `${formatSize(diskBytes)} disk`,
    seconds && clock(seconds),
  ];
  return parts.filter(Boolean).join(', ');
}

export function outcomeOf({ id, state, reason, attempts }: JobSummary): string {
  const next = state === 'FAILED' && attempts > 0 ? `. See mig logs ${id}` : '';
  return `job ${id} ${state}${reason ? `: ${reason.replace(/\.$/, '')}` : ''}${next}`;
}

export const LIST_HEADINGS = ['ID', 'STATE', 'SUBMITTED', 'RAN', 'RESOURCE', 'FETCHED', 'JOB', 'REASON'];

export function listRow(job: JobSummary): string[] {
  const { id, state, submittedAt, resource = '', statistics, name, command, reason = '' } = job;
  const bytes = statistics?.inputs ? fetched(statistics) : '';
  return [
    id,
    state,
    localTime(submittedAt),
    runTime(job),
    resource,
    bytes,
    shortened(name || command),
    shortened(reason),
  ];
}

/** The label stands before the first line only. */
function labelled(label: string, lines: string[]): string[][] {
  const left = lines.length - MOST_LISTED;
  const shown = left > 0 ? [...lines.slice(0, MOST_LISTED), `and ${left} more; --json has them all`] : lines;
  return shown.map((line, index) => [index === 0 ? label : '', line]);
}

function transferLines(statistics: Statistics): string[] {
  const { inputBytes, bytesFetched, bytesRead, bytesSent, requests } = statistics;
  const share = inputBytes > 0 ? ` (${Number(((100 * bytesFetched) / inputBytes).toPrecision(3))}%)` : '';
  return [
    `${fetched(statistics)}${share}; read ${formatSize(bytesRead)}, sent ${formatSize(bytesSent)}, ${counted(requests, 'request')}`,
  ];
}

function historyLine({ at, state, attempt, resource, note }: JobDetail['history'][number]): string {
  const where = [attempt && `attempt ${attempt}`, resource && `on ${resource}`].filter(Boolean).join(' ');
  return `${localTime(at)}  ${state.padEnd('EXECUTING'.length)}  ${[where, note].filter(Boolean).join(': ')}`;
}

export function detailRows(job: JobDetail): string[][] {
  const { spec, statistics, exitCodes } = job;
  const facts = {
    id: job.id,
    name: job.name,
    project: job.project,
    user: job.user,
    state: job.state,
    reason: job.reason,
    verified: job.verified,
    needs: describeNeeds(spec.needs),
    resource: job.resource,
    ran: runTime(job),
    memory: statistics?.peakMemoryBytes && `${formatSize(statistics.peakMemoryBytes)} at most`,
  };
  const commands = spec.commands.flatMap((command, index) =>
    `${command}${index in exitCodes ? `  (exit ${exitCodes[index]})` : ''}`.split('\n'),
  );
  const moved = (from: string, to = from) => (from === to ? from : `${from} -> ${to}`);
  // A URL's password and query may be secrets.
  const shown = (from: string) => from.replace(/^(https?:\/\/)(?:[^/]*@)?([^?]*).*/is, '$1$2');
  return [
    ...Object.entries(facts).flatMap(([label, value]) => (value ? [[label, value]] : [])),
    ...labelled('fetched', statistics ? transferLines(statistics) : []),
    ...labelled('commands', commands),
    ...labelled(
      'inputs',
      spec.inputs.map(({ from, name }) => moved(shown(from), name)),
    ),
    ...labelled(
      'outputs',
      spec.outputs.map(({ name, to }) => moved(name, to)),
    ),
    ...job.history.map((event, index) => [index === 0 ? 'history' : '', historyLine(event)]),
  ];
}

export function printSubmitted(session: JobSession, jobs: Submitted['jobs']): void {
  session.print(jobs, () => jobs.map(({ id }) => [id]));
  if (session.json) return;
  const idsByWarning = new Map<string, string[]>();
  for (const { id, warnings } of jobs) {
    for (const warning of warnings) idsByWarning.get(warning)?.push(id) ?? idsByWarning.set(warning, [id]);
  }
  for (const [warning, [first, ...others]] of idsByWarning) {
    session.notify(`job ${first}${others.length > 0 ? ` and ${others.length} more` : ''}: ${warning}`);
  }
}
