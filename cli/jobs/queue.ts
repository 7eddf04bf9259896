/** Hands a submission to the server, and prints the ids that it gives. */

import { randomUUID } from 'node:crypto';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';
import { lastStatusOf } from '../../protocol/http/transient.ts';
import { shellQuote } from '../../protocol/jobs/bootstrap.ts';
import { MOST_SUBMISSION_BYTES } from '../../protocol/jobs/campaign/limits.ts';
import type { CampaignSpec } from '../../protocol/jobs/campaign/model.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { formatSize } from '../../protocol/units.ts';
import { quoted } from '../files/text.ts';
import { printSubmitted } from './render.ts';
import { printCampaignSubmitted } from './render-campaign.ts';
import type { JobSession } from './session.ts';

function explained(error: unknown, key: string): unknown {
  if (codeOf(error) !== 'unreachable') return error;
  if (lastStatusOf(error) === 429) {
    return new MigError('queue-full', `${messageOf(error)}. Nothing was submitted; wait for room with --patience 1h`);
  }
  return new MigError(
    'unconfirmed',
    `${messageOf(error)}. Check that the server is running, and repeat the command with --key ${shellQuote(key)}, which makes no duplicate`,
  );
}

export async function queueJobs(
  session: JobSession,
  jobs: JobSpec[],
  files: string[],
  key: string = randomUUID(),
): Promise<string[]> {
  const submitted = await session.api.submit({ key, jobs }).catch((error) => {
    const [, number, cause] = /^job (\d+) of \d+: (.*)/s.exec(messageOf(error)) ?? [];
    const file = files[Number(number) - 1];
    if (codeOf(error) === 'bad-job' && file) throw new MigError('bad-job', `${quoted(file)}: ${cause}`);
    throw explained(error, key);
  });
  printSubmitted(session, submitted);
  return submitted.map(({ id }) => id);
}

export async function queueCampaign(
  session: JobSession,
  campaign: CampaignSpec,
  key: string = randomUUID(),
): Promise<string[]> {
  const size = Buffer.byteLength(JSON.stringify({ key, campaign }));
  if (size > MOST_SUBMISSION_BYTES) {
    throw new MigError(
      'too-large',
      `this campaign takes ${formatSize(size)}, and a submission at most ${formatSize(MOST_SUBMISSION_BYTES)}. Split its table, or move what the rows share into the command`,
    );
  }
  const submitted = await session.api.submitCampaign(campaign, key).catch((error) => {
    throw explained(error, key);
  });
  printCampaignSubmitted(session, submitted);
  return [submitted.id];
}
