import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Command, Option } from 'commander';

const DEFAULT_DATA = join(process.env.XDG_DATA_HOME || join(homedir(), '.local', 'share'), 'mig');

const append = (value: string, earlier: string[] = []): string[] => [...earlier, value];
const examples = (...lines: string[]): string => `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;

const databaseOption = (description: string): Option => new Option('--database <url>', description).env('MIG_DATABASE');

/** A command that works on a server's data folder. */
function dataCommand(parent: Command, usage: string, description: string): Command {
  const data = new Option('--data <dir>', "the server's data folder").env('MIG_DATA');
  return parent.command(usage).description(description).addOption(data.default(DEFAULT_DATA, '~/.local/share/mig'));
}

function addServeCommand(program: Command): void {
  dataCommand(program, 'serve', 'Serve files and run the job queue. The first start makes a CA and the user admin.')
    .option('--config <file>', 'read settings from this TOML file; options given here go before it')
    .option('--check', 'check the settings, and do not serve')
    .option('--local-slots <number>', 'also run jobs on this machine, this many at once')
    .option('--lease <time>', 'how long a pilot may be silent before its jobs go elsewhere (default: 1m)')
    .option('--port <number>', 'the port to listen on; 0 picks a free one (default: 8443)')
    .option('--listen <address>', 'the address to listen on (default: 127.0.0.1)')
    .option('--url <url>', "how clients reach the server; goes into its certificate and the users' profiles")
    .option('--trust-ca <file>', 'also accept client certificates from the CAs in this file (repeatable)', append)
    .option('--plain-http', 'use tokens and no encryption, for trusted networks only')
    .addOption(databaseOption('keep jobs in PostgreSQL, which several servers can share'))
    .option('--workers <number>', 'serve with this many processes (default: 1)')
    .option('--max-bandwidth <size>', 'the most bytes of files a second, in each direction')
    .option('--keep-uploads <time>', 'how long an unfinished upload is kept after its last use (default: 24h)')
    .option('--log-level <level>', 'debug, info, warn, error or silent; debug also logs every read (default: info)')
    .addHelpText(
      'after',
      examples(
        'mig serve --data /srv/mig --local-slots 4',
        'mig serve --config /etc/mig/mig.toml',
        'mig serve --data /shared/mig --database postgres://mig@db.example.org/mig --workers 8',
        'mig serve --data /srv/mig --listen 0.0.0.0 --url https://files.example.org:8443',
      ),
    )
    .action(async ({ data, ...flags }, command: Command) => {
      const isTyped = command.getOptionValueSource('data') === 'cli';
      await (await import('./serve.ts')).serve({ ...flags, data: isTyped ? data : undefined }, data);
    });
}

function addUserCommands(program: Command): void {
  const user = program.command('user').description("Manage a server's users. Changes take effect at once.");
  const work = () => import('./users.ts');
  dataCommand(user, 'add <name>', 'Add a user, with a home and a profile.')
    .option('--quota <size>', 'the most that the home may hold, such as 500G')
    .option('--operator', "let the user manage resources, groups and others' jobs, and read the metrics")
    .option('--certificate <file>', 'know the user by this certificate from a CA that the server trusts')
    .option('--out <file>', 'also write the profile here, for "mig login"')
    .addHelpText(
      'after',
      examples('mig user add alice --quota 500G --out alice.migprofile', 'mig user add bob --certificate bob.pem'),
    )
    .action(async (name, options) => (await work()).add(name, options));
  dataCommand(user, 'list', 'List the users, with their use of space.')
    .option('--json', 'print JSON')
    .action(async (options) => (await work()).list(options));
  dataCommand(user, 'quota <name> <size>', 'Set the most that a home may hold.')
    .addHelpText('after', examples('mig user quota alice 2T', 'mig user quota alice none'))
    .action(async (name, size, options) => (await work()).quota(name, size, options));
  dataCommand(user, 'export <name> <file>', "Write a user's profile to one file; - is standard output.")
    .option('--pkcs12', 'write PKCS#12 for a browser, and print its password (the default for .p12 and .pfx)')
    .addHelpText(
      'after',
      examples('mig user export alice alice.p12', 'mig user export alice - | ssh laptop mig login -'),
    )
    .action(async (name, file, options) => (await work()).exportProfile(name, file, options));
  dataCommand(user, 'renew <name>', "Revoke a user's certificates and tokens, and make a new profile.")
    .option('--certificate <file>', 'know the user by this certificate from a trusted CA instead')
    .option('--out <file>', 'also write the profile here, for "mig login"')
    .action(async (name, options) => (await work()).renew(name, options));
  dataCommand(user, 'remove <name>', "Revoke a user's access. The home stays on disk.").action(async (name, options) =>
    (await work()).remove(name, options),
  );
}

function addShareCommands(program: Command): void {
  const share = program.command('share').description('Serve folders that you already have, in place and read-only.');
  const work = () => import('./shares.ts');
  dataCommand(share, 'add <name> <dir>', 'Show a folder in homes as @NAME. Repeat it to change who sees it.')
    .option('--user <name>', 'a user who may read it (repeatable)', append)
    .addOption(new Option('--all', 'every user may read it, future ones too').conflicts('user'))
    .addHelpText('after', examples('mig share add genomes /data/genomes --user alice --user bob'))
    .action(async (name, folder, options) => (await work()).add(name, folder, options));
  dataCommand(share, 'list', 'List the shares and who may read them.')
    .option('--json', 'print JSON')
    .action(async (options) => (await work()).list(options));
  dataCommand(share, 'remove <name>', 'Stop serving a folder. Its files are not touched.').action(
    async (name, options) => (await work()).remove(name, options),
  );
}

function addUpkeepCommands(program: Command): void {
  const declare = (
    usage: string,
    description: string,
    name: 'backup' | 'restoreBackup' | 'moveDatabase',
    example: string,
  ): Command =>
    dataCommand(program, usage, description)
      .option('--config <file>', "take the data folder and the database from the server's settings")
      .addHelpText('after', examples(example))
      .action(async (operand, { data, ...flags }, command: Command) => {
        const typed = command.getOptionValueSource('data') === 'cli' ? data : undefined;
        await (await import('./upkeep.ts'))[name](operand, { ...flags, data: typed, defaultData: data });
      });
  declare(
    'backup <dir>',
    'Copy the homes, accounts and jobs as of one instant. Servers may be running.',
    'backup',
    'mig backup /backups/$(date +%F) --data /srv/mig',
  ).addOption(databaseOption('where the jobs are, if not in SQLite'));
  declare(
    'restore <dir>',
    'Make a new data folder from a backup.',
    'restoreBackup',
    'mig restore /backups/2026-01-31 --data /srv/mig',
  ).addOption(databaseOption('put the jobs in this unused PostgreSQL database'));
  declare(
    'move-database <url>',
    'Move the jobs from SQLite to an unused PostgreSQL database. Stop the server first.',
    'moveDatabase',
    'mig move-database postgres://mig@db.example.org/mig --data /srv/mig',
  );
}

function addLoginCommand(program: Command): void {
  program
    .command('login <file>')
    .description('Install the profile that "mig user add" made; - is standard input.')
    .option('--force', 'replace a profile for another user or server')
    .addHelpText('after', examples('mig login alice.migprofile', 'MIG_PROFILE=~/lab-profile mig login lab.migprofile'))
    .action(async (file, options) => (await import('./login.ts')).login(file, options));
}

export function addOperatorCommands(program: Command): void {
  addLoginCommand(program);
  addServeCommand(program);
  addUserCommands(program);
  addShareCommands(program);
  addUpkeepCommands(program);
}
