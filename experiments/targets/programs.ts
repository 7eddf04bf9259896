/** Real programs on 1 Gbit/s at 20 ms. XRootD takes no part: its library serves too few of their calls. */
import { need } from '../lab/processes.ts';
import { RCLONE } from '../peers/rclone.ts';
import { DATA, KiB, smallFiles } from '../workloads/datasets.ts';
import {
  bamFile,
  HDF5_COLUMNS,
  hdf5File,
  READ_SPACING,
  sqliteFile,
  sqliteRows,
  zipFile,
} from '../workloads/formats.ts';
import { pick } from '../workloads/noise.ts';
import { command, type Workload } from '../workloads/workload.ts';
import { Race } from './race.ts';
import { atMost, type Bench, type Target, within } from './target.ts';

export const SQLITE_BYTES = 360e6;

function program(id: string, title: string, prepare: (bench: Bench) => Promise<Workload>, peers = RCLONE): Target {
  const measure: Target['measure'] = async (bench) => {
    const race = await Race.run(bench, await prepare(bench), { peers, copy: true });
    return [race.time(undefined, within(2, 'copy', race.median('copy'))), race.moved()];
  };
  return { id, title, measure };
}

export const PROGRAM_TARGETS: Target[] = [
  {
    id: 'sqlite-lookup',
    title: 'sqlite3: one row by key, of 360 MB',
    async measure(bench) {
      const size = bench.scaled(SQLITE_BYTES);
      const database = await sqliteFile(bench.lab, size);
      const lookup = (repeat: number): Workload => {
        const key = 1 + pick(sqliteRows(size), bench.lab.options.seed, repeat);
        return command(database, need('sqlite3'), 'data.sqlite', `select * from item where id = ${key}`);
      };
      const race = await Race.run(bench, lookup, { peers: RCLONE });
      return [race.time(undefined), race.moved(atMost(512 * KiB))];
    },
  },
  program('sqlite-range', 'sqlite3: about 100 rows by an index range, of 360 MB', async ({ lab, scaled }) => {
    const size = scaled(SQLITE_BYTES);
    const first = Math.floor(sqliteRows(size) / 2);
    const query = `select * from item where rank between ${first} and ${first + 99}`;
    return command(await sqliteFile(lab, size), need('sqlite3'), 'data.sqlite', query);
  }),
  program('samtools', 'samtools view: 100,000 bases, of a million reads', async ({ lab, scaled }) => {
    const reads = scaled(1e6);
    const first = Math.ceil((reads * READ_SPACING) / 2);
    return command(await bamFile(lab, reads), need('samtools'), 'view', 'data.bam', `chr1:${first}-${first + 99_999}`);
  }),
  program('hdf5', 'h5dump: a slab of 16 columns, of 256 MiB in chunks', async ({ lab, scaled }) => {
    const rows = scaled(8192);
    const slab = ['-d', '/grid', '-s', `0,${HDF5_COLUMNS / 2}`, '-c', `${rows},16`];
    return command(await hdf5File(lab, rows), need('h5dump'), ...slab, 'data.h5');
  }),
  program('unzip', 'unzip: one member of 1,000, of 250 MiB', async ({ lab, scaled }) => {
    const members = scaled(1000);
    return command(await zipFile(lab, members), need('unzip'), '-p', 'data.zip', `${Math.floor(members / 2)}`);
  }),
  program(
    'tar',
    'tar: 5,000 files of 4 KiB',
    async ({ lab, scaled }) => {
      const sameEverywhere = ['--sort=name', '--mtime=@0', '--owner=0', '--group=0', '--numeric-owner', '--mode=755'];
      return command(await smallFiles(lab, scaled(5000), 4 * KiB), need('tar'), '-c', ...sameEverywhere, DATA);
    },
    // At a round trip a file, rclone would need minutes.
    [],
  ),
];
