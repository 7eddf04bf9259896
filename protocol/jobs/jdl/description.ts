import type { AttributeName } from './attributes.ts';
import type { Scope } from './scope.ts';
import { type Parameter, Setting } from './setting.ts';

/** What a node takes from the top level, and under which name it stands there. */
const INHERITED: Partial<Record<AttributeName, AttributeName>> = {
  Requirements: 'Requirements',
  Rank: 'Rank',
  FuzzyRank: 'FuzzyRank',
  InputSandbox: 'InputSandbox',
  InputSandboxBaseURI: 'InputSandboxBaseURI',
  OutputSandboxBaseDestURI: 'OutputSandboxBaseDestURI',
  RetryCount: 'DefaultNodeRetryCount',
  ShallowRetryCount: 'DefaultNodeShallowRetryCount',
};

/** The attributes of a job, a node or a compound job. */
export class Description {
  readonly #settings = new Map<AttributeName, Setting | undefined>();

  constructor(
    readonly scope: Scope,
    readonly top?: Description,
  ) {}

  get(name: AttributeName): Setting | undefined {
    if (this.#settings.has(name)) return this.#settings.get(name);
    const attribute = this.scope.use(name.toLowerCase());
    const nameAtTop = INHERITED[name];
    const inherited = nameAtTop && this.top?.get(nameAtTop);
    const setting = attribute ? new Setting(name, attribute.value, this.scope, attribute.at) : inherited;
    this.#settings.set(name, setting);
    return setting;
  }

  error(message: string): undefined {
    return this.scope.source.note('error', this.scope.record.at, message);
  }
}

/** One job to be made. The nodes of a parametric job share a description. */
export interface JobNode {
  description: Description;
  /** Absent for a single job. */
  name?: string;
  parameter?: Parameter;
}
