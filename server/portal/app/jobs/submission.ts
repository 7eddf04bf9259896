import type { JobFileReport } from '../../../../protocol/portal.ts';
import { newKey, send } from '../api.ts';
import { tell } from '../parts/notices.tsx';
import { hrefOf } from '../route.ts';

/** Kept until the server has answered, so that trying again after a lost reply makes no second job. */
let unanswered: { text: string; key: string } | undefined;

export function checkText(text: string): Promise<JobFileReport> {
  return send('POST', 'job-files', { text });
}

/** Goes to the new job's page, if the text makes one. */
export async function submitText(text: string): Promise<JobFileReport> {
  if (unanswered?.text !== text) unanswered = { text, key: newKey() };
  const report = await send<JobFileReport>('POST', 'job-files', { ...unanswered, submit: true });
  unanswered = undefined;
  if (!report.id) return report;
  for (const { message } of report.findings) tell(message);
  location.assign(hrefOf(report.id));
  return report;
}
