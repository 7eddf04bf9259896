/** What a pilot is likely to have in its cache, which holds the blocks of its latest user's latest jobs. */
import { crc32 } from 'node:zlib';
import type { JobSpec } from '../../protocol/jobs/spec.ts';

const INPUTS_OF_JOB = 4;
const INPUTS_OF_PILOT = 32;

/** Small stand-ins for a job's first data inputs. A wrong guess costs only a fetch. */
export function inputKeysOf({ inputs }: JobSpec): number[] | undefined {
  const data = inputs.filter(({ executable }) => !executable).slice(0, INPUTS_OF_JOB);
  return data.length > 0 ? data.map(({ from }) => crc32(from) >>> 2) : undefined;
}

export class CachedInputs {
  #owner?: string;
  /** Oldest first. */
  readonly #keys = new Set<number>();

  note(owner: string, keys: number[]): void {
    if (owner !== this.#owner) this.#keys.clear();
    this.#owner = owner;
    for (const key of keys) {
      this.#keys.delete(key);
      this.#keys.add(key);
    }
    for (const key of this.#keys) if (this.#keys.size > INPUTS_OF_PILOT) this.#keys.delete(key);
  }

  /** How many of these it has. */
  share(owner: string, keys: number[]): number {
    return owner === this.#owner ? keys.filter((key) => this.#keys.has(key)).length : 0;
  }
}
