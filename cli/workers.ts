/** `mig serve --workers`: whole servers in processes of their own, behind one port. */
import cluster, { type Worker } from 'node:cluster';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { MigError } from '../protocol/errors.ts';
import { DataFolder } from '../server/data-folder.ts';
import { checkOptions, type RunningServer, type ServerOptions } from '../server/serve.ts';
import { freePort } from '../server/system/free-port.ts';
import { restartPause } from './local-pilot.ts';

/** Text is news for the other workers. */
export type FromWorker =
  string | { isReady: true } | { started: Pick<RunningServer, 'url' | 'localResource'> } | { failure: string };

const living = (): Worker[] =>
  Object.values(cluster.workers ?? {}).flatMap((worker) => (worker?.isDead() === false ? worker : []));

function startWorker(
  options: ServerOptions,
): Promise<Pick<RunningServer, 'url' | 'localResource'> & { worker: Worker }> {
  const worker = cluster.fork().on('error', () => {});
  return new Promise((resolve, reject) => {
    worker.on('message', (message: FromWorker) => {
      if (typeof message === 'string') {
        for (const other of living()) if (other !== worker) other.send(message, () => {});
      } else if ('isReady' in message) worker.send({ options });
      else if ('started' in message) resolve({ ...message.started, worker });
      else reject(new MigError('worker', message.failure));
    });
    worker.once('exit', (code, signal) =>
      reject(new MigError('worker', `a worker ended as it started (${signal ?? code})`)),
    );
  });
}

export async function startWorkers(given: ServerOptions): Promise<RunningServer> {
  checkOptions(given);
  const unlock = DataFolder.create(given.data).lock(given.database ? 'shared' : 'exclusive');
  // The port closes while no worker lives, and must come back the same.
  const options = { ...given, port: given.port || (await freePort()), workerOf: randomUUID() };
  cluster.setupPrimary({ exec: createRequire(import.meta.url).resolve('#dist/cli/worker.js'), args: [] });
  let isClosing = false;

  const signalAll = (signal: NodeJS.Signals): void => {
    for (const worker of living()) worker.process.kill(signal);
  };
  const close = async (): Promise<void> => {
    isClosing = true;
    const exits = living().map((worker) => once(worker.process, 'exit'));
    signalAll('SIGTERM');
    await Promise.all(exits);
    unlock();
  };
  const replaceAfter = (pauseMs: number): void => {
    const replace = (): Promise<void> =>
      // The local pilot has outlived the worker, and keeps its jobs.
      startWorker({ ...options, isReplacement: true }).then(
        ({ worker }) => keepAlive(worker),
        (error) => {
          console.error(`mig: ${error.message}`);
          replaceAfter(restartPause(pauseMs, 0));
        },
      );
    if (!isClosing) setTimeout(() => isClosing || replace(), pauseMs);
  };
  const keepAlive = (worker: Worker): void => {
    worker.once('exit', (code, signal) => {
      if (code !== 0) console.error(`mig: a worker ended (${signal ?? code}), and is replaced`);
      replaceAfter(0);
    });
  };

  try {
    const started = await Promise.all(Array.from({ length: given.workers ?? 1 }, () => startWorker(options)));
    for (const { worker } of started) keepAlive(worker);
    const { url, localResource } = started[0] as RunningServer & { worker: Worker };
    return { url, localResource, close, renewCertificate: async () => signalAll('SIGUSR2') };
  } catch (error) {
    await close();
    throw error;
  }
}
