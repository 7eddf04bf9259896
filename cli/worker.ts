/** One process of `mig serve --workers`. It ends at once if its parent does. */
import { messageOf } from '../protocol/errors.ts';
import { type ServerOptions, startServer } from '../server/serve.ts';
import type { FromWorker } from './workers.ts';

const tell = (message: FromWorker): Promise<unknown> => new Promise((sent) => process.send?.(message, sent));

for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
// Ctrl-C reaches the whole group, and it is for the parent to say when to stop.
process.on('SIGINT', () => {}).on('SIGUSR2', () => {});
const stopped = new Promise((resolve) => process.on('SIGTERM', resolve));

const given = new Promise<ServerOptions>((resolve) => {
  process.on('message', (message: { options?: ServerOptions }) => message.options && resolve(message.options));
});
await tell({ isReady: true });
try {
  const { url, localResource, renewCertificate, close } = await startServer(await given);
  process.on('SIGUSR2', () => renewCertificate().catch((error) => console.error(`mig: ${messageOf(error)}`)));
  await tell({ started: { url, localResource } });
  await stopped;
  await close();
  process.exit(0);
} catch (error) {
  await tell({ failure: messageOf(error) });
  process.exit(1);
}
