import { type Command, Option } from 'commander';
import { collect, declare, FOLLOWING_PATIENCE } from './jobs/declare.ts';

const IDS = 'ids of jobs or campaigns, `last` for your latest, or - to read ids from standard input';
const ID = 'the id of a job or a campaign, or `last`';

const SUBMIT_NOTES = `Standard output has one id a line, and nothing else. Several files are queued together or not at all.
Options override what the files say, and add to their lists.

--each takes a CSV, TSV or BED file (- is standard input), NAME=1..100, NAME=a,b,c, NAME=@list.txt or 'NAME=data/*.bam'.
Write {NAME} or {COLUMN} where a value goes, {NAME:base}, {NAME:stem} or {NAME:dir} for part of a path, and {#} for the
job's number. The jobs form a campaign, whose one id every job command takes.`;

function addSubmitCommand(program: Command): void {
  declare(program, 'submit', 'queue jobs, from job files, a workflow or a command', {
    examples: [
      'mig submit job.mRSL',
      'mig submit --check *.mRSL',
      "mig submit -i data/genes.sqlite --wait -- sqlite3 genes.sqlite 'select count(*) from gene'",
      'mig submit --send align.sh -i reads.bam -o out=results/run1 --cpus 8 --memory 16G --time 2h -- ./align.sh',
      "mig submit --each seed=1..30000 --send simulate -o 'runs/{seed}.txt' -- ./simulate {seed}",
      "mig submit --each regions.tsv -i '{bam}' -o '{name}.vcf' --dry-run -- call {bam} {region} {name}.vcf",
      'mig submit --after last --send merge.sh -i runs -o summary.txt -- ./merge.sh',
      'mig submit workflow.yaml --wait',
    ],
    notes: SUBMIT_NOTES,
    patience: '1m',
    follows: 'wait',
    work: async () => (await import('./jobs/submit.ts')).submit,
  })
    .usage('[options] FILE... | [options] -- COMMAND [ARGUMENT...]')
    .argument('[file...]', 'mRSL, JDL, YAML or JSON files, or - for standard input')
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
    .option('--requirements <EXPRESSION>', "what must be true of a resource, such as 'other.Cpus >= 16'")
    .option('--rank <EXPRESSION>', 'prefer the resource for which this is highest')
    .option('--max-price <FORMULA>', 'the most that an attempt may cost (default: only free resources)')
    .option('--each <VALUES>', 'one job for each value or row; if repeated, for each combination', collect)
    .option('--columns <NAMES>', 'the columns of a table that has no header, as a,b,c')
    .option('--at-once <COUNT>', 'the most jobs that are queued or running')
    .option('--after <ID>', 'start once this job or campaign has FINISHED; may be repeated', collect)
    .option('--expires <TIME>', 'stop what has not ended by then: 12h, or 2030-01-31 18:00')
    .option('--key <KEY>', 'a submission that repeats this key gives the same ids, and queues nothing')
    .option('--wait', 'wait for the end, and exit as mig wait does')
    .addOption(new Option('--check', 'only say whether the files are well-formed; needs no server').conflicts('wait'))
    .addOption(new Option('--dry-run', 'only print the jobs that would run').conflicts(['wait', 'check']))
    .option('--schema', 'only print the JSON Schema of workflow files');
}

function addFollowingCommands(program: Command): void {
  declare(program, 'status', 'list jobs and campaigns, or describe some', {
    examples: [
      'mig status',
      'mig status last',
      "mig status --state queued,executing --name 'align-*' --watch",
      'mig status --campaign c12 --state failed',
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
    .option('--campaign <ID>', "this campaign's jobs")
    .option('--step <NAME>', 'with --campaign, only those of this step')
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
    .argument('<id>', ID)
    .option('-f, --follow', 'go on until the job has ended')
    .option('--stdout', 'only its standard output')
    .addOption(new Option('--stderr', 'only its standard error, on standard output').conflicts('stdout'))
    .option('--step <NAME>', 'only this step of a campaign')
    .option('--attempt <NUMBER>', 'an earlier attempt, counted from 1');

  declare(program, 'peek', 'read a file or list a folder in a running job', {
    examples: ['mig peek last', 'mig peek last progress.log --tail 2K', 'mig peek 42 frame.png > frame.png'],
    work: async () => (await import('./jobs/peek.ts')).peek,
  })
    .argument('<id>', ID)
    .argument('[path]', "from the job's folder")
    .option('--offset <SIZE>', 'start here')
    .option('--length <SIZE>', 'at most so many bytes')
    .addOption(new Option('--tail <SIZE>', 'only the last so many bytes').conflicts(['offset', 'length']));

  declare(program, 'why', 'say what a job is waiting for, or why it ended', {
    examples: ['mig why last'],
    work: async () => (await import('./jobs/status.ts')).why,
  }).argument('<id>', ID);
}

function addControlCommands(program: Command): void {
  const control = () => import('./jobs/control.ts');
  const summaries = {
    cancel: 'stop jobs, waiting or running',
    freeze: 'hold waiting jobs back',
    thaw: 'let frozen jobs run',
  };
  for (const name of Object.keys(summaries) as (keyof typeof summaries)[]) {
    declare(program, name, summaries[name], {
      examples: [`mig ${name} last`, `mig status -q --all --name 'sweep-*' | mig ${name} -`],
      work: async () => (await control())[name],
    }).argument('<id...>', IDS);
  }
  declare(program, 'resubmit', 'queue jobs or campaigns again, and print the ids', {
    examples: ['mig resubmit last', 'mig resubmit --failed c12', 'mig status -q --all --state failed | mig resubmit -'],
    notes: 'A campaign that has not FINISHED goes on as with --failed, if its id comes from standard input.',
    work: async () => (await control()).resubmit,
  })
    .argument('<id...>', IDS)
    .option('--failed', 'only what did not finish; a campaign keeps its id');
  declare(program, 'signal', 'send a signal to running jobs', {
    examples: ['mig signal last USR1', 'mig signal 41 42 TERM'],
    work: async () => (await control()).signal,
  })
    .usage('[options] ID... SIGNAL')
    .argument('<id...>', `${IDS}; then the signal's name`);
}

function addUsageCommand(program: Command): void {
  declare(program, 'usage', 'sum up the time, memory, bytes and price of attempts', {
    examples: ['mig usage --since 7d --by day', 'mig usage --since 2030-01-01 --until 2030-01-31 --csv > january.csv'],
    notes: 'Days are in UTC, and both ends count. Operators see every user.',
    work: async () => (await import('./jobs/usage.ts')).usage,
  })
    .option('--by <KEYS>', 'a row for each user, project, resource or day', 'user,project,resource')
    .option('--since <DAY>', 'from this day, as 2030-01-31, or from so long ago, as 7d')
    .option('--until <DAY>', 'up to this day')
    .option('--user <NAME>', "only this user's")
    .option('--project <NAME>', "only this project's")
    .option('--resource <NAME>', 'only on this resource')
    .addOption(new Option('--csv', 'print CSV, in seconds and bytes').conflicts('json'));
}

export function addJobCommands(program: Command): void {
  addSubmitCommand(program);
  addFollowingCommands(program);
  addControlCommands(program);
  addUsageCommand(program);
}
