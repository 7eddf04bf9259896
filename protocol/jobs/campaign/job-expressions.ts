import { parseExpression, referencesIn } from '../classads/syntax.ts';
import type { JobSpec } from '../spec.ts';
import { CampaignError, within } from './errors.ts';

/** A misspelt name in a price would leave the job waiting for ever. */
export function checkExpressions(job: JobSpec): void {
  for (const key of ['requirements', 'rank', 'maxPrice'] as const) {
    const text = job[key];
    if (text === undefined) continue;
    const names = referencesIn(within([key], `${key}: `, () => parseExpression(text))).map((path) => path.join('.'));
    const unknown = key === 'maxPrice' && names.find((name) => name.toLowerCase() !== 'exec_delay');
    if (unknown) throw new CampaignError([key], `${key}: "${unknown}" is not known; a formula may use exec_delay`);
  }
}
