/**
 * Keeps one job of a campaign from replacing another's result where that could not be seen at submission: in the
 * matches of a wildcard, or in steps that might have been alternatives.
 */
import { hasWildcard } from '../../protocol/jobs/wildcard.ts';
import { Refusal } from '../errors.ts';
import { quoted } from '../files/paths.ts';
import type { Attempt } from '../jobs/attempts.ts';
import type { Grid } from '../jobs/grid.ts';
import { batchesOf } from '../jobs/records.ts';
import type { LiveCampaign } from './campaign.ts';

function follows(campaign: LiveCampaign, later: string, earlier: string): boolean {
  const before = new Set(campaign.step(later).after);
  for (const name of before) for (const other of campaign.step(name).after) before.add(other);
  return before.has(earlier);
}

export async function claimOutputs(grid: Grid, { job: { place }, spec }: Attempt, paths: string[]): Promise<void> {
  const campaign = place && grid.campaigns.live.get(place.campaign);
  const hasWildcards = spec.outputs.some(({ name, literal }) => !literal && hasWildcard(name));
  if (!campaign || (campaign.steps.size === 1 && !hasWildcards)) return;
  const claim = { ...place, round: campaign.step(place.step).progress.round };
  await grid.database.transaction(async (sql) => {
    for (const batch of batchesOf(paths)) {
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
          `${quoted(path)} is already the result of ${other}; give each job's outputs names of their own`,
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
