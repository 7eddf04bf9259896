import { FOOTPRINT_CELLS, type Footprint, MOST_FOOTPRINTS } from '../../protocol/jobs/pilot.ts';
import type { RemoteFile } from '../../protocol/remote-file.ts';
import type { Input } from './input.ts';

const [FETCHED, READ] = [1, 2];
/** Files that are first touched after so many others are left out. */
const MOST_FOLLOWED = 2000;

/** Roughly which parts of each input have been read and fetched, for a picture. */
export class Footprints {
  private readonly files = new Map<RemoteFile, { cells: Uint8Array; bytesFetched: number }>();

  noteRead(file: RemoteFile, offset: number, length: number): void {
    this.mark(file, offset, length, READ);
  }

  noteFetched(file: RemoteFile, offset: number, length: number): void {
    const trail = this.mark(file, offset, length, FETCHED);
    if (trail) trail.bytesFetched += length;
  }

  /** Of the largest inputs that were touched. */
  describe(inputs: Input[]): Footprint[] {
    const touched = inputs.filter(({ source }) => this.files.has(source.remote));
    touched.sort((a, b) => b.source.remote.version.size - a.source.remote.version.size);
    return touched.slice(0, MOST_FOOTPRINTS).map(({ source: { name, remote } }) => {
      const { cells, bytesFetched = 0 } = this.files.get(remote) ?? {};
      return { name, size: remote.version.size, bytesFetched, cells: cells?.join('') ?? '' };
    });
  }

  private mark(file: RemoteFile, offset: number, length: number, level: number) {
    if (!this.files.has(file) && this.files.size < MOST_FOLLOWED) {
      this.files.set(file, { cells: new Uint8Array(FOOTPRINT_CELLS), bytesFetched: 0 });
    }
    const [trail, scale] = [this.files.get(file), FOOTPRINT_CELLS / file.version.size];
    const end = Math.min(FOOTPRINT_CELLS, (offset + length) * scale);
    for (let cell = Math.floor(offset * scale); trail && cell < end; cell++)
      trail.cells[cell] = Math.max(trail.cells[cell] ?? 0, level);
    return trail;
  }
}
