import { type Command, InvalidArgumentError } from 'commander';

const work = () => import('../experiments/commands.ts');
const examples = (...lines: string[]): string => `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;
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

function withCommonOptions(command: Command): Command {
  return command
    .option('--repeats <N>', 'how often each set-up runs', wholeNumber(1), 3)
    .option('--seed <N>', 'for the inputs and the random keys', wholeNumber(0), 1)
    .option('--out <DIR>', 'where the results are written', 'results')
    .option('--fixtures <DIR>', 'where inputs are kept between runs (default: ~/.cache/mig/experiments)');
}

export function addExperimentCommands(program: Command): void {
  const experiment = program.command('experiment').description('Measure how fast remote files are read.');
  withCommonOptions(experiment.command('targets'))
    .description('Measure every speed target, beside the peers that are installed.')
    .option('--only <ID,...>', 'measure just these rows', commaSeparated)
    .option('--list', 'list the rows')
    .option('--scale <FACTOR>', 'multiply sizes and counts by this', positiveNumber, 1)
    .option('--no-peers', 'leave out rclone, XRootD and nginx')
    .addHelpText('after', examples('mig experiment targets --only scan,stride --repeats 1 --no-peers'))
    .action(async (options) => (await work()).targets(options));
}
