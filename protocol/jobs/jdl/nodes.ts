/** What the nodes of parametric jobs, collections and DAGs have in common. */
import { messageOf } from '../../errors.ts';
import { quote } from '../mrsl/findings.ts';
import type { JobSpec } from '../spec.ts';
import { hasWildcard } from '../wildcard.ts';
import { Description } from './description.ts';
import { kindOf } from './job.ts';
import { Scope } from './scope.ts';
import type { Setting } from './setting.ts';
import { Source } from './source.ts';

export const MOST_NODES = 100_000;

export type ReadNode = (path: string) => Uint8Array;

/** Finds the descriptions of nodes, in the file or in files of their own. */
export class NodeReader {
  /** Every record that it has opened, once. */
  readonly scopes: Scope[] = [];
  readonly #files = new Map<string, Description | undefined>();

  constructor(
    readonly top: Description,
    private readonly readNode: ReadNode,
  ) {}

  /** The record that `setting` holds. The names in one that `holdsNodes` are the user's, and are not checked. */
  record(setting: Setting, example: string, { holdsNodes = false } = {}): Description | undefined {
    const target = setting.followed();
    if (!target) return undefined;
    if (target.expression.kind !== 'record') return setting.error(`expected a record, such as ${example}`);
    const scope = new Scope(target.expression, target.scope.source, this.top.scope);
    return holdsNodes ? new Description(scope) : this.#open(scope);
  }

  file(setting: Setting): Description | undefined {
    const path = setting.text();
    if (path === undefined) return undefined;
    if (!this.#files.has(path)) this.#files.set(path, this.#load(setting, path));
    return this.#files.get(path);
  }

  #open(scope: Scope): Description {
    this.scopes.push(scope);
    return new Description(scope, this.top);
  }

  #load(setting: Setting, path: string): Description | undefined {
    let bytes: Uint8Array;
    try {
      bytes = this.readNode(path);
    } catch (error) {
      return setting.error(`cannot read ${quote(path)}: ${messageOf(error)}`);
    }
    const { source } = this.top.scope;
    const file = new Source(bytes, source.report, { path, line: source.lineOf(setting.at) });
    return file.record && this.#open(new Scope(file.record, file, this.top.scope));
  }
}

export function isPlainJob(description: Description): boolean {
  const kind = kindOf(description);
  if (kind !== undefined && kind !== 'job') {
    const setting = description.get(kind === 'parametric' ? 'JobType' : 'Type');
    setting?.refuse(
      `a node must be a normal job. Submit this ${kind === 'parametric' ? 'parametric job' : kind} by itself`,
    );
  }
  return kind === 'job';
}

/** Refuses nodes that would share a name, and with it a folder, or overwrite each other's results. */
export class Claims {
  readonly #names = new Set<string>();
  readonly #writers = new Map<string, string>();

  name(name: string, setting: Setting): boolean {
    if (!/^(?!\.\.?$)[^\p{Cc}/]{1,255}$/u.test(name) || name.length > 255) {
      setting.error(`${quote(name)} cannot name a node. A name has 1 to 255 characters, and no / or tab`);
    } else if (this.#names.has(name)) {
      setting.error(`two nodes would be called ${quote(name)}`);
    } else {
      this.#names.add(name);
      return true;
    }
    return false;
  }

  outputs({ name = '', outputs }: JobSpec, description: Description): void {
    const setting = description.get('OutputSandboxDestURI') ?? description.get('OutputSandboxBaseDestURI');
    if (!setting) return;
    for (const { name: file, to = '' } of outputs) {
      if (hasWildcard(file) || /\+JOB(ID|NAME)\+/.test(to)) continue;
      const writer = this.#writers.get(to);
      if (writer === undefined) this.#writers.set(to, name);
      else if (writer !== name)
        setting.error(`${writer} and ${name} would both write ${quote(to)}. Put +JOBNAME+ in the path`);
    }
  }
}
