import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Command, Option } from 'commander';

const DEFAULT_DATA = join(process.env.XDG_DATA_HOME || join(homedir(), '.local', 'share'), 'mig');

const append = (value: string, earlier: string[] = []): string[] => [...earlier, value];
const examples = (...lines: string[]): string => `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;

/** A command that works on a server's data folder. */
function dataCommand(parent: Command, usage: string, description: string): Command {
  const data = new Option('--data <dir>', "the server's data folder").env('MIG_DATA');
  return parent.command(usage).description(description).addOption(data.default(DEFAULT_DATA, '~/.local/share/mig'));
}

function addServeCommand(program: Command): void {
  dataCommand(program, 'serve', 'Serve files. The first start makes a CA and the user admin.')
    .option('--port <number>', 'the port to listen on; 0 picks a free one', '8443')
    .option('--listen <address>', 'the address to listen on', '127.0.0.1')
    .option('--url <url>', "how clients reach the server; goes into its certificate and the users' profiles")
    .option('--trust-ca <file>', 'also accept client certificates from the CAs in this file (repeatable)', append)
    .option('--plain-http', 'use tokens and no encryption, for trusted networks only')
    .option('--keep-uploads <time>', 'how long an unfinished upload is kept after its last use', '24h')
    .addOption(
      new Option('--log-level <level>', 'debug also logs every read')
        .choices(['debug', 'info', 'warn', 'error', 'silent'])
        .default('info'),
    )
    .addHelpText(
      'after',
      examples(
        'mig serve --data /srv/mig',
        'mig serve --data /srv/mig --listen 0.0.0.0 --url https://files.example.org:8443',
      ),
    )
    .action(async (options) => (await import('./serve.ts')).serve(options));
}

export function addOperatorCommands(program: Command): void {
  addServeCommand(program);
}
