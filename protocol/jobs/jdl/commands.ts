/** The shell lines of a job: its prologue, its program and its epilogue. */
import { posix } from 'node:path';
import { shellQuote } from '../bootstrap.ts';
import type { Input } from '../mrsl/files.ts';
import { quote } from '../mrsl/findings.ts';
import type { JobSpec } from '../spec.ts';
import { hasWildcard, PathPattern } from '../wildcard.ts';
import type { JobNode } from './description.ts';
import { LOCAL, MAX_PATH_LENGTH } from './sandboxes.ts';
import type { Setting } from './setting.ts';

/** Such as `$VO_CMS_SW_DIR/bin/run`, which is how gLite jobs reach a site's software. */
const UNDER_VARIABLE = /^(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})(\/.*)$/s;
/** What could end the command early, or take what follows it for its own. */
const SHELL_SYNTAX = /[#;&|<>\n\\]/;

class CommandWriter {
  constructor(
    private readonly node: JobNode,
    private readonly job: JobSpec,
  ) {}

  write(): void {
    const { job, node } = this;
    const prologue = this.#command('Prologue', 'PrologueArguments');
    const program = this.#command('Executable', 'Arguments');
    const epilogue = this.#command('Epilogue', 'EpilogueArguments');
    if (!node.description.get('Executable')) {
      node.description.error('Executable is missing, so there is nothing to run. Add Executable = "…";');
    }
    if (prologue) {
      job.prologue = true;
      job.commands.push(prologue);
    }
    job.commands.push(`${program}${this.#redirections()}`);
    if (epilogue) job.commands.push(`mig_code=$?; ${epilogue}; (exit $((mig_code ? mig_code : $?)))`);
  }

  /** An empty text is the same as none. */
  #path(setting: Setting | undefined): string | undefined {
    const path = setting?.text(this.node.parameter) || undefined;
    return path && path.length > MAX_PATH_LENGTH
      ? setting?.error(`a path has at most ${MAX_PATH_LENGTH} characters`)
      : path;
  }

  #command(
    name: 'Prologue' | 'Executable' | 'Epilogue',
    argumentsName: 'PrologueArguments' | 'Arguments' | 'EpilogueArguments',
  ): string | undefined {
    const { description, parameter } = this.node;
    const [setting, argumentsSetting] = [description.get(name), description.get(argumentsName)];
    const words = argumentsSetting?.text(parameter)?.trim() ?? '';
    const path = this.#path(setting);
    if (!setting || path === undefined) {
      if (name === 'Executable') return setting?.text(parameter) === '' ? setting.error('it is empty') : undefined;
      return words ? argumentsSetting?.error(`there is no ${name} to give them to`) : undefined;
    }
    const command = `${this.#file(setting, path, true)} ${words}`.trimEnd();
    return SHELL_SYNTAX.test(words) ? `(eval ${shellQuote(command)})` : command;
  }

  /** The shell's word for a file that is on the resource or in the sandbox. */
  #file(setting: Setting, path: string, isProgram: boolean): string | undefined {
    const [, variable, rest = ''] = UNDER_VARIABLE.exec(path) ?? [];
    if (variable) return `"${variable}"${shellQuote(rest)}`;
    if (path.startsWith('/')) return shellQuote(path);
    const name = path.replace(/^\.\//, '');
    if (name.includes('/')) {
      return setting.error(
        `files of InputSandbox arrive without their folder. Write ${quote(posix.basename(name))}, or an absolute path`,
      );
    }
    const { inputs } = this.job;
    const input =
      inputs.find((it) => it.name === name) ?? inputs.find((it) => it.name === '.' && this.#covers(lastName(it), name));
    if (!input)
      return setting.error(
        `${quote(name)} is not in InputSandbox. List it there, or write its absolute path on the resource`,
      );
    if (isProgram) input.executable = true;
    return shellQuote(isProgram ? `./${name}` : name);
  }

  #redirections(): string {
    const setting = this.node.description.get('StdInput');
    const input = this.#path(setting);
    const [output, error] = [this.#stream('StdOutput'), this.#stream('StdError')];
    return [
      setting && input ? ` < ${this.#file(setting, input, false)}` : '',
      output ? ` > ${shellQuote(output)}` : '',
      error ? (error === output ? ' 2>&1' : ` 2> ${shellQuote(error)}`) : '',
    ].join('');
  }

  #stream(name: 'StdOutput' | 'StdError'): string | undefined {
    const setting = this.node.description.get(name);
    const typed = this.#path(setting);
    if (typed === undefined) return undefined;
    const path = posix.normalize(typed);
    const { outputs } = this.job;
    const isKept =
      outputs.some((output) => output.name === path || path.startsWith(`${output.name}/`)) ||
      outputs.some((output) => hasWildcard(output.name) && this.#covers(output.name, path));
    if (!isKept && !path.startsWith('/')) setting?.warn('its file is not in OutputSandbox, so it is not kept');
    return path;
  }

  #covers(wildcard: string, path: string): boolean {
    this.node.description.scope.source.report.spend(wildcard.length * path.length);
    const pattern = new PathPattern(wildcard);
    const prefix = pattern.base && `${pattern.base}/`;
    return path.startsWith(prefix) && pattern.covers(path.slice(prefix.length));
  }
}

const lastName = ({ from }: Input): string => posix.basename(from.startsWith(LOCAL) ? from.slice(LOCAL.length) : from);

/** The job's sandboxes must have been read. Marks the inputs that are run as executable. */
export function writeCommands(node: JobNode, job: JobSpec): void {
  new CommandWriter(node, job).write();
}
