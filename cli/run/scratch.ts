import { existsSync, mkdtempSync, readdirSync, realpathSync, rmdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { OutputSpec } from '../../preload/workspace/output-files.ts';
import { attempt } from '../../preload/workspace/state-folder.ts';
import { codeOf, MigError } from '../../protocol/errors.ts';

function makeFolder(): string {
  try {
    return realpathSync(mkdtempSync(join(tmpdir(), 'mig-scratch-')));
  } catch (error) {
    throw new MigError(
      'io',
      `--scratch cannot make a folder in ${tmpdir()} (${codeOf(error)}). Set TMPDIR to another place`,
    );
  }
}

/** The private folder of `mig run --scratch`. */
export class Scratch {
  readonly path = makeFolder();

  /** `./script.sh` means the one where the user is, unless it is an input. */
  locate(program: string): string {
    return program.includes('/') && !existsSync(resolve(this.path, program)) ? resolve(program) : program;
  }

  /** These are in the home now. */
  forget(published: OutputSpec[]): void {
    for (const { name } of published) attempt(() => rmSync(join(this.path, name), { recursive: true }));
  }

  /** Removes it unless it holds a file. */
  removeIfEmpty(folder = this.path): boolean {
    for (const entry of attempt(() => readdirSync(folder, { withFileTypes: true })) ?? []) {
      if (entry.isDirectory()) this.removeIfEmpty(join(folder, entry.name));
    }
    attempt(() => rmdirSync(folder));
    return !existsSync(folder);
  }
}
