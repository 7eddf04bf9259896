import type { Command } from 'commander';
import { matchUsageErrorsToJson } from './usage-errors.ts';

export interface FileOptions {
  json?: boolean;
  quiet?: boolean;
  patience: string;
  recursive?: boolean;
  long?: boolean;
  range?: string;
  force?: boolean;
  skipExisting?: boolean;
  exactTarget?: boolean;
}

type Name = 'ls' | 'cat' | 'get' | 'put' | 'mkdir' | 'mv' | 'rm' | 'stat';

const PATHS = 'Remote paths start at the top of your home. The exit status is 1 if any path failed.';
const TARGETS = `The last of several paths is the target. Sources go into it if it is a folder or ends in a slash;
otherwise it is the new name. No file is replaced without --force.`;

function declare(program: Command, name: Name, summary: string, examples: string[], notes = ''): Command {
  const help = ['', 'Examples:', ...examples.map((line) => `  ${line}`), '', notes, PATHS].join('\n');
  const command = program
    .command(name)
    .description(summary)
    .option('--json', 'print results and errors as JSON, one object a line')
    .option('--patience <TIME>', 'how long to wait for a server that is away', '5s')
    .addHelpText('after', help.replace('\n\n\n', '\n\n'))
    .action(async (paths: string[], options: FileOptions) => {
      const [{ runSession }, work] = await Promise.all([import('./files/session.ts'), WORK[name]()]);
      await runSession(options, (session) => work(session, paths));
    });
  matchUsageErrorsToJson(command);
  return command;
}

const WORK = {
  ls: async () => (await import('./files/list.ts')).ls,
  stat: async () => (await import('./files/list.ts')).stat,
  cat: async () => (await import('./files/cat.ts')).cat,
  get: async () => (await import('./files/get.ts')).get,
  put: async () => (await import('./files/put.ts')).put,
  mkdir: async () => (await import('./files/names.ts')).mkdir,
  mv: async () => (await import('./files/names.ts')).mv,
  rm: async () => (await import('./files/names.ts')).rm,
};

function addTargetOptions(command: Command): Command {
  return command
    .option('-f, --force', 'replace files that exist')
    .option('-n, --skip-existing', 'leave files that exist as they are, without an error')
    .option('-T, --exact-target', 'the target is the new name, even if it is a folder that exists');
}

function addCopyOptions(command: Command): void {
  addTargetOptions(command)
    .option('-r, --recursive', 'copy folders and all that they hold')
    .option('-q, --quiet', 'print only errors');
}

export function addFileCommands(program: Command): void {
  declare(program, 'ls', 'list files in your home', ['mig ls', 'mig ls -l data', 'mig ls -r --json results'])
    .argument('[path...]', 'files or folders (default: your home)')
    .option('-l, --long', 'show types, sizes and times')
    .option('-r, --recursive', 'list everything below');

  const stat = ['mig stat reads.bam', 'mig stat --json a b | jq .size'];
  declare(program, 'stat', 'describe files or folders', stat).argument('<path...>', 'files or folders in your home');

  declare(program, 'cat', 'write files to standard output', [
    'mig cat logs/a.txt logs/b.txt',
    'mig cat --range 1G+4K reads.bam | xxd',
    'mig cat --range -100 https://host/big.csv',
  ])
    .argument('<source...>', 'files in your home, or http(s) URLs')
    .option('--range <RANGE>', 'only these bytes: FIRST-LAST, FIRST+COUNT, FIRST- or -COUNT (the end)');

  const get = ['mig get data/reads.bam', 'mig get -r results backup/', 'mig get https://host/hg38.fa genome.fa'];
  addCopyOptions(
    declare(program, 'get', 'copy files to this machine; run it again to resume', get, TARGETS)
      .usage('[options] SOURCE... [TARGET]')
      .argument('<path...>', 'files or folders in your home, or http(s) URLs; then a local target (default: .)'),
  );

  const put = ['mig put reads.bam', 'mig put -r photos notes.txt archive/', 'tar c src | mig put - src.tar'];
  addCopyOptions(
    declare(program, 'put', 'copy files to your home; run it again to resume', put, TARGETS)
      .usage('[options] SOURCE... [TARGET]')
      .argument('<path...>', 'local files or folders, or - for standard input; then a target (default: your home)'),
  );

  declare(program, 'mkdir', 'make folders in your home', ['mig mkdir results/2024/june'])
    .argument('<path...>', 'folders, which may exist already')
    .option('-p, --parents', 'accepted out of habit: missing parents are always made');

  const mv = ['mig mv draft.txt final.txt', 'mig mv a.csv b.csv old/'];
  addTargetOptions(
    declare(program, 'mv', 'move or rename files and folders in your home', mv, TARGETS)
      .usage('[options] SOURCE... TARGET')
      .argument('<path...>', 'files or folders, then the target'),
  );

  declare(program, 'rm', 'delete files or folders in your home', ['mig rm a.csv b.csv', 'mig rm -r results/old'])
    .argument('<path...>', 'files or empty folders')
    .option('-r, --recursive', 'delete folders and all that they hold')
    .option('-f, --force', 'a path that does not exist is not an error');
}
