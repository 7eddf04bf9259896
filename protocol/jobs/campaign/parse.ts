import { z } from 'zod';
import { likelyMeant } from '../mrsl/findings.ts';
import { CampaignError, type Path } from './errors.ts';
import { type CampaignSpec, campaignSchema, collectionStepSchema, sweepStepSchema } from './model.ts';

export { CampaignError } from './errors.ts';

type Issue = z.core.$ZodIssue;

const KEYS = [campaignSchema, sweepStepSchema, collectionStepSchema].flatMap(({ shape }) => Object.keys(shape));

/** Of a union's alternatives, the one that was meant: it has the value's type, and knows most of its keys. */
function likeliest(issues: Issue[], above: Path = []): { issue: Issue; path: Path } {
  // A misspelt key is the cause of a missing one.
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? (issues[0] as Issue);
  const path = [...above, ...(issue.path as Path)];
  if (issue.code === 'invalid_key') return likeliest(issue.issues, path);
  if (issue.code !== 'invalid_union' || issue.errors.length === 0) return { issue, path };
  const distance = (alternative: Issue[]): number =>
    alternative.reduce((sum, one) => {
      if (one.path.length > 0) return sum;
      return sum + (one.code === 'unrecognized_keys' ? one.keys.length : one.code === 'invalid_type' ? 1000 : 0);
    }, 0);
  return likeliest(issue.errors.toSorted((a, b) => distance(a) - distance(b))[0] as Issue[], path);
}

export function parseCampaign(value: unknown): CampaignSpec {
  const parsed = campaignSchema.safeParse(value, {
    error: ({ code, input }) => (code === 'invalid_type' && input === undefined ? 'this is missing' : undefined),
  });
  if (parsed.success) return parsed.data;
  const { issue, path } = likeliest(parsed.error.issues);
  const where = path.length > 0 ? `${z.core.toDotPath(path)}: ` : '';
  if (issue.code !== 'unrecognized_keys') throw new CampaignError(path, where + issue.message);
  const [key = ''] = issue.keys;
  const meant = likelyMeant(key, KEYS);
  const advice = meant && meant !== key ? `. Did you mean ${meant}?` : '';
  throw new CampaignError([...path, key], `${where}${JSON.stringify(key)} has no meaning here${advice}`);
}
