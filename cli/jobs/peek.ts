import { MigError } from '../../protocol/errors.ts';
import { isCampaignId } from '../../protocol/jobs/campaign/api.ts';
import { parseSize } from '../../protocol/units.ts';
import { quoted, shownName } from '../files/text.ts';
import { writeBytes } from '../output.ts';
import { type JobSession, pinned } from './session.ts';

const PART_BYTES = 256 * 1024;
const IDS_SHOWN = 10;

async function runningJobOf({ api }: JobSession, campaign: string): Promise<string> {
  const { jobs, more } = await api.jobs({ campaign, state: 'EXECUTING' }, IDS_SHOWN);
  const [first, second] = jobs;
  if (first && !second) return first.id;
  if (!first) {
    const { state } = await api.campaign(campaign);
    throw new MigError('not-running', `campaign ${campaign} is ${state}, and none of its jobs is running`);
  }
  const ids = jobs.map(({ id }) => id).reverse();
  const rest = more ? `, or another from mig status --campaign ${campaign} --state executing` : '';
  throw new MigError('usage', `several jobs of ${campaign} are running. Name one: ${ids.join(', ')}${rest}`);
}

/** It reads up to the size that the file had at first, so that it ends even if the file grows. */
export async function peek(
  session: JobSession,
  [typed = '', path = '.']: string[],
  options: { offset?: string; length?: string; tail?: string },
): Promise<void> {
  const tail = options.tail === undefined ? undefined : parseSize(options.tail);
  const wanted = tail ?? (options.length === undefined ? Number.POSITIVE_INFINITY : parseSize(options.length));
  if (wanted === 0) throw new MigError('usage', 'ask for at least one byte');
  const start = tail ? -tail : parseSize(options.offset ?? '0');
  const named = await pinned(session, typed);
  const id = isCampaignId(named) ? await runningJobOf(session, named) : named;
  const read = (offset: number, length: number) =>
    session.api.peek(id, { path, offset, length: Math.min(length, PART_BYTES) });

  let part = await read(start, wanted);
  if ('entries' in part) {
    const { entries } = part;
    return session.print([part], () => entries.map((name) => [shownName(name)]));
  }
  let offset = tail ? Math.max(0, part.size - tail) : start;
  const end = Math.min(part.size, offset + wanted);
  while ('base64' in part) {
    const bytes = Buffer.from(part.base64, 'base64');
    if (session.json) session.print([{ offset, ...part }]);
    else await writeBytes(process.stdout, bytes);
    offset += bytes.length;
    if (offset >= end) return;
    if (bytes.length === 0) break;
    part = await read(offset, end - offset);
  }
  throw new MigError('changed', `${quoted(path)} shrank while it was read; peek again`);
}
