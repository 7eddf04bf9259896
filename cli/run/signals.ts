import type { ChildProcess } from 'node:child_process';

const PASSED_ON = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2', 'SIGALRM'] as const;

/** While the command runs, signals are its own. Before and after, they interrupt our transfers. */
export class Signals {
  /** The launcher, which passes a signal on unless the command has had it from the terminal too. */
  command?: ChildProcess;
  /** Hears that the user wants the command to stop, which it cannot while it waits for us. */
  onImpatience?: () => void;
  interruptedBy?: NodeJS.Signals;
  private readonly interruption = new AbortController();
  private terminations = 0;

  constructor() {
    for (const signal of PASSED_ON) process.on(signal, () => this.receive(signal));
  }

  get interrupted(): AbortSignal {
    return this.interruption.signal;
  }

  private receive(signal: NodeJS.Signals): void {
    if (this.command) {
      this.command.kill(signal);
      // After one SIGTERM, a program may still need its inputs to end well.
      if (signal === 'SIGINT' || (signal === 'SIGTERM' && ++this.terminations > 1)) this.onImpatience?.();
    } else if (!signal.startsWith('SIGUSR')) {
      this.interruptedBy = signal;
      this.interruption.abort();
    }
  }
}
