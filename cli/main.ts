import { describePilot } from '../resource/options.ts';
import { addDoctorCommand } from './doctor-command.ts';
import { addExperimentCommands } from './experiment-commands.ts';
import { addFileCommands } from './file-commands.ts';
import { addGridCommands } from './grid-commands.ts';
import { addJobCommands } from './job-commands.ts';
import { addOperatorCommands } from './operator-commands.ts';
import { main } from './program.ts';
import { addRunCommand } from './run-command.ts';

await main((program) => {
  addRunCommand(program);
  describePilot(program.command('pilot').summary('pull jobs from a server and run them here'));
  addJobCommands(program);
  addFileCommands(program);
  addGridCommands(program);
  addDoctorCommand(program);
  addOperatorCommands(program);
  addExperimentCommands(program);
});
