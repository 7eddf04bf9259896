import { createRequire } from 'node:module';
import { Command } from 'commander';
import { messageOf } from '../protocol/errors.ts';

/** Each command declares its options when it is added, and imports its work only when it runs. */
export async function main(addCommands: (program: Command) => void, failureStatus = 1): Promise<void> {
  const { version } = createRequire(import.meta.url)('#package') as { version: string };
  const program = new Command('mig')
    .description('Run unmodified programs on remote files, fetching only what they read.')
    .version(version)
    .enablePositionalOptions()
    .showHelpAfterError('(add --help for the options and examples)');
  addCommands(program);
  const fail = (error: unknown): void => {
    console.error(`mig: ${messageOf(error)}`);
    process.exitCode = failureStatus;
  };
  // Node would exit with status 0 if the command were left waiting for something that nothing can bring.
  const stranded = (): void => fail('stopped unfinished, while waiting for something that can never come');
  process.once('beforeExit', stranded);
  await program.parseAsync().catch(fail);
  process.off('beforeExit', stranded);
}
