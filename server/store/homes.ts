import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { DataFolder } from '../data-folder.ts';
import type { Gates } from '../files/gates.ts';
import { Home } from './home.ts';
import { Disk } from './space.ts';

/** The writing side of all homes. */
export class Homes {
  readonly #data: DataFolder;
  readonly #gates: Gates;
  readonly #disk = new Disk();
  readonly #byUser = new Map<string, Home>();

  constructor(data: DataFolder, gates: Gates) {
    this.#data = data;
    this.#gates = gates;
    for (const entry of readdirSync(data.staging, { withFileTypes: true }))
      if (entry.isDirectory()) this.of(entry.name);
  }

  get stagedBytes(): number {
    return [...this.#byUser.values()].reduce((sum, { uploads }) => sum + uploads.stagedBytes, 0);
  }

  of(user: string): Home {
    let home = this.#byUser.get(user);
    if (!home) {
      home = new Home(this.#data.home(user), join(this.#data.staging, user), this.#disk, this.#gates);
      this.#byUser.set(user, home);
    }
    return home;
  }

  /** One home's trouble is reported, and does not stop the others. */
  async tidy(keepUploadsMs: number, report: (user: string, error: unknown) => void): Promise<void> {
    for (const [user, home] of this.#byUser) await home.tidy(keepUploadsMs).catch((error) => report(user, error));
  }
}
