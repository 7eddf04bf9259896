import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, realpathSync, writeFileSync, writeSync } from 'node:fs';
import { constants } from 'node:os';
import { loadPolicy } from '../../preload/controller/policies.ts';
import { dieBy } from '../../preload/libc.ts';
import { parseCacheSize } from '../../preload/pager/block-cache.ts';
import type { Trace } from '../../preload/pager/trace.ts';
import { launcherPath } from '../../preload/workspace/environment.ts';
import { StandIns } from '../../preload/workspace/stand-ins.ts';
import { attempt } from '../../preload/workspace/state-folder.ts';
import { Workspace, type WorkspaceOptions } from '../../preload/workspace/workspace.ts';
import { MigError, messageOf } from '../../protocol/errors.ts';
import { parseInput, parseOutput } from '../../protocol/jobs/file-options.ts';
import type { Statistics } from '../../protocol/jobs/pilot.ts';
import { loadProfile } from '../../protocol/profile.ts';
import { parseDuration, parseSize } from '../../protocol/units.ts';
import { Unconfirmed } from '../../protocol/upload.ts';
import { OUR_FAILURE, type RunOptions } from '../run-command.ts';
import { exactEnvironment, exactWords } from './command-line.ts';
import { parseHeaders } from './headers.ts';
import { Scratch } from './scratch.ts';
import { Signals } from './signals.ts';

/** Not through process.stderr, which would make the stream that we share with the command non-blocking. */
function notify(message: string): void {
  attempt(() => writeSync(2, `mig: ${message}\n`));
}

function settingsFrom(options: RunOptions, signal: AbortSignal): Omit<WorkspaceOptions, 'folder' | 'policy'> {
  const inputs = (options.input ?? []).map(parseInput);
  const outputs = (options.output ?? []).map((text) => parseOutput(text, inputs));
  const addresses = inputs.flatMap(({ from }) => (typeof from === 'string' ? [] : [from]));
  const usesHome = outputs.length > 0 || addresses.length < inputs.length;
  return {
    inputs,
    outputs,
    cacheBytes: parseCacheSize(options.cache),
    diskBytes: options.disk === undefined ? undefined : parseSize(options.disk),
    copy: options.copy ?? false,
    connection: {
      // A URL may be on our own server.
      profile: usesHome ? loadProfile() : attempt(loadProfile),
      headers: parseHeaders(options.header ?? [], addresses),
      patienceMs: parseDuration(options.patience),
      pools: new Map(),
      notify,
      signal,
    },
  };
}

function workingFolder(): string {
  if (!existsSync(process.cwd()))
    throw new MigError('usage', "this folder's path is not UTF-8. Run from another one, or use --scratch");
  return realpathSync('.');
}

async function startTrace(path: string): Promise<Trace> {
  return new (await import('../../preload/pager/trace.ts')).Trace(path);
}

/** Says whether the command succeeded. */
type Job = (variables: NodeJS.ProcessEnv, workspace: Workspace) => Promise<boolean>;

/** It throws only if the command could not be started. */
async function runInWorkspace(
  options: Omit<WorkspaceOptions, 'policy'>,
  policyName: string,
  job: Job,
): Promise<{ failed: boolean; statistics: Statistics }> {
  StandIns.clearAbandoned(options.folder);
  const policy = await loadPolicy(policyName, (error) => workspace.fail(error.message));
  const workspace: Workspace = new Workspace({ ...options, policy });
  try {
    await workspace.checkDestinations();
    const succeeded = await job(await workspace.lay(), workspace);
    await workspace.endJob();
    if (succeeded && workspace.faults.size === 0) {
      await workspace.publish(options.outputs).catch((error) => {
        workspace.fail(`${error instanceof Unconfirmed ? '' : 'the outputs were not published: '}${messageOf(error)}`);
      });
    }
    await workspace.keepLeftovers();
    return { failed: workspace.faults.size > 0, statistics: workspace.statistics };
  } finally {
    await workspace.close();
  }
}

export async function run(words: string[], options: RunOptions): Promise<never> {
  const [program = '', ...args] = exactWords(words);
  const signals = new Signals();
  let ending: number | NodeJS.Signals = OUR_FAILURE;
  let scratch: Scratch | undefined;
  try {
    const settings = settingsFrom(options, signals.interrupted);
    // Fails now, and not after hours of work.
    if (options.stats) closeSync(openSync(options.stats, 'a'));
    const trace = options.trace ? await startTrace(options.trace) : undefined;
    scratch = options.scratch ? new Scratch() : undefined;
    const folder = scratch?.path ?? workingFolder();

    const job: Job = async (variables, workspace) => {
      const { doomed } = workspace;
      signals.onImpatience = () => workspace.interruptWaits();
      signals.interrupted.throwIfAborted();
      const env = {
        ...exactEnvironment(),
        ...variables,
        ...(options.listener && { MIG_SHIM: 'off' }),
        ...(scratch && { PWD: folder }),
      };
      const path = scratch?.locate(program) ?? program;
      const command = spawn(launcherPath(), ['--command', path, ...args], { cwd: folder, env, stdio: 'inherit' });
      doomed.addEventListener('abort', () => command.kill());
      signals.command = command;
      const [status, signal] = await once(command, 'exit').finally(() => {
        signals.command = undefined;
      });
      ending = doomed.aborted ? OUR_FAILURE : (signal ?? status);
      return status === 0;
    };
    const { failed, statistics } = await runInWorkspace({ ...settings, folder, trace }, options.policy, job);
    trace?.close();
    if (options.stats) writeFileSync(options.stats, `${JSON.stringify(statistics, null, 2)}\n`);
    if (failed && typeof ending === 'number') ending = OUR_FAILURE;
    if (!failed && ending === 0) scratch?.forget(settings.outputs);
  } catch (error) {
    if (!signals.interruptedBy) notify(messageOf(error));
    ending = OUR_FAILURE;
  }
  if (scratch && !scratch.removeIfEmpty()) notify(`files that were not published are kept in ${scratch.path}`);
  if (ending === OUR_FAILURE) ending = signals.interruptedBy ?? ending;
  if (typeof ending !== 'number') dieBy(constants.signals[ending]);
  return process.exit(typeof ending === 'number' ? ending : 128 + constants.signals[ending]);
}
