/** What a factory remembers from round to round, and from one run by cron to the next. */
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tryLock } from '../../preload/libc.ts';
import { MigError, messageOf } from '../../protocol/errors.ts';
import type { Offer } from '../../protocol/jobs/pilot.ts';

export interface Launch {
  label: string;
  startedAt: number;
  /** When it was first seen out of the queue, and first seen by the server. */
  runningSince?: number;
  connectedSince?: number;
  heardAt?: number;
  hasWorked?: boolean;
  /** Why it took no jobs when last heard. */
  closed?: string;
  isWithdrawn?: boolean;
}

export interface Trouble {
  /** A pilot could not be started, or died, or took no job; or the place could not be asked about its pilots. */
  kind: 'start' | 'death' | 'vain' | 'sight';
  reason: string;
  /** How many were waiting then. */
  jobs: number;
  failures: number;
  at: number;
  until: number;
}

export interface PlaceRecord {
  launches: Launch[];
  trouble?: Trouble;
  usedAt?: number;
  /** Of the entry's settings, since what was learnt under others does not hold. */
  digest?: string;
  /** What its pilots have turned out to offer. */
  seen?: { at: number; offer: Offer };
}

export class State {
  readonly logs: string;
  readonly tokenFile: string;
  places: Record<string, PlaceRecord> = {};
  servers: string[] = [];
  private readonly path: string;
  private readonly lock: number;

  constructor(folder: string, token: string) {
    [this.path, this.logs, this.tokenFile] = [join(folder, 'state.json'), join(folder, 'logs'), join(folder, 'token')];
    mkdirSync(this.logs, { recursive: true, mode: 0o700 });
    this.lock = openSync(join(folder, 'lock'), 'a', 0o600);
    if (tryLock(this.lock) === 'busy') {
      this.close();
      throw new MigError('busy', `another factory is using ${folder}; give each its own "state"`);
    }
    replace(this.tokenFile, `${token}\n`);
    try {
      if (!existsSync(this.path)) return;
      const { version, places, servers } = JSON.parse(readFileSync(this.path, 'utf8'));
      if (version !== 1) throw new Error(`it has format version ${version}`);
      Object.assign(this, { places, servers });
    } catch (error) {
      throw new MigError(
        'bad-file',
        `cannot use ${this.path} (${messageOf(error)}). Without it, the pilots that it lists end when they are idle`,
      );
    }
  }

  save(): void {
    replace(this.path, JSON.stringify({ version: 1, places: this.places, servers: this.servers }));
  }

  close(): void {
    closeSync(this.lock);
  }
}

function replace(path: string, content: string): void {
  writeFileSync(`${path}.draft`, content, { mode: 0o600, flush: true });
  renameSync(`${path}.draft`, path);
}
