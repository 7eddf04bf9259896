/**
 * Gates that other processes see: each is a symbolic link, which names the user whose commit has closed it. One that a
 * dead server left stays closed until a reader has had that commit rolled forward.
 */
import { type BigIntStats, lstatSync, mkdirSync, readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../../protocol/errors.ts';
import type { DataFolder } from '../data-folder.ts';
import type { Gates } from './gates.ts';

/** Most gates open within so many looks, a millisecond apart. The home's turn may have a queue. */
const LOOKS = 50;

function closerOf(gate: string): string | undefined {
  try {
    return lstatSync(gate, { throwIfNoEntry: false }) && readlinkSync(gate);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

export class SharedGates implements Gates {
  readonly #data: DataFolder;
  readonly #inTurnOf: (user: string, work: () => Promise<void>) => Promise<void>;

  constructor(data: DataFolder, inTurnOf: (user: string, work: () => Promise<void>) => Promise<void>) {
    this.#data = data;
    this.#inTurnOf = inTurnOf;
    mkdirSync(data.gates, { recursive: true });
  }

  close(home: string, file: BigIntStats | undefined, until: Promise<void>): void {
    const [gate, user] = [file ? this.#gateOfFile(file) : this.#gateOfHome(home), basename(home)];
    if (closerOf(gate) !== user) symlinkSync(user, gate);
    until.then(() => rmSync(gate, { force: true })).catch(() => {});
  }

  atHome(home: string): Promise<void> | undefined {
    return dirname(home) === this.#data.homes ? this.#at(this.#gateOfHome(home)) : undefined;
  }

  atFile(stats: BigIntStats): Promise<void> | undefined {
    return this.#at(this.#gateOfFile(stats));
  }

  #gateOfHome(home: string): string {
    return `${this.#data.gates}/home.${basename(home)}`;
  }

  /** Without the device, which each machine numbers in its own way. */
  #gateOfFile({ ino }: BigIntStats): string {
    return `${this.#data.gates}/${ino}`;
  }

  #at(gate: string): Promise<void> | undefined {
    const user = closerOf(gate);
    const opened = user === undefined ? undefined : this.#awaitOpen(gate, user);
    // Some callers only ask whether it is closed.
    opened?.catch(() => {});
    return opened;
  }

  async #awaitOpen(gate: string, user: string): Promise<void> {
    for (let look = 0; look < LOOKS; look++) {
      await sleep(1);
      if (closerOf(gate) !== user) return;
    }
    await this.#inTurnOf(user, async () => {
      if (closerOf(gate) === user) rmSync(gate);
    });
  }
}
