/**
 * Keeps one job of a campaign from replacing another's result where that could not be seen at submission: in the
 * matches of a wildcard, or in steps that might have been alternatives.
 */
import { hash } from 'node:crypto';
import { hasWildcard } from '../../protocol/jobs/wildcard.ts';
import { Refusal } from '../errors.ts';
import { quoted } from '../files/paths.ts';
import type { Attempt } from '../jobs/attempts.ts';
import type { Grid } from '../jobs/grid.ts';
import { batchesOf } from '../jobs/records.ts';
import { onCampaign } from './calls.ts';
import type { LiveCampaign } from './campaign.ts';

function follows(campaign: LiveCampaign, later: string, earlier: string): boolean {
  const before = new Set(campaign.step(later).after);
  for (const name of before) for (const other of campaign.step(name).after) before.add(other);
  return before.has(earlier);
}

interface Publisher {
  step: string;
  item: number;
  paths: string[];
}

export async function claimOutputs(grid: Grid, { job: { place }, spec }: Attempt, paths: string[]): Promise<void> {
  const hasWildcards = spec.outputs.some(({ name, literal }) => !literal && hasWildcard(name));
  if (!place || !(hasWildcards || (await grid.campaigns.hasSeveralSteps(place.campaign)))) return;
  await onCampaign(grid, 'claim', place.campaign, { ...place, paths });
}

export async function claimPaths(grid: Grid, id: number, { step, item, paths }: Publisher): Promise<void> {
  const campaign = grid.campaigns.live.get(id);
  if (!campaign) return;
  const claim = { campaign: id, step, item, round: campaign.step(step).progress.round };
  // A path can be longer than a key in PostgreSQL.
  const byDigest = new Map(paths.map((path) => [hash('sha256', path, 'base64'), path]));
  await grid.database.transaction(async (sql) => {
    for (const batch of batchesOf([...byDigest.keys()])) {
      const query = sql
        .selectFrom('claims')
        .selectAll()
        .where('campaign', '=', claim.campaign)
        .where('path', 'in', batch);
      for (const { path, step, item, round } of await query.execute()) {
        const isOwnStep = step === claim.step;
        if (
          isOwnStep
            ? item === claim.item || round !== claim.round
            : follows(campaign, claim.step, step) || follows(campaign, step, claim.step)
        )
          continue;
        const other = `job ${item + 1} of ${isOwnStep ? 'this step' : `step ${step}`}`;
        throw new Refusal(
          'exists',
          `${quoted(byDigest.get(path) ?? '')} is already the result of ${other}; give each job's outputs names of their own`,
        );
      }
      await sql
        .insertInto('claims')
        .values(batch.map((path) => ({ ...claim, path })))
        .onConflict((conflict) => conflict.columns(['campaign', 'path']).doUpdateSet(claim))
        .execute();
    }
  });
}
