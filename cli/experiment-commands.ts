import { type Command, InvalidArgumentError, Option } from 'commander';

const work = () => import('../experiments/commands.ts');
const LINKS = 'lan (100 Mbit/s), wan (1 Gbit/s, 20 ms), far (100 Mbit/s, 100 ms), loopback, or as 250Mbit,40ms';
const examples = (...lines: string[]): string => `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;
const append = (text: string, earlier: string[] = []): string[] => [...earlier, text];
const commaSeparated = (text: string, earlier: string[] = []): string[] => [...earlier, ...text.split(',')];

function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number, ${least} or more.`);
  };
}

function positiveNumber(text: string): number {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError('It must be a number above 0.');
}

function withPlaces(command: Command): Command {
  return command
    .option('--out <DIR>', 'where the results are written', 'results')
    .option('--fixtures <DIR>', 'where inputs are kept between runs (default: ~/.cache/mig/experiments)');
}

function withRepeats(command: Command): Command {
  return withPlaces(command)
    .option('--repeats <N>', 'how often each set-up runs (default: 3)', wholeNumber(1))
    .option('--seed <N>', 'for the inputs and the random keys', wholeNumber(0), 1);
}

function withLink(command: Command): Command {
  return withRepeats(command)
    .option('--quick', 'one repeat, and small inputs')
    .option('--link <LINK>', LINKS, 'wan')
    .addOption(
      new Option('--server <PROFILE>', "use a real server, by a profile's folder").conflicts(['link', 'peers']),
    );
}

function addMeasuringCommands(program: Command): void {
  const experiment = withLink(program.command('experiment'))
    .summary('measure how fast remote files are read')
    .description('Run the four read-speed experiments, or your own command: on local files, on copies, and on demand.')
    .usage('[options] [-- COMMAND [ARGUMENT...]]')
    .argument('[command...]', 'a command to measure; it must print the same each time')
    .option('--only <ID,...>', 'some of byte, checksum, balanced and btree', commaSeparated)
    .option('--size <SIZE>', 'of the large file; the tree is 36% of it (default: 1 GB)')
    .option('-i, --input <PATH>', 'a local file or folder that the command reads; may be repeated', append)
    .option('--warm', "leave the inputs in the kernel's page cache")
    .option('--peers', 'also read through rclone mount, where it is installed')
    .option('--no-pilot', 'leave out the runs as jobs under a pilot')
    .enablePositionalOptions()
    .addHelpText(
      'after',
      examples(
        'mig experiment --quick',
        'mig experiment --link lan --only byte,btree',
        "mig experiment -i genes.sqlite -- sqlite3 genes.sqlite 'select count(*) from gene'",
      ),
    )
    .hook('preSubcommand', (parent, child) => {
      const early = parent.options.find((option) => parent.getOptionValueSource(option.attributeName()) === 'cli');
      if (early) parent.error(`error: options such as ${early.long} go after "${child.name()}"`);
    })
    .action(async (words, options) => (await work()).readSpeed(words, options));
  withRepeats(experiment.command('targets'))
    .description('Measure every speed target, beside the peers that are installed.')
    .option('--only <ID,...>', 'measure just these rows', commaSeparated)
    .option('--list', 'list the rows')
    .option('--scale <FACTOR>', 'multiply sizes and counts by this', positiveNumber, 1)
    .option('--no-peers', 'leave out rclone, XRootD and nginx')
    .addHelpText('after', examples('mig experiment targets --only scan,stride --repeats 1 --no-peers'))
    .action(async (options) => (await work()).targets(options));
  withLink(experiment.command('sweep'))
    .description("Sweep the block size, and fit the link's latency, bandwidth and n½.")
    .action(async (options) => (await work()).sweep(options));
  withLink(experiment.command('policies'))
    .description('Compare prefetch policies on each kind of access.')
    .option('--policy <POLICY>', 'add a .js file of your own, or fixed:SIZE; may be repeated', append)
    .option(
      '--only <ID,...>',
      'some of sequential, random, strided, backward, interleaved and changing',
      commaSeparated,
    )
    .option('--size <SIZE>', 'of the file (default: 32M)')
    .addHelpText('after', examples('mig experiment policies --policy ./mine.js --link far --quick'))
    .action(async (options) => (await work()).policies(options));
  withPlaces(experiment.command('link'))
    .description('Check the link emulator against its settings.')
    .option('--link <LINK>', 'check this one, and not the presets')
    .action(async (options) => (await work()).link(options));
}

function addTraceCommands(program: Command): void {
  const trace = program.command('trace').description('Look into what `mig run --trace` recorded.');
  trace
    .command('plot <trace>')
    .description('Draw offsets, requests and stalls over time, as SVG.')
    .option('-o, --out <FILE>', 'where to write it (default: TRACE.svg)')
    .option('--file <NAME>', 'draw just this input')
    .addHelpText(
      'after',
      examples('mig run --trace job.trace -i big.h5 -- ./analyse big.h5', 'mig trace plot job.trace'),
    )
    .action(async (path, options) => (await import('../experiments/trace/plot.ts')).plotTrace(path, options));
  trace
    .command('replay <trace>')
    .description('Play the reads against each policy on a simulated link.')
    .option('--policy <POLICY>', 'add a .js file of your own, or fixed:SIZE; may be repeated', append)
    .option('--link <LINK>', 'lan, wan, far, or as 250Mbit,40ms (default: as the run estimated its own)')
    .option('--json', 'print JSON')
    .addHelpText('after', examples('mig trace replay job.trace --policy ./mine.js --link far'))
    .action(async (path, options) => (await import('../experiments/trace/replay.ts')).replayTrace(path, options));
}

export function addExperimentCommands(program: Command): void {
  addMeasuringCommands(program);
  addTraceCommands(program);
}
