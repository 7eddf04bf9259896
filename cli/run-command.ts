import type { Command } from 'commander';

/** As with env and timeout: not a status that the command is likely to give. */
export const OUR_FAILURE = 125;

export interface RunOptions {
  input?: string[];
  output?: string[];
  header?: string[];
  scratch?: boolean;
  copy?: boolean;
  listener?: boolean;
  cache: string;
  disk?: string;
  policy: string;
  patience: string;
  stats?: string;
  trace?: string;
}

function collect(value: string, earlier: string[] = []): string[] {
  earlier.push(value);
  return earlier;
}

const EXAMPLES = `
Examples:
  mig run -i https://host/reads.bam -i https://host/reads.bam.bai -- samtools view reads.bam chr1:1-5000
  mig run -i data/genes.sqlite -- sqlite3 genes.sqlite 'select * from gene where id = 7'
  mig run -i db=data/genes.sqlite -o db=data/genes.sqlite -- sqlite3 db 'delete from gene where id = 7'
  mig run --scratch -i photos -o small=thumbnails -- ./shrink.sh photos small

The exit status is the command's, or 125 if mig itself fails the run.`;

export function addRunCommand(program: Command): void {
  program
    .command('run')
    .summary('run a command here, on remote files')
    .description('Run a command here. Its inputs appear at once as ordinary files, and only what it reads is fetched.')
    .usage('[options] -- COMMAND [ARGUMENT...]')
    .argument('<command...>', 'the program and its arguments')
    .option('-i, --input <[NAME=]REMOTE>', 'a file or folder in your home, or an http(s) URL; may be repeated', collect)
    .option(
      '-o, --output <NAME[=REMOTE]>',
      'a file or folder to publish in your home on success; may be repeated',
      collect,
    )
    .option('-H, --header <[HOST=]NAME: VALUE>', 'a request header for URL inputs, or @FILE with one a line', collect)
    .option('--scratch', 'run in a new private folder, so that many runs can start from one place')
    .option('--copy', 'fetch the inputs first, and run without the shim')
    .option('--listener', 'serve the whole command through the listener, for programs with inline system calls')
    .option('--cache <SIZE>', 'memory for blocks', '256M')
    .option('--disk <SIZE>', 'the most local disk that inputs may take (default: what is free)')
    .option('--policy <POLICY>', 'adaptive, original, fixed (at n½), fixed:SIZE or a .js file', 'adaptive')
    .option('--patience <TIME>', 'how long to wait for a server that is away', '5m')
    .option('--stats <FILE>', 'write the bytes fetched, read and sent there, as JSON')
    .option('--trace <FILE>', 'record the reads, stalls and fetches there, for `mig trace`')
    .passThroughOptions()
    .addHelpText('after', EXAMPLES)
    .action(async (command: string[], options: RunOptions) => (await import('./run/run.ts')).run(command, options));
}
