/** What operators define: resources, runtime environments and groups. Kept in the database, and read from memory. */
import { hash, randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import type { Group, RuntimeEnvironment } from '../../protocol/jobs/api.ts';
import type { Database } from '../db/database.ts';
import { Refusal } from '../errors.ts';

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

type TableName = 'resources' | 'environments' | 'groups';

/** Definitions by name, whatever its letter case. */
class Shelf<Item extends { name: string }> {
  readonly #database: Database;
  readonly #table: TableName;
  readonly #items = new Map<string, Item>();
  readonly #onChange: () => void;

  constructor(database: Database, table: TableName, onChange: () => void) {
    this.#database = database;
    this.#table = table;
    this.#onChange = onChange;
  }

  async load(): Promise<void> {
    for (const { name, definition } of await this.#database.sql.selectFrom(this.#table).selectAll().execute()) {
      this.#items.set(name, JSON.parse(definition));
    }
    this.#onChange();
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
    this.#items.set(row.name, item);
    this.#onChange();
    await this.#database.flush();
  }

  async remove(name: string): Promise<void> {
    if (!this.find(name)) throw new Refusal('not-found', `none of the ${this.#table} is called "${name}"`);
    await this.#database.sql.deleteFrom(this.#table).where('name', '=', name.toUpperCase()).execute();
    this.#items.delete(name.toUpperCase());
    this.#onChange();
    await this.#database.flush();
  }
}

export class Catalog {
  readonly resources: Shelf<Resource>;
  readonly environments: Shelf<RuntimeEnvironment>;
  readonly groups: Shelf<Group>;
  readonly inTurn = pLimit(1);
  #byTokenDigest = new Map<string, Resource>();

  constructor(database: Database, onChange: () => void) {
    this.environments = new Shelf(database, 'environments', onChange);
    this.groups = new Shelf(database, 'groups', onChange);
    this.resources = new Shelf(database, 'resources', () => {
      this.#byTokenDigest = new Map(this.resources.all().map((resource) => [resource.tokenDigest, resource]));
      onChange();
    });
  }

  async load(): Promise<void> {
    for (const shelf of [this.resources, this.environments, this.groups]) await shelf.load();
  }

  resourceWith(token: string): Resource | undefined {
    return this.#byTokenDigest.get(hash('sha256', token));
  }

  /** Saves the resource with a new token, which is returned and not kept. */
  async issueToken(resource: Omit<Resource, 'tokenDigest'>): Promise<string> {
    const token = `migr_${randomBytes(32).toString('base64url')}`;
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
