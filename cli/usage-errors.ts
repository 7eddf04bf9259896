import type { Command } from 'commander';

/** With --json, usage errors are JSON too. Commander finds them before it has read that option. */
export function matchUsageErrorsToJson(command: Command): void {
  if (!process.argv.includes('--json')) return;
  command.showHelpAfterError(false).configureOutput({
    outputError: (text, write) =>
      write(`${JSON.stringify({ error: { code: 'usage', message: text.replace(/^error: /, '').trim() } })}\n`),
  });
}
