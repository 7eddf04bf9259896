import { createRequire } from 'node:module';
import { Command } from 'commander';
import { messageOf } from '../protocol/errors.ts';
import { describePilot } from '../resource/options.ts';
import { addExperimentCommands } from './experiment-commands.ts';
import { addFileCommands } from './file-commands.ts';
import { addGridCommands } from './grid-commands.ts';
import { addJobCommands } from './job-commands.ts';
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
addJobCommands(program);
addFileCommands(program);
addGridCommands(program);
addOperatorCommands(program);
addExperimentCommands(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(`mig: ${messageOf(error)}`);
  process.exitCode = 1;
}
