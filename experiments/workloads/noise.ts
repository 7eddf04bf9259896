import { createCipheriv, createHash } from 'node:crypto';

/** Gives the next bytes of a stream that is the same for the same seed, and cannot be compressed. */
export function noiseSource(seed: number): (length: number) => Buffer {
  const key = createHash('sha256').update(`${seed}`).digest().subarray(0, 16);
  const cipher = createCipheriv('aes-128-ctr', key, Buffer.alloc(16));
  return (length) => cipher.update(Buffer.alloc(length));
}

/** A whole number below `bound` that depends only on `seeds`. */
export function pick(bound: number, ...seeds: number[]): number {
  return createHash('sha256').update(seeds.join()).digest().readUIntLE(0, 6) % bound;
}
