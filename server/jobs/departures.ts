/**
 * Clearing up after removed users. `mig user remove` only notes the removal among the accounts, perhaps while no server
 * runs. A namesake is nobody to the job pipeline until that note has been dealt with.
 */
import pLimit from 'p-limit';
import { PENDING_STATES } from '../../protocol/jobs/api.ts';
import type { LiveAccounts, Removal, User } from '../auth/accounts.ts';
import { onCampaign } from '../campaigns/calls.ts';
import { pendingCampaignIds } from '../campaigns/records.ts';
import { paced } from '../system/pace.ts';
import { ignoringState } from './control.ts';
import { endAttempt, endWaitingJob } from './endings.ts';
import type { Grid } from './grid.ts';
import { hasEnded } from './job.ts';
import { dismissPilots } from './polls.ts';
import { findJob } from './records.ts';
import { endIfCommitted } from './reports.ts';

const reason = 'its user has been removed';

async function endJob(grid: Grid, id: number): Promise<void> {
  const attempt = grid.attempts.ofJob(id);
  if (attempt && !(await endIfCommitted(grid, attempt)))
    await endAttempt(grid, attempt, { ending: 'canceled', reason });
  const job = await findJob(grid.database.sql, id);
  if (job && !hasEnded(job.state)) await endWaitingJob(grid, job, 'FAILED', reason);
}

async function leaveCatalog(grid: Grid, user: string): Promise<void> {
  const { resources, groups } = grid.catalog;
  for (const { name } of resources.all().filter(({ owner }) => owner === user)) {
    await resources.remove(name);
    await dismissPilots(grid, name);
  }
  for (const group of groups.all().filter(({ members }) => members.includes(user))) {
    await groups.put({ ...group, members: group.members.filter((member) => member !== user) });
  }
}

/** Safe to repeat after a crash, since the last step is what marks it as done. */
async function clearUp(grid: Grid, { id, name }: Removal): Promise<void> {
  const { database } = grid;
  if (await database.sql.selectFrom('removals').select('id').where('id', '=', id).executeTakeFirst()) return;
  await ignoringState(await pendingCampaignIds(database.sql, name), (id) => onCampaign(grid, 'cancel', id, reason));
  const jobs = database.sql.selectFrom('jobs').select('id').where('owner', '=', name);
  for await (const job of paced(await jobs.where('state', 'in', PENDING_STATES).execute())) {
    await grid.turns.take(job.id, () => endJob(grid, job.id));
  }
  await grid.catalog.inTurn(() => leaveCatalog(grid, name));
  await database.transaction(async (sql) => {
    // Operators keep the history, under a name that no user can have.
    for (const table of ['jobs', 'campaigns', 'usage'] as const) {
      // A namesake may have been removed earlier on the same day.
      const owner = table === 'usage' ? `${name} (removed ${id.slice(0, 8)})` : `${name} (removed)`;
      await sql.updateTable(table).set({ owner }).where('owner', '=', name).execute();
    }
    await sql.deleteFrom('submissions').where('owner', '=', name).execute();
    await sql.insertInto('removals').values({ id }).execute();
  });
  await database.flush();
}

export class Departures {
  readonly #grid: Grid;
  readonly #accounts: LiveAccounts;
  readonly #settled = new Set<string>();
  readonly #inTurn = pLimit(1);

  constructor(grid: Grid, accounts: LiveAccounts) {
    this.#grid = grid;
    this.#accounts = accounts;
  }

  async load(): Promise<void> {
    for (const { id } of await this.#grid.database.sql.selectFrom('removals').select('id').execute())
      this.#settled.add(id);
  }

  /** Whether what is kept under this user's name is still an earlier user's. */
  holdsUp({ follows }: User): boolean {
    return follows !== undefined && !this.#settled.has(follows);
  }

  settle(): Promise<void> {
    return this.#inTurn(async () => {
      for (const removal of this.#accounts.current().removals ?? []) {
        if (this.#settled.has(removal.id)) continue;
        await this.#grid.submitters.take(removal.name, () => clearUp(this.#grid, removal));
        this.#settled.add(removal.id);
      }
    });
  }
}
