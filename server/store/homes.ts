import { readdirSync } from 'node:fs';
import type { Locks } from '../cluster/locks.ts';
import type { DataFolder } from '../data-folder.ts';
import { type Gates, LocalGates } from '../files/gates.ts';
import { SharedGates } from '../files/shared-gates.ts';
import { Turns } from '../system/turns.ts';
import { Home, type Surroundings } from './home.ts';
import { Disk } from './space.ts';

/** The writing side of all homes. */
export class Homes {
  readonly gates: Gates;
  readonly #surroundings: Surroundings;
  readonly #byUser = new Map<string, Home>();

  constructor(data: DataFolder, locks: Locks) {
    this.gates = locks.isShared ? new SharedGates(data, (user, work) => this.of(user).inTurn(work)) : new LocalGates();
    this.#surroundings = {
      data,
      disk: new Disk(),
      gates: this.gates,
      // Also for a lone server, since a backup takes these locks.
      turns: new Turns(locks.file('homes')),
      commitTurns: new Turns(locks.ifShared('commits')),
      uploadTurns: locks.isShared ? new Turns(locks.file('uploads')) : undefined,
    };
    for (const entry of readdirSync(data.staging, { withFileTypes: true }))
      if (entry.isDirectory()) this.of(entry.name);
  }

  get stagedBytes(): number {
    return [...this.#byUser.values()].reduce((sum, { uploads }) => sum + uploads.stagedBytes, 0);
  }

  of(user: string): Home {
    const home = this.#byUser.get(user) ?? new Home(user, this.#surroundings);
    this.#byUser.set(user, home);
    return home;
  }

  /** One home's trouble is reported, and does not stop the others. */
  async tidy(keepUploadsMs: number, report: (user: string, error: unknown) => void): Promise<void> {
    for (const [user, home] of this.#byUser) await home.tidy(keepUploadsMs).catch((error) => report(user, error));
  }

  idle(): Promise<void> {
    return this.#surroundings.turns.idle();
  }
}
