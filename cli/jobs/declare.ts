/** What the declarations of the job and grid commands share. Every start of `mig` loads this, so it stays light. */
import type { Command } from 'commander';
import { matchUsageErrorsToJson } from '../usage-errors.ts';
import type { CommonOptions, Work } from './session.ts';

export function collect(value: string, earlier: string[] = []): string[] {
  earlier.push(value);
  return earlier;
}

interface Declaration<Options> {
  examples?: string[];
  notes?: string;
  patience?: string;
  /** The option that makes the command follow jobs, and so gives it more patience. */
  follows?: 'wait' | 'watch' | 'follow';
  work: () => Promise<Work<Options>>;
}

const SHORT_PATIENCE = '10s';
/** Long enough for a server to be restarted. */
export const FOLLOWING_PATIENCE = '10m';

export function declare<Options>(
  parent: Command,
  name: string,
  summary: string,
  declaration: Declaration<Options>,
): Command {
  const { examples = [], notes, patience = SHORT_PATIENCE, follows, work } = declaration;
  const orLonger = follows ? `, or ${FOLLOWING_PATIENCE} with --${follows}` : '';
  const command = parent
    .command(name)
    .description(summary)
    .option('--json', 'print results and errors as JSON, one object a line')
    .option('--patience <TIME>', `how long to wait for a server that is away (default: ${patience}${orLonger})`);
  if (examples.length > 0) command.addHelpText('after', `\nExamples:\n  ${examples.join('\n  ')}`);
  if (notes) command.addHelpText('after', `\n${notes}`);
  matchUsageErrorsToJson(command);
  return command.action(async () => {
    const [{ runJobSession }, run] = await Promise.all([import('./session.ts'), work()]);
    const options = command.opts();
    options.patience ??= follows && options[follows] ? FOLLOWING_PATIENCE : patience;
    await runJobSession(options as Options & CommonOptions, run, command.args);
  });
}
