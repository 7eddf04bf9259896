/** Jobs as people read them. */
import type { Cost, JobDetail, JobSummary, Submitted } from '../../protocol/jobs/api.ts';
import type { Statistics } from '../../protocol/jobs/pilot.ts';
import type { JobSpec, Needs } from '../../protocol/jobs/spec.ts';
import { formatSize } from '../../protocol/units.ts';
import { counted } from '../files/text.ts';
import type { JobSession } from './session.ts';

const CELL_CHARACTERS = 50;
const MOST_LISTED = 20;

export function shortened(text: string): string {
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

export function clock(seconds: number): string {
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
export function labelled(label: string, lines: string[]): string[][] {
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

/** Without the noise of binary fractions. */
export function formatPrice(price: number): string {
  return String(Number(price.toPrecision(12)));
}

function describeCost({ wallSeconds, cpuSeconds, peakMemoryBytes, bytesFetched, bytesSent, price }: Cost): string {
  const parts = [
    `ran ${clock(wallSeconds)}`,
    `CPU ${clock(cpuSeconds)}`,
    peakMemoryBytes && `memory ${formatSize(peakMemoryBytes)}`,
    bytesFetched && `fetched ${formatSize(bytesFetched)}`,
    bytesSent && `sent ${formatSize(bytesSent)}`,
    price && `price ${formatPrice(price)}`,
  ];
  return parts.filter(Boolean).join(', ');
}

function historyLine({ at, state, attempt, resource, note, cost }: JobDetail['history'][number]): string {
  const where = [attempt && `attempt ${attempt}`, resource && `on ${resource}`].filter(Boolean).join(' ');
  const what = [[where, note].filter(Boolean).join(': '), cost && `(${describeCost(cost)})`].filter(Boolean).join(' ');
  return `${localTime(at)}  ${state.padEnd('EXECUTING'.length)}  ${what}`;
}

const moved = (from: string, to = from) => (from === to ? from : `${from} -> ${to}`);

/** A URL's password and query may be secrets. */
export function inputLine({ from, name }: JobSpec['inputs'][number]): string {
  return moved(from.replace(/^(https?:\/\/)(?:[^/]*@)?([^?]*).*/is, '$1$2'), name);
}

export function outputLine({ name, to }: JobSpec['outputs'][number]): string {
  return moved(name, to);
}

export function detailRows(job: JobDetail): string[][] {
  const { spec, statistics, exitCodes } = job;
  const facts = {
    id: job.id,
    campaign: job.campaign && `${job.campaign}, step ${job.step}`,
    name: job.name,
    project: job.project,
    user: job.user,
    state: job.state,
    reason: job.reason,
    verified: job.verified,
    needs: describeNeeds(spec.needs),
    requires: spec.requirements,
    rank: spec.rank,
    'max price': spec.maxPrice,
    resource: job.resource,
    ran: runTime(job),
    memory: statistics?.peakMemoryBytes && `${formatSize(statistics.peakMemoryBytes)} at most`,
  };
  const commands = spec.commands.flatMap((command, index) =>
    `${command}${index in exitCodes ? `  (exit ${exitCodes[index]})` : ''}`.split('\n'),
  );
  return [
    ...Object.entries(facts).flatMap(([label, value]) => (value ? [[label, value]] : [])),
    ...labelled('fetched', statistics ? transferLines(statistics) : []),
    ...labelled('commands', commands),
    ...labelled('inputs', spec.inputs.map(inputLine)),
    ...labelled('outputs', spec.outputs.map(outputLine)),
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
