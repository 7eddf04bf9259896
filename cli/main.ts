import { createRequire } from 'node:module';
import { Command } from 'commander';
import { messageOf } from '../protocol/errors.ts';
import { describePilot } from '../resource/options.ts';
import { addFileCommands } from './file-commands.ts';
import { addOperatorCommands } from './operator-commands.ts';
import { addRunCommand } from './run-command.ts';

const { version } = createRequire(import.meta.url)('#package') as { version: string };

// Each command declares its options here and imports its work only when it runs, so that `mig run` starts quickly.
const program = new Command('mig')
  .description('Run unmodified programs on remote files, fetching only what they read.')
  .version(version)
  .enablePositionalOptions()
  .showHelpAfterError('(add --help for the options and examples)');
addRunCommand(program);
describePilot(program.command('pilot').summary('pull jobs from a server and run them here'));
addFileCommands(program);
addOperatorCommands(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(`mig: ${messageOf(error)}`);
  process.exitCode = 1;
}
