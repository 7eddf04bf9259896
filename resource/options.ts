import type { Command } from 'commander';

/** As typed. */
export interface PilotOptions {
  slots?: string;
  memory?: string;
  disk?: string;
  maxTime?: string;
  scratch?: string;
  setup?: string;
  offer?: string[];
  platform?: string;
  attribute?: string[];
  cache: string;
  idle?: string;
  lifetime?: string;
  maxLoad?: string;
  waitForRoom: string;
  mixUsers?: boolean;
  confine: boolean;
  expose?: string[];
  writable?: string[];
  hide?: string[];
  label?: string;
  quiet?: boolean;
}

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const EXAMPLES = `
Start it with the command that \`mig resource add\` prints, followed by these options. For example:
  … --slots 8 --scratch /local/scratch --setup ~/modules.sh --idle 10m --lifetime 12h

SIGTERM drains it: it takes no more jobs, and exits when its jobs have ended. A second one hands them back.
In a Slurm job it takes its cores, memory and lifetime from the allocation, and the first SIGTERM hands them back.`;

export function describePilot(command: Command): Command {
  return command
    .description(
      "Pull jobs from a server and run them here. MIG_URL, MIG_CA and MIG_RESOURCE_TOKEN say which server's.",
    )
    .option('--slots <COUNT>', 'cores to offer (default: all that it may use)')
    .option('--memory <SIZE>', "memory to offer, and to hold jobs to (default: offer the machine's)")
    .option('--disk <SIZE>', 'disk to offer, and to hold jobs to (default: offer what is free)')
    .option('--max-time <TIME>', 'the longest that a job may run')
    .option('--scratch <DIR>', "where jobs' folders go (default: TMPDIR)")
    .option('--setup <SCRIPT>', 'sourced once by the shell; jobs get the variables that it sets')
    .option('--offer <NAME[:VARIABLE=VALUE]>', 'a runtime environment that is here; may be repeated', collect)
    .option('--platform <NAME>', 'the PLATFORM that jobs may ask for')
    .option('--attribute <NAME=VALUE>', "for jobs' Requirements and Rank, such as Gpus=2; may be repeated", collect)
    .option('--cache <SIZE>', "memory for each job's blocks, and as much again for those that jobs share", '256M')
    .option('--idle <TIME>', 'exit after this long without a job')
    .option('--lifetime <TIME>', 'exit by then, and take only jobs whose stated time fits')
    .option('--max-load <LOAD>', 'take jobs only while the load, apart from our own jobs, is below this')
    .option('--wait-for-room <TIME>', "how long to hold a job's outputs while its home is full", '1h')
    .option('--mix-users', "run different users' jobs side by side")
    .option('--no-confine', 'do not keep jobs in with Landlock; for a personal resource that runs containers')
    .option('--expose <DIR>', 'let confined jobs read a folder in the home or in /tmp; may be repeated', collect)
    .option('--writable <DIR>', 'let confined jobs write in a folder; may be repeated', collect)
    .option('--hide <PATH>', 'keep confined jobs from reading a file or folder; may be repeated', collect)
    .option('--label <TEXT>', 'the name by which a factory knows it')
    .option('--quiet', 'log only problems')
    .addHelpText('after', EXAMPLES)
    .action(async (options: PilotOptions) => (await import('./start.ts')).start(options));
}
