import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';

export interface LocalPilotOptions {
  url: string;
  caPem?: string;
  token: string;
  slots: number;
  dataFolder: string;
}

/** A pilot that dies is started again after this. */
const RESTART_MS = 2000;

/** The resource of `mig serve --local-slots`: an ordinary pilot, which leaves when the server does. */
export function startLocalPilot({ url, caPem = '', token, slots, dataFolder }: LocalPilotOptions): {
  stop(): Promise<void>;
} {
  const program = createRequire(import.meta.url).resolve('#dist/resource/main.js');
  const env = { ...process.env, MIG_URL: url, MIG_CA: caPem, MIG_RESOURCE_TOKEN: token, no_proxy: '*' };
  let restart: NodeJS.Timeout | undefined;
  const launch = (): ReturnType<typeof fork> =>
    // Detached, so that Ctrl-C reaches it only through `stop`.
    fork(program, ['--slots', `${slots}`, '--hide', resolve(dataFolder), '--quiet'], {
      env,
      detached: true,
      execArgv: [],
    }).once('exit', () => {
      restart = setTimeout(() => {
        pilot = launch();
      }, RESTART_MS);
    });
  let pilot = launch();
  return {
    async stop(): Promise<void> {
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
