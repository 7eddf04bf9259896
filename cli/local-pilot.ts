import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import type { DataFolder } from '../server/data-folder.ts';
import { privatePaths, watchPrivatePaths } from './private-paths.ts';

export interface LocalPilotOptions {
  url: string;
  caPem?: string;
  token: string;
  slots: number;
  data: DataFolder;
  /** The server's secrets outside the data folder. */
  secretFiles: string[];
}

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [2000, 60_000];

/** Before a pilot that died is started again. It doubles for as long as pilots die young. */
export function restartPause(lastPauseMs: number, livedMs: number): number {
  return livedMs >= LONGEST_PAUSE_MS ? FIRST_PAUSE_MS : Math.min(2 * lastPauseMs || FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
}

/** The resource of `mig serve --local-slots`: an ordinary pilot, which leaves when the server does. */
export function startLocalPilot({ url, caPem = '', token, slots, data, secretFiles }: LocalPilotOptions): {
  stop(): Promise<void>;
} {
  const program = createRequire(import.meta.url).resolve('#dist/resource/main.js');
  const env = { ...process.env, MIG_URL: url, MIG_CA: caPem, MIG_RESOURCE_TOKEN: token, no_proxy: '*' };
  let hide = privatePaths(data, secretFiles);
  let restart: NodeJS.Timeout | undefined;
  let pauseMs = 0;
  const launch = (): ChildProcess => {
    const began = performance.now();
    const options = ['--slots', `${slots}`, ...hide.flatMap((path) => ['--hide', path]), '--quiet'];
    // Detached, so that Ctrl-C reaches it only through `stop`.
    return fork(program, options, { env, detached: true, execArgv: [] }).once('exit', () => {
      pauseMs = restartPause(pauseMs, performance.now() - began);
      restart = setTimeout(() => {
        pilot = launch();
      }, pauseMs);
    });
  };
  let pilot = launch();
  const stopWatching = watchPrivatePaths(data, () => {
    const before = hide;
    hide = privatePaths(data, secretFiles);
    // A pilot that is gone misses nothing: the next one starts with the list.
    if (hide.join('\0') !== before.join('\0')) pilot.send({ hide }, () => {});
  });
  return {
    async stop(): Promise<void> {
      stopWatching();
      if (pilot.connected) {
        const exited = once(pilot, 'exit');
        pilot.disconnect();
        await exited;
      }
      pilot.removeAllListeners('exit');
      clearTimeout(restart);
    },
  };
}
