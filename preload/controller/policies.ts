import { MigError } from '../../protocol/errors.ts';
import { parseSize } from '../../protocol/units.ts';
import { AdaptivePolicy } from './adaptive.ts';
import { FixedPolicy } from './fixed.ts';
import { OriginalPolicy } from './original.ts';
import type { Policy, PolicyFactory } from './policy.ts';

function adaptive(size: number, fileCount: number): Policy {
  return new AdaptivePolicy(size, fileCount);
}
adaptive.startsEarly = true;

export function policyNamed(name: string): PolicyFactory {
  if (name === 'adaptive') return adaptive;
  if (name === 'original') return () => new OriginalPolicy();
  if (name === 'fixed') return () => new FixedPolicy();
  const blockBytes = name.startsWith('fixed:') ? parseSize(name.slice('fixed:'.length)) : 0;
  if (blockBytes > 0) return () => new FixedPolicy(blockBytes);
  throw new MigError('usage', `"${name}" is not a policy. Choose adaptive, original, fixed, fixed:SIZE or a .js file`);
}

/** One of ours by name, or a module by its path. `onFault` hears if the module misbehaves later. */
export async function loadPolicy(name: string, onFault: (error: MigError) => void): Promise<PolicyFactory> {
  if (!/\/|\.[cm]?js$/.test(name)) return policyNamed(name);
  return (await import('./custom.ts')).loadCustomPolicy(name, onFault);
}
