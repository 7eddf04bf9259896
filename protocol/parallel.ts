/**
 * Runs `work` on each item, `width` at a time. Items are taken only as they are needed, so they may be endless.
 * After a failure no more start, and those under way end before it is thrown.
 */
export async function inParallel<T>(
  items: Iterable<T>,
  width: number,
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  const iterator = items[Symbol.iterator]();
  const failures: unknown[] = [];
  const worker = async (): Promise<void> => {
    try {
      while (failures.length === 0) {
        const next = iterator.next();
        if (next.done) return;
        await work(next.value);
      }
    } catch (error) {
      failures.push(error);
    }
  };
  await Promise.all(Array.from({ length: width }, worker));
  if (failures.length > 0) throw failures[0];
}

export interface Span {
  offset: number;
  length: number;
}

/** Cuts [start, end) at the multiples of `step`. */
export function* spans(start: number, end: number, step: number): Generator<Span> {
  for (let offset = start; offset < end; ) {
    const length = Math.min(end - offset, step - (offset % step));
    yield { offset, length };
    offset += length;
  }
}
