/** Pilots on one host, started over ssh and left running there. All that is said to the host goes by standard input. */
import { shellQuote } from '../../protocol/jobs/bootstrap.ts';
import type { SshEntry, SshHost } from './config.ts';
import { type Launcher, LOG_TAIL_BYTES, runProgram, type Standing } from './launcher.ts';

/** What a login script prints comes before this. */
const BEGINNING = 'mig-answers';

/** A process id comes again, but not with the same start time. A zombie has none. */
const PREAMBLE = `folder=\${XDG_STATE_HOME:-$HOME/.local/state}/mig/pilots
(umask 077 && mkdir -p "$folder") && cd "$folder" || exit 1
start_time() { sed -n 's/.*) [^Z] //p' "/proc/$1/stat" 2>/dev/null | cut -d ' ' -f 19; }
is_alive() { [ -e "$1.pid" ] && read -r pid since <"$1.pid" && [ -n "$since" ] && [ "$(start_time "$pid")" = "$since" ]; }
echo; echo ${BEGINNING}`;

/** ssh splits a value at spaces, and expands %. */
const asSshPath = (path: string): string => `"${path.replaceAll('%', '%%').replace(/["\\]/g, '\\$&')}"`;

export class Ssh implements Launcher {
  readonly tokenCode: string;
  private readonly args: string[];

  constructor({ knownHosts, identity, options }: SshEntry, { user, name, port }: SshHost, token: string) {
    this.tokenCode = `MIG_RESOURCE_TOKEN=${shellQuote(token)}`;
    // For each setting ssh takes the first value that it is given, so nothing later loosens these.
    const settings = [
      'StrictHostKeyChecking=yes',
      `UserKnownHostsFile=${asSshPath(knownHosts)}`,
      'GlobalKnownHostsFile=/dev/null',
      'UpdateHostKeys=no',
      'VerifyHostKeyDNS=no',
      'NoHostAuthenticationForLocalhost=no',
      'ControlPath=none',
      'BatchMode=yes',
      'ConnectTimeout=10',
      'ForwardAgent=no',
      'ForwardX11=no',
      'ClearAllForwardings=yes',
      ...(identity ? [`IdentityFile=${asSshPath(identity)}`, 'IdentitiesOnly=yes'] : []),
      ...(user ? [`User=${user}`] : []),
      ...(port ? [`Port=${port}`] : []),
    ];
    this.args = [...settings.flatMap((setting) => ['-o', setting]), ...options, '-T', '--', name, 'sh -s'];
  }

  async start(label: string, script: string): Promise<void> {
    await this.run(`(\n${script}\n) </dev/null >${label}.log 2>&1 &\necho "$! $(start_time $!)" >${label}.pid`);
  }

  async survey(labels: string[]): Promise<Map<string, Standing>> {
    const alive = await this.run(labels.map((label) => `if is_alive ${label}; then echo ${label}; fi`).join('\n'));
    return new Map(
      alive
        .split('\n')
        .filter(Boolean)
        .map((label) => [label, { state: 'running' }]),
    );
  }

  async stop(label: string, state: Standing['state']): Promise<void> {
    if (state === 'running') await this.run(`if is_alive ${label}; then kill "$pid"; fi`);
  }

  collect(label: string): Promise<string> {
    return this.run(`tail -c ${LOG_TAIL_BYTES} ${label}.log 2>&1; rm -f ${label}.log ${label}.pid`);
  }

  private async run(code: string): Promise<string> {
    const output = await runProgram('ssh', this.args, `${PREAMBLE}\n${code}\n`);
    const at = output.indexOf(`\n${BEGINNING}\n`);
    if (at < 0) throw new Error('the host let us in, but did not run sh');
    return output.slice(at + BEGINNING.length + 2);
  }
}
