/** What a launcher runs on a node: the site's checks, and then the pilot. */
import { shellQuote, startScript } from '../../protocol/jobs/bootstrap.ts';
import type { Check, Config, Entry } from './config.ts';

/** As a file, so that its own #! line counts. It runs before there is a token for it to see. */
function checkCode({ name, script }: Check, label: string): string {
  const file = `./${label}.check`;
  return `printf %s ${shellQuote(script)} >${file} && chmod u+x ${file} && said=$(${file} 2>&1 </dev/null)
status=$?
rm -f ${file}
[ $status = 0 ] || { printf '%s\\n' "$said" "mig: the check "${shellQuote(name)}" failed on $(uname -n) with status $status"; exit 1; }`;
}

export function pilotScript(
  { key, state }: Config,
  entry: Entry,
  url: string,
  tokenCode: string,
  label: string,
): string {
  const secrets = [key.path, state, ...(entry.launcher === 'ssh' && entry.identity ? [entry.identity] : [])];
  // In Slurm, the allocation says what the pilot has.
  const { cores, memory } = entry.launcher === 'ssh' ? entry : { cores: undefined, memory: undefined };
  const options = [
    ...(cores ? ['--slots', `${cores}`] : []),
    ...(memory ? ['--memory', `${memory}`] : []),
    ...['--idle', `${entry.idle / 1000}s`],
    ...entry.pilot.words,
    ...secrets.flatMap((path) => ['--hide', path]),
    ...['--label', label],
  ];
  return [
    ...entry.checks.map((check) => checkCode(check, label)),
    tokenCode,
    `set -- ${options.map(shellQuote).join(' ')}`,
    'cd',
    startScript(url, key.ca),
    '',
  ].join('\n');
}
