/** A researcher's policy, from a module whose default export is a PolicyFactory. It is checked at every call. */
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { inspect } from 'node:util';
import { MigError, messageOf } from '../../protocol/errors.ts';
import type { Controls, Link, Policy, PolicyFactory, Read, Stall, Transfer } from './policy.ts';

/** A copy, since the pager goes on using the real one. */
const snapshot = ({ latency, bandwidth, isMeasured, inFlight }: Link): Link => ({
  latency,
  bandwidth,
  isMeasured,
  inFlight,
});

function requireRange(method: string, offset: number, length: number): void {
  if (!Number.isFinite(offset) || !Number.isFinite(length) || length < 0)
    throw new Error(`${method}(${inspect(offset)}, ${inspect(length)}) is not a range of bytes`);
}

/** After its first fault, the module is not called again, and reads fetch only themselves. */
class Supervisor {
  private readonly path: string;
  private readonly onFault: (error: MigError) => void;
  private hasFailed = false;

  constructor(path: string, onFault: (error: MigError) => void) {
    this.path = path;
    this.onFault = onFault;
  }

  call<T>(where: string, work: () => T): T | undefined {
    if (this.hasFailed) return undefined;
    let problem: string;
    try {
      const result = work();
      if (!(result instanceof Promise)) return result;
      result.catch(() => {});
      problem = 'it must not be async';
    } catch (error) {
      problem = messageOf(error);
    }
    this.fail(`${where}: ${problem}`);
    return undefined;
  }

  fail(problem: string): void {
    if (this.hasFailed) return;
    this.hasFailed = true;
    this.onFault(new MigError('bad-policy', `the policy ${this.path} failed in ${problem}`));
  }
}

class CheckedPolicy implements Policy {
  readonly acrossFiles: boolean;
  readonly headStart: boolean;
  private readonly supervisor: Supervisor;
  private readonly policy?: Policy;

  constructor(supervisor: Supervisor, create: () => Policy) {
    this.supervisor = supervisor;
    this.policy = supervisor.call('its default export', () => {
      const policy = create();
      if (policy instanceof Promise || typeof policy?.onRead === 'function') return policy;
      throw new Error('it must return an object with an onRead method');
    });
    this.acrossFiles = supervisor.call('acrossFiles', () => this.policy?.acrossFiles) === true;
    this.headStart = supervisor.call('headStart', () => this.policy?.headStart) === true;
  }

  onRead(read: Read, pager: Controls): void {
    let isHearing = true;
    // What the pager does with a request depends on the read in hand.
    const isInTime = (): boolean => {
      if (!isHearing) this.supervisor.fail('a call to the pager: that works only during onRead');
      return isHearing;
    };
    const controls: Controls = {
      ...pager,
      link: snapshot(pager.link),
      fetch: (offset, length, inOne) => {
        if (!isInTime()) return false;
        requireRange('fetch', offset, length);
        const accepted = pager.fetch(offset, length, inOne === true);
        Object.assign(controls.link, snapshot(pager.link));
        return accepted;
      },
      fetchAll: (from = 0) => {
        if (!isInTime()) return;
        requireRange('fetchAll', from, 0);
        pager.fetchAll(from);
      },
      release: (offset, length) => {
        if (!isInTime()) return;
        requireRange('release', offset, length);
        pager.release(offset, length);
      },
    };
    this.supervisor.call('onRead', () => this.policy?.onRead({ ...read }, controls));
    isHearing = false;
  }

  onStall(stall: Stall, link: Link): void {
    this.supervisor.call('onStall', () => this.policy?.onStall?.({ ...stall }, snapshot(link)));
  }

  onTransfer(transfer: Transfer, link: Link): void {
    this.supervisor.call('onTransfer', () => this.policy?.onTransfer?.({ ...transfer }, snapshot(link)));
  }
}

function importModule(url: string): Promise<{ default: PolicyFactory }> {
  return createRequire(import.meta.url)('#precompiled').importModule(url);
}

export async function loadCustomPolicy(path: string, onFault: (error: MigError) => void): Promise<PolicyFactory> {
  const refuse = (why: string): never => {
    throw new MigError('bad-policy', `the policy ${path} cannot be loaded: ${why}`);
  };
  if (!existsSync(path)) refuse('there is no such file');
  const { default: factory } = await importModule(pathToFileURL(path).href).catch((error) => refuse(messageOf(error)));
  if (typeof factory !== 'function') refuse("its default export must be a function from a file's size to a policy");
  const supervisor = new Supervisor(path, onFault);
  const checked: PolicyFactory = (size, count) => new CheckedPolicy(supervisor, () => factory(size, count));
  return Object.assign(checked, { startsEarly: factory.startsEarly === true });
}
