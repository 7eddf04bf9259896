import { printable } from '../protocol/http/address.ts';
import { readFactoryConfig } from '../resource/factory/config.ts';
import { Factory } from '../resource/factory/factory.ts';

export async function runFactory(
  file: string,
  options: { once?: boolean; check?: boolean; quiet?: boolean },
): Promise<void> {
  const config = readFactoryConfig(file);
  if (options.check) return console.log('The settings are valid.');
  const warn = (message: string): void =>
    console.error(`${new Date().toISOString()} mig factory: ${printable(message)}`);
  const info = options.quiet ? () => {} : warn;
  const factory = new Factory(config, { warn, info });
  try {
    if (options.once) {
      for (const problem of factory.problems) info(problem);
      return await factory.round();
    }
    const stop = new AbortController();
    for (const signal of ['SIGINT', 'SIGTERM'] as const) process.once(signal, () => stop.abort());
    info(`supplying ${config.key.name} at ${config.key.url}, from ${Object.keys(config.entry).join(', ')}`);
    await factory.run(stop.signal);
  } finally {
    factory.close();
  }
}
