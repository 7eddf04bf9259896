import fc from 'fast-check';
import { MigError } from '../../protocol/errors.ts';
import { Transient } from '../../protocol/http/transient.ts';
import { SEED } from '../server/harness.ts';

export const RUNS = { seed: SEED, numRuns: 3000 };

/** Strings of the pieces that a parser cares about, with now and then any character. */
export function madeOf(...pieces: string[]): fc.Arbitrary<string> {
  const any = fc.string({ unit: 'binary', minLength: 1, maxLength: 1 });
  return fc.string({
    unit: fc.oneof({ weight: 15, arbitrary: fc.constantFrom(...pieces) }, { weight: 1, arbitrary: any }),
  });
}

/** A parser may refuse its input, but only with an error of ours. */
export function unlessRefused<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    if (error instanceof MigError || error instanceof Transient) return undefined;
    throw error;
  }
}
