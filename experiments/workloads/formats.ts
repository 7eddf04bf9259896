/** Inputs for real programs, each made by the program's own tools. */
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Dataset } from '../lab/fixtures.ts';
import type { Lab } from '../lab/lab.ts';
import { need } from '../lab/processes.ts';
import { KiB, noiseChunks, writeChunks } from './datasets.ts';
import { noiseSource } from './noise.ts';

/** A row's share of the file, with its index entry and the pages' slack. */
const SQLITE_ROW_BYTES = 1038;
export const sqliteRows = (size: number): number => Math.ceil(size / SQLITE_ROW_BYTES);

/** `data.sqlite` has the table item(id, rank, body). Neighbours in the index on rank lie far apart in the table. */
export function sqliteFile(lab: Lab, size: number): Promise<Dataset> {
  const rows = sqliteRows(size);
  const script = `pragma journal_mode = off; pragma synchronous = off;
    create table item(id integer primary key, rank integer, body text);
    insert into item select value, value * value % 1000003 * 7919 % ${rows}, hex(sha3(value)) || hex(zeroblob(460))
      from generate_series(1, ${rows});
    create index by_rank on item(rank);`;
  const sqlite = need('sqlite3');
  return lab.fixtures.dataset(`sqlite-${size}`, (cwd) => lab.processes.run([sqlite, 'data.sqlite', script], { cwd }));
}

export const [READ_BASES, READ_SPACING] = [100, 10];

function* alignments(count: number, seed: number): Generator<string> {
  const noise = noiseSource(seed);
  const letters = (alphabet: string): string =>
    Buffer.from(noise(READ_BASES).map((byte) => alphabet.charCodeAt(byte % alphabet.length))).toString();
  yield `@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:chr1\tLN:${count * READ_SPACING + READ_BASES}\n`;
  for (let read = 0; read < count; read++) {
    const place = `chr1\t${read * READ_SPACING + 1}\t60\t${READ_BASES}M\t*\t0\t0`;
    yield `r${read}\t0\t${place}\t${letters('ACGT')}\t${letters('56789:;<=>?@ABCD')}\n`;
  }
}

/** `data.bam` and its index, with reads evenly along chr1. */
export function bamFile(lab: Lab, reads: number): Promise<Dataset> {
  const [samtools, { seed }] = [need('samtools'), lab.options];
  return lab.fixtures.dataset(`bam-${reads}-${seed}`, async (cwd) => {
    await writeChunks(lab, join(cwd, 'data.sam'), alignments(reads, seed));
    await lab.processes.run([samtools, 'view', '-1', '-o', 'data.bam', 'data.sam'], { cwd });
    await lab.processes.run([samtools, 'index', 'data.bam'], { cwd });
    await rm(join(cwd, 'data.sam'));
  });
}

export const HDF5_COLUMNS = 8192;

/** `data.h5` has /grid: 32-bit integers in chunks of 128 by 128. */
export function hdf5File(lab: Lab, rows: number): Promise<Dataset> {
  const [h5import, { seed }] = [need('h5import'), lab.options];
  const layout = `PATH grid\nINPUT-CLASS IN\nINPUT-SIZE 32\nOUTPUT-CLASS IN\nOUTPUT-SIZE 32\nRANK 2
DIMENSION-SIZES ${rows} ${HDF5_COLUMNS}\nCHUNKED-DIMENSION-SIZES ${Math.min(rows, 128)} 128\n`;
  return lab.fixtures.dataset(`hdf5-${rows}-${seed}`, async (cwd) => {
    await writeChunks(lab, join(cwd, 'raw'), noiseChunks(rows * HDF5_COLUMNS * 4, seed));
    await writeChunks(lab, join(cwd, 'layout'), [layout]);
    await lab.processes.run([h5import, 'raw', '-c', 'layout', '-o', 'data.h5'], { cwd });
    for (const name of ['raw', 'layout']) await rm(join(cwd, name));
  });
}

/** `data.zip` has members of 256 KiB, named by number from 0. */
export function zipFile(lab: Lab, members: number): Promise<Dataset> {
  const [zip, { seed }] = [need('zip'), lab.options];
  return lab.fixtures.dataset(`zip-${members}-${seed}`, async (cwd) => {
    const noise = noiseSource(seed);
    const names = Array.from({ length: members }, (_, index) => `${index}`);
    for (const name of names) await writeChunks(lab, join(cwd, name), [noise(256 * KiB)]);
    await lab.processes.run([zip, '-q', '-0', '--move', 'data.zip', ...names], { cwd });
  });
}
