import { type Command, Option } from 'commander';
import { collect, declare, FOLLOWING_PATIENCE } from './jobs/declare.ts';

const IDS = 'job ids, `last` for your latest, or - to read ids from standard input';

const SUBMIT_NOTES = `Standard output has one id a line, and nothing else. Several files are queued together or not at all.
Options override what the files say, and add to their lists.`;

function addSubmitCommand(program: Command): void {
  declare(program, 'submit', 'queue jobs, from mRSL files or a command', {
    examples: [
      'mig submit job.mRSL',
      'mig submit --check *.mRSL',
      "mig submit -i data/genes.sqlite --wait -- sqlite3 genes.sqlite 'select count(*) from gene'",
      'mig submit --send align.sh -i reads.bam -o out=results/run1 --cpus 8 --memory 16G --time 2h -- ./align.sh',
    ],
    notes: SUBMIT_NOTES,
    patience: '1m',
    follows: 'wait',
    work: async () => (await import('./jobs/submit.ts')).submit,
  })
    .usage('[options] FILE... | [options] -- COMMAND [ARGUMENT...]')
    .argument('[file...]', 'mRSL files, or - for standard input')
    .option(
      '-i, --input <[NAME=]REMOTE>',
      'a file, folder or wildcard in your home, or a URL; may be repeated',
      collect,
    )
    .option(
      '-o, --output <NAME[=REMOTE]>',
      'a file, folder or wildcard to publish on success; may be repeated',
      collect,
    )
    .option('--send <[NAME=]FILE>', 'a local file, given to the job as an executable input; may be repeated', collect)
    .option('-e, --env <NAME[=VALUE]>', 'a variable, by default with its value here; may be repeated', collect)
    .option('--name <NAME>', "the job's name")
    .option('--project <NAME>', 'a label to filter by')
    .option('--cpus <COUNT>', 'cores (default: 1)')
    .option('--memory <SIZE>', 'the most memory, such as 4G; a bare number is MB')
    .option('--disk <SIZE>', 'the most scratch space, such as 50G; a bare number is GB')
    .option('--time <TIME>', 'the longest run, such as 90m or 1:30:00; a bare number is seconds')
    .option('--runtime <NAME>', 'a runtime environment that the job needs; may be repeated', collect)
    .option('--resource <WILDCARD>', 'run only on resources that match; may be repeated', collect)
    .option('--group <NAME>', "use this group's resources; may be repeated", collect)
    .option('--retries <COUNT>', 'extra attempts after a lost resource or an I/O fault')
    .option('--notify <ADDRESS>', 'a mail address or webhook to tell of the end; may be repeated', collect)
    .option('--copy', 'fetch the inputs before the job starts')
    .option('--key <KEY>', 'a submission that repeats this key gives the same ids, and queues nothing')
    .option('--wait', 'wait for the end, and exit as mig wait does')
    .addOption(new Option('--check', 'only say whether the files are well-formed; needs no server').conflicts('wait'));
}

function addFollowingCommands(program: Command): void {
  declare(program, 'status', 'list jobs, or describe some with their history', {
    examples: [
      'mig status',
      'mig status last',
      "mig status --state queued,executing --name 'align-*' --watch",
      'mig status -q --all --state failed | mig resubmit -',
    ],
    follows: 'watch',
    work: async () => (await import('./jobs/status.ts')).status,
  })
    .argument('[id...]', IDS)
    .option(
      '-s, --state <STATES>',
      'queued, frozen, executing, finished, failed, canceled, expired, pending or ended',
      collect,
    )
    .option('--name <WILDCARD>', 'only jobs with such a name')
    .option('--project <NAME>', "only this project's")
    .option('--resource <NAME>', 'only jobs given to this resource')
    .option('--user <NAME>', "another user's jobs, or '*' for everyone's; for operators")
    .option('-n, --limit <COUNT>', 'the latest so many (default: 50)')
    .addOption(new Option('-a, --all', 'no limit').conflicts('limit'))
    .option('-w, --watch', 'show changes until all of these jobs have ended')
    .addOption(new Option('-q, --ids', 'print only ids').conflicts(['json', 'watch']));

  declare(program, 'wait', 'wait until jobs have ended', {
    examples: ['mig wait last', 'mig submit *.mRSL | mig wait -'],
    notes: 'The exit status is 0 if all have FINISHED, and otherwise 1.',
    patience: FOLLOWING_PATIENCE,
    work: async () => (await import('./jobs/wait.ts')).wait,
  }).argument('<id...>', IDS);

  declare(program, 'logs', "print a job's standard output and standard error", {
    examples: ['mig logs -f last', 'mig logs --stderr --attempt 1 42'],
    notes: "Each of the job's streams goes to the same stream here, byte for byte.",
    follows: 'follow',
    work: async () => (await import('./jobs/logs.ts')).logs,
  })
    .argument('<id>', 'a job id, or `last`')
    .option('-f, --follow', 'go on until the job has ended')
    .option('--stdout', 'only its standard output')
    .addOption(new Option('--stderr', 'only its standard error, on standard output').conflicts('stdout'))
    .option('--attempt <NUMBER>', 'an earlier attempt, counted from 1');

  declare(program, 'peek', 'read a file or list a folder in a running job', {
    examples: ['mig peek last', 'mig peek last progress.log --tail 2K', 'mig peek 42 frame.png > frame.png'],
    work: async () => (await import('./jobs/peek.ts')).peek,
  })
    .argument('<id>', 'a job id, or `last`')
    .argument('[path]', "from the job's folder")
    .option('--offset <SIZE>', 'start here')
    .option('--length <SIZE>', 'at most so many bytes')
    .addOption(new Option('--tail <SIZE>', 'only the last so many bytes').conflicts(['offset', 'length']));

  declare(program, 'why', 'say what a job is waiting for, or why it ended', {
    examples: ['mig why last'],
    work: async () => (await import('./jobs/status.ts')).why,
  }).argument('<id>', 'a job id, or `last`');
}

function addControlCommands(program: Command): void {
  const control = () => import('./jobs/control.ts');
  const summaries = {
    cancel: 'stop jobs, waiting or running',
    freeze: 'hold waiting jobs back',
    thaw: 'let frozen jobs run',
    resubmit: 'queue jobs again, and print the new ids',
  };
  for (const name of Object.keys(summaries) as (keyof typeof summaries)[]) {
    declare(program, name, summaries[name], {
      examples: [`mig ${name} last`, `mig status -q --all --name 'sweep-*' | mig ${name} -`],
      work: async () => (await control())[name],
    }).argument('<id...>', IDS);
  }
  declare(program, 'signal', 'send a signal to running jobs', {
    examples: ['mig signal last USR1', 'mig signal 41 42 TERM'],
    work: async () => (await control()).signal,
  })
    .usage('[options] ID... SIGNAL')
    .argument('<id...>', `${IDS}; then the signal's name`);
}

export function addJobCommands(program: Command): void {
  addSubmitCommand(program);
  addFollowingCommands(program);
  addControlCommands(program);
}
