export interface Extent {
  offset: number;
  length: number;
}

export function endOf({ offset, length }: Extent): number {
  return offset + length;
}

export function totalLength(extents: readonly Extent[]): number {
  return extents.reduce((sum, { length }) => sum + length, 0);
}

/** In extents that are in order and apart, the indices `from` up to `to` of those that share a byte with `extent`. */
export function overlapping(extents: readonly Extent[], extent: Extent): { from: number; to: number } {
  let from = 0;
  for (let high = extents.length; from < high; ) {
    const middle = (from + high) >>> 1;
    if (endOf(extents[middle] as Extent) <= extent.offset) from = middle + 1;
    else high = middle;
  }
  let to = from;
  while (to < extents.length && (extents[to] as Extent).offset < endOf(extent)) to++;
  return { from, to };
}

/** What extents that are in order and apart leave out of the first `size` bytes. */
export function gapsBetween(extents: readonly Extent[], size: number): Extent[] {
  const gaps: Extent[] = [];
  let offset = 0;
  for (const extent of [...extents, { offset: size, length: 0 }]) {
    if (extent.offset > offset) gaps.push({ offset, length: extent.offset - offset });
    offset = endOf(extent);
  }
  return gaps;
}

/** Cuts an extent into parts of at most `most` bytes. */
export function* chunksOf(extent: Extent, most: number): Generator<Extent> {
  for (let offset = extent.offset; offset < endOf(extent); offset += most) {
    yield { offset, length: Math.min(most, endOf(extent) - offset) };
  }
}

/** A set of byte offsets. */
export class ExtentSet {
  readonly #extents: Extent[] = [];
  #bytes = 0;

  get bytes(): number {
    return this.#bytes;
  }

  get extents(): readonly Extent[] {
    return this.#extents;
  }

  add(extent: Extent): void {
    // One byte more on each side finds the neighbours that only touch.
    const { from, to } = overlapping(this.#extents, { offset: extent.offset - 1, length: extent.length + 2 });
    const absorbed = this.#extents.slice(from, to);
    const offset = Math.min(extent.offset, (absorbed[0] ?? extent).offset);
    const length = Math.max(endOf(extent), endOf(absorbed.at(-1) ?? extent)) - offset;
    this.#extents.splice(from, to - from, { offset, length });
    this.#bytes += length - totalLength(absorbed);
  }

  /** How many bytes of `extent` are not in the set. */
  missing(extent: Extent): number {
    const { from, to } = overlapping(this.#extents, extent);
    let missing = extent.length;
    for (const held of this.#extents.slice(from, to)) {
      missing -= Math.min(endOf(held), endOf(extent)) - Math.max(held.offset, extent.offset);
    }
    return missing;
  }
}
