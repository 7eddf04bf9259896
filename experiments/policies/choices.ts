import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { loadPolicy } from '../../preload/controller/policies.ts';
import type { PolicyFactory } from '../../preload/controller/policy.ts';

const BUILT_IN = ['adaptive', 'original', 'fixed'];

export interface Choice {
  name: string;
  /** For `mig run --policy`, in any folder. */
  argument: string;
  /** Its faults are thrown. */
  factory: PolicyFactory;
}

/** Ours, and then those that were added. */
export async function choosePolicies(added: string[] = []): Promise<Choice[]> {
  const choices: Choice[] = [];
  for (const name of new Set([...BUILT_IN, ...added])) {
    const factory = await loadPolicy(name, (error) => {
      throw error;
    });
    choices.push({ name, argument: /[/.]/.test(name) && existsSync(name) ? resolve(name) : name, factory });
  }
  return choices;
}
