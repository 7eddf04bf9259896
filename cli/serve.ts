import { messageOf } from '../protocol/errors.ts';
import { readConfig, readFlags } from '../server/config.ts';
import { DataFolder } from '../server/data-folder.ts';
import { checkOptions, type ServerOptions, startServer } from '../server/serve.ts';
import { startLocalPilot } from './local-pilot.ts';
import { startWorkers } from './workers.ts';

const DEFAULT_PORT = 8443;

interface ServeFlags {
  config?: string;
  check?: boolean;
  data?: string;
  port?: string;
  listen?: string;
  url?: string;
  trustCa?: string[];
  plainHttp?: boolean;
  keepUploads?: string;
  lease?: string;
  localSlots?: string;
  logLevel?: string;
  database?: string;
  workers?: string;
  maxBandwidth?: string;
}

function optionsFrom(flags: ServeFlags, defaultData: string): ServerOptions {
  const typed = readFlags({
    data: flags.data,
    port: flags.port,
    listen: flags.listen,
    url: flags.url,
    'trust-ca': flags.trustCa,
    'plain-http': flags.plainHttp,
    'keep-uploads': flags.keepUploads,
    lease: flags.lease,
    'local-slots': flags.localSlots,
    'log-level': flags.logLevel,
    database: flags.database,
    workers: flags.workers,
    'max-bandwidth': flags.maxBandwidth,
  });
  return { data: defaultData, port: DEFAULT_PORT, ...(flags.config ? readConfig(flags.config) : {}), ...typed };
}

export async function serve(flags: ServeFlags, defaultData: string): Promise<void> {
  const options = optionsFrom(flags, defaultData);
  if (flags.check) {
    checkOptions(options);
    console.log('The settings are valid.');
    return;
  }
  // A closed log pipe is no reason to stop serving.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  const server = await ((options.workers ?? 1) > 1 ? startWorkers(options) : startServer(options));
  process.on('SIGUSR2', () => server.renewCertificate().catch((error) => console.error(`mig: ${messageOf(error)}`)));
  const secretFiles = [flags.config, options.tls?.key].filter((file) => file !== undefined);
  const pilot =
    server.localResource &&
    startLocalPilot({ ...server.localResource, data: DataFolder.open(options.data), secretFiles });
  await new Promise<void>((resolve) => {
    // With the handlers gone, a second signal ends the process at once; the journal makes that safe.
    const stop = (): void => {
      process.off('SIGINT', stop).off('SIGTERM', stop);
      resolve();
    };
    process.on('SIGINT', stop).on('SIGTERM', stop);
    console.log(`Serving at ${server.url}`);
  });
  await pilot?.stop();
  await server.close();
}
