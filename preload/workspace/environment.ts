import { statSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { MigError } from '../../protocol/errors.ts';
import type { Source } from '../pager/input.ts';

const LIBRARY_NAME = /\.(so(\.[^/]*)?|node|oct|mexa64)$/;
/** The loader splits LD_PRELOAD at these, and has no way to quote them. */
const SEPARATORS = /[ :]/;

/** A process that cannot reach the pager at all sets this file's time to 0. */
const ALARM = 'alarm';

export function alarmWasRaised(stateFolder: string): boolean {
  return statSync(join(stateFolder, ALARM), { throwIfNoEntry: false })?.mtimeMs === 0;
}

/** The tests set MIG_NATIVE to a build with sanitizers. */
export function nativeFolder(): string {
  return process.env.MIG_NATIVE ?? dirname(createRequire(import.meta.url).resolve('#dist/native/mig-exec'));
}

export function launcherPath(): string {
  return join(nativeFolder(), 'mig-exec');
}

/** What the launcher needs in order to load the shim. The shim adds the rest when it starts the command. */
export function shimVariables(address: string, sources: Source[], stateFolder: string): Record<string, string> {
  let folder = nativeFolder();
  if (SEPARATORS.test(folder)) {
    symlinkSync(folder, join(stateFolder, 'native'));
    folder = join(stateFolder, 'native');
  }
  if (SEPARATORS.test(folder)) {
    throw new MigError(
      'io',
      `the loader cannot preload from ${nativeFolder()}. Install mig at a path without spaces or colons`,
    );
  }
  writeFileSync(join(stateFolder, ALARM), '');
  // Inside another run, its shim gives way to ours.
  const others = (process.env.LD_PRELOAD ?? '')
    .split(SEPARATORS)
    .filter((path) => path && !path.endsWith('/mig-shim.so'));
  return {
    LD_PRELOAD: [...others, join(folder, 'mig-shim.so')].join(':'),
    MIG_PAGER: address + (sources.some(({ name }) => LIBRARY_NAME.test(name)) ? '+' : '-') + join(stateFolder, ALARM),
  };
}
