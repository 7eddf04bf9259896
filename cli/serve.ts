import ms from 'ms';
import { MigError } from '../protocol/errors.ts';
import { type ServerOptions, startServer } from '../server/serve.ts';

type ServeOptions = Omit<ServerOptions, 'port'> & { port: string; keepUploads: string };

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new MigError('bad-option', `--port takes a number from 0 to 65535, not "${text}"`);
}

function parseKeepUploads(text: string): number {
  // Without a unit the library would read milliseconds, which nobody means.
  const duration = /[a-z]$/i.test(text) ? ms(text as ms.StringValue) : undefined;
  if (duration !== undefined && duration >= 1000) return duration;
  throw new MigError('bad-option', `--keep-uploads takes a time of a second or more, such as 90m or 7d, not "${text}"`);
}

export async function serve({ port, keepUploads, ...options }: ServeOptions): Promise<void> {
  // A closed log pipe is no reason to stop serving.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  const server = await startServer({ ...options, port: parsePort(port), keepUploadsMs: parseKeepUploads(keepUploads) });
  await new Promise<void>((resolve) => {
    // With the handlers gone, a second signal ends the process at once; the journal makes that safe.
    const stop = (): void => {
      process.off('SIGINT', stop).off('SIGTERM', stop);
      resolve();
    };
    process.on('SIGINT', stop).on('SIGTERM', stop);
    console.log(`Serving at ${server.url}`);
  });
  await server.close();
}
