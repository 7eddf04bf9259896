import { execFile } from 'node:child_process';
import { codeOf, MigError } from '../../protocol/errors.ts';

const COMMAND_MS = 60_000;
export const LOG_TAIL_BYTES = 4096;

export interface Standing {
  state: 'queued' | 'running';
  /** Why it will not start until somebody does something. */
  obstacle?: string;
}

/** A way to start pilots in one place. Each has a label, so none is lost track of if the factory dies as it starts one. */
export interface Launcher {
  /** Shell code that sets MIG_RESOURCE_TOKEN, without showing the token to others. */
  readonly tokenCode: string;
  /** Runs the script in a private folder, with its output in a log. */
  start(label: string, script: string): Promise<void>;
  /** Those of the pilots that are still there. */
  survey(labels: string[]): Promise<Map<string, Standing>>;
  /** Ends the pilot, unless it is no longer in that state. */
  stop(label: string, state: Standing['state']): Promise<void>;
  /** For one that is gone: the end of its log, which is then removed. */
  collect(label: string): Promise<string>;
}

export function lastLines(text: string, count = 3): string {
  return text
    .split(/[\r\n]+/)
    .filter((line) => line.trim())
    .slice(-count)
    .join(' / ');
}

/** Gives what the program printed, or throws its complaint. */
export function runProgram(program: string, args: string[], input = '', env = process.env): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = { env, timeout: COMMAND_MS, maxBuffer: 64 * 2 ** 20 };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const silent = error.killed
        ? `did not answer within ${COMMAND_MS / 1000} s`
        : `failed (${error.signal ?? error.code})`;
      const fallback = `${program} ${codeOf(error) === 'ENOENT' ? 'is not on the PATH' : silent}`;
      reject(new MigError('launcher', lastLines(stderr) || fallback));
    });
    child.stdin?.on('error', () => {}).end(input);
  });
}
