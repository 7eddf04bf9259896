import type { ChildProcess } from 'node:child_process';
import { readFileSync } from 'node:fs';

const PASSED_ON = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2', 'SIGALRM'] as const;

/** A terminal sends these to its whole foreground group, so the command has had its own. */
function cameFromTerminal(signal: NodeJS.Signals): boolean {
  if (signal !== 'SIGINT' && signal !== 'SIGQUIT') return false;
  const [, , group, , , foregroundGroup] = readFileSync('/proc/self/stat', 'latin1')
    .replace(/^.*\) /s, '')
    .split(' ');
  return group === foregroundGroup;
}

/** While the command runs, signals are its own. Before and after, they interrupt our transfers. */
export class Signals {
  command?: ChildProcess;
  interruptedBy?: NodeJS.Signals;
  private readonly interruption = new AbortController();

  constructor() {
    for (const signal of PASSED_ON) process.on(signal, () => this.receive(signal));
  }

  get interrupted(): AbortSignal {
    return this.interruption.signal;
  }

  private receive(signal: NodeJS.Signals): void {
    if (this.command) {
      if (!cameFromTerminal(signal)) this.command.kill(signal);
    } else if (!signal.startsWith('SIGUSR')) {
      this.interruptedBy = signal;
      this.interruption.abort();
    }
  }
}
