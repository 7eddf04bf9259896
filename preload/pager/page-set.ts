const CHUNK = 1024;

/** A set of page or block numbers. Its memory grows with the stretches that were touched, not with the file. */
export class PageSet {
  size = 0;
  private readonly chunks = new Map<number, Uint8Array>();

  has(page: number): boolean {
    return this.chunks.get(Math.floor(page / CHUNK))?.[page % CHUNK] === 1;
  }

  add(first: number, end = first + 1): void {
    for (let page = first; page < end; page++) {
      const index = Math.floor(page / CHUNK);
      let chunk = this.chunks.get(index);
      if (!chunk) {
        chunk = new Uint8Array(CHUNK);
        this.chunks.set(index, chunk);
      }
      if (chunk[page % CHUNK] === 0) this.size++;
      chunk[page % CHUNK] = 1;
    }
  }

  addAll(other: PageSet): void {
    for (const run of other.runs()) this.add(...run);
  }

  deleteFrom(first: number): void {
    for (const [index, chunk] of this.chunks) {
      const from = Math.max(0, first - index * CHUNK);
      if (from >= CHUNK) continue;
      for (const member of chunk.subarray(from)) this.size -= member;
      if (from === 0) this.chunks.delete(index);
      else chunk.fill(0, from);
    }
  }

  /** Each stretch of members, as [first, end), in order. */
  *runs(): Generator<[number, number]> {
    let run: [number, number] | undefined;
    for (const [index, chunk] of [...this.chunks].sort(([a], [b]) => a - b)) {
      for (let from = chunk.indexOf(1); from >= 0; ) {
        const gap = chunk.indexOf(0, from);
        const [first, end] = [index * CHUNK + from, index * CHUNK + (gap < 0 ? CHUNK : gap)];
        if (run && run[1] < first) yield run;
        run = [run?.[1] === first ? run[0] : first, end];
        from = gap < 0 ? -1 : chunk.indexOf(1, gap);
      }
    }
    if (run) yield run;
  }
}

/** Each stretch of [first, end) for which `test` holds. It is asked once about each page. */
export function* runsWhere(first: number, end: number, test: (page: number) => boolean): Generator<[number, number]> {
  for (let start = first, page = first; page <= end; page++) {
    if (page < end && test(page)) continue;
    if (page > start) yield [start, page];
    start = page + 1;
  }
}
