/** What operators define: resources, runtime environments and groups. Kept in the database, and read from memory. */
import { hash, randomBytes } from 'node:crypto';
import type { Group, RuntimeEnvironment } from '../../protocol/jobs/api.ts';
import type { Peers, Topic } from '../cluster/peers.ts';
import type { Roster } from '../cluster/roster.ts';
import type { Database } from '../db/database.ts';
import { Refusal } from '../errors.ts';
import type { LockFile } from '../system/lock-file.ts';
import { SharedRuns } from '../system/shared-runs.ts';
import { Turns } from '../system/turns.ts';

/** The group that everyone is in. */
export const EVERYONE = 'Generic';
/** The resource on the server's own machine. */
export const LOCAL_RESOURCE = 'local';

export interface Resource {
  name: string;
  /** Of a personal one. */
  owner?: string;
  groups: string[];
  sandbox: boolean;
  minPrice?: string;
  paused: boolean;
  tokenDigest: string;
}

const CHANGED: Topic<null, null> = 'catalog';

type TableName = 'resources' | 'environments' | 'groups';

/** Definitions by name, whatever its letter case. */
class Shelf<Item extends { name: string }> {
  readonly #database: Database;
  readonly #table: TableName;
  readonly #publish: () => Promise<void>;
  #items = new Map<string, Item>();

  constructor(database: Database, table: TableName, publish: () => Promise<void>) {
    this.#database = database;
    this.#table = table;
    this.#publish = publish;
  }

  async load(): Promise<void> {
    const rows = await this.#database.sql.selectFrom(this.#table).selectAll().execute();
    this.#items = new Map(rows.map(({ name, definition }) => [name, JSON.parse(definition)]));
  }

  all(): Item[] {
    return [...this.#items.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  find(name: string): Item | undefined {
    return this.#items.get(name.toUpperCase());
  }

  async put(item: Item): Promise<void> {
    const row = { name: item.name.toUpperCase(), definition: JSON.stringify(item) };
    await this.#database.sql
      .insertInto(this.#table)
      .values(row)
      .onConflict((conflict) => conflict.column('name').doUpdateSet(row))
      .execute();
    await this.#publish();
  }

  async remove(name: string): Promise<void> {
    if (!this.find(name)) throw new Refusal('not-found', `none of the ${this.#table} is called "${name}"`);
    await this.#database.sql.deleteFrom(this.#table).where('name', '=', name.toUpperCase()).execute();
    await this.#publish();
  }
}

export class Catalog {
  readonly resources: Shelf<Resource>;
  readonly environments: Shelf<RuntimeEnvironment>;
  readonly groups: Shelf<Group>;
  readonly #turns: Turns<0>;
  /** Memory changes only through these, one at a time, so an older reading never replaces a newer. */
  readonly #loads: SharedRuns;
  #byTokenDigest = new Map<string, Resource>();

  constructor(
    { database, peers, roster }: { database: Database; peers: Peers; roster: Roster },
    locks: LockFile | undefined,
    onChange: () => void,
  ) {
    const publish = async (): Promise<void> => {
      await Promise.all([database.flush(), this.load(), roster.askAll(CHANGED, null)]);
    };
    this.environments = new Shelf(database, 'environments', publish);
    this.groups = new Shelf(database, 'groups', publish);
    this.resources = new Shelf(database, 'resources', publish);
    this.#turns = new Turns(locks, () => this.load());
    this.#loads = new SharedRuns(async () => {
      for (const shelf of [this.environments, this.groups, this.resources]) await shelf.load();
      this.#byTokenDigest = new Map(this.resources.all().map((resource) => [resource.tokenDigest, resource]));
      onChange();
    });
    peers.answer(CHANGED, () => this.load().then(() => null));
  }

  load(): Promise<void> {
    return this.#loads.join();
  }

  inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.#turns.take(0, work);
  }

  resourceWith(token: string): Resource | undefined {
    return this.#byTokenDigest.get(hash('sha256', token));
  }

  /** Saves the resource with a new token, which is returned and not kept. */
  async issueToken(
    resource: Omit<Resource, 'tokenDigest'>,
    secret = randomBytes(32).toString('base64url'),
  ): Promise<string> {
    const token = `migr_${secret}`;
    await this.resources.put({ ...resource, tokenDigest: hash('sha256', token) });
    return token;
  }

  /** A group's name as its definition spells it. */
  groupCalled(name: string): string | undefined {
    return name.toUpperCase() === EVERYONE.toUpperCase() ? EVERYONE : this.groups.find(name)?.name;
  }

  isMember(user: string, group: string): boolean {
    return group === EVERYONE || (this.groups.find(group)?.members.includes(user) ?? false);
  }

  groupsOf(user: string): string[] {
    return [...this.groups.all().flatMap(({ name, members }) => (members.includes(user) ? name : [])), EVERYONE];
  }
}
