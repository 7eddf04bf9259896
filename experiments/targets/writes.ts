/** Outputs, on 1 Gbit/s at 20 ms. Each is read back from the server's disk and checked. */
import { copyFile, open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { need } from '../lab/processes.ts';
import { ownServer } from '../lab/server.ts';
import { migRun, runIn } from '../lab/setups.ts';
import { requireAgreement } from '../lab/trials.ts';
import { LINKS } from '../link/links.ts';
import { median } from '../report/statistics.ts';
import { GiB, KiB, MiB, writeSparse } from '../workloads/datasets.ts';
import { sqliteFile, sqliteRows } from '../workloads/formats.ts';
import { SAME } from './costs.ts';
import { SQLITE_BYTES } from './programs.ts';
import { alternate, atMost, type Target, within } from './target.ts';

const link = LINKS.wan;
const PUBLISH_ROUNDS = 5;

const inPlace = (name: string): { options: string[] } => ({ options: ['-i', name, '-o', name] });

/** So that a commit's flush does not pay for our own writing of the file. */
async function flush(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}

export const WRITE_TARGETS: Target[] = [
  {
    id: 'output',
    title: 'a 1 GiB output written at link speed, until it is published',
    async measure(bench) {
      const { lab } = bench;
      const [size, { home }] = [bench.scaled(GiB), await ownServer(lab)];
      const write = async (): Promise<number> => {
        const run = await migRun(lab, link, ['produce', 'output', size, link.bandwidth], { options: ['-o', 'output'] });
        const published = await runIn(lab, home, ['scan', 'output', 64 * KiB, 0, 1]);
        requireAgreement(bench.id, { written: run.answer, published: published.answer });
        await rm(join(home, 'output'));
        return run.wholeSeconds - run.startSeconds;
      };
      const limit = size / link.bandwidth;
      const { write: values } = await alternate(bench, 1, { write });
      return [{ quantity: 'time', unit: 'seconds', values, limit, goal: within(1.2, 'limit', limit) }];
    },
  },
  {
    id: 'sqlite-update',
    title: 'sqlite3: update one row, of 360 MB',
    async measure(bench) {
      const { lab } = bench;
      const [size, { home }] = [bench.scaled(SQLITE_BYTES), await ownServer(lab)];
      await copyFile(join((await sqliteFile(lab, size)).path, 'data.sqlite'), join(home, 'db'));
      const sql = (statement: string): string[] => ['command', need('sqlite3'), 'db', statement];
      const row = `where id = ${Math.ceil(sqliteRows(size) / 2)}`;
      const update = async (): Promise<number> => {
        const change = `update item set rank = rank + 1 ${row} returning *`;
        const run = await migRun(lab, link, sql(change), inPlace('db'));
        const published = await runIn(lab, home, sql(`select * from item ${row}`));
        requireAgreement(bench.id, { written: run.answer, published: published.answer });
        return run.statistics.bytesSent;
      };
      const { update: values } = await alternate(bench, 1, { update });
      await rm(join(home, 'db'));
      return [{ quantity: 'sent', unit: 'bytes', values, goal: atMost(256 * KiB) }];
    },
  },
  {
    id: 'publish-large',
    title: 'publishing one changed page of 100 GB',
    async measure(bench) {
      const { lab } = bench;
      const { home } = await ownServer(lab);
      const patcher = async (name: string, size: number): Promise<() => Promise<number>> => {
        await writeSparse(join(home, name), size, lab.options.seed);
        await flush(join(home, name));
        const page = Math.floor(size / 2 / (4 * KiB));
        const patch = `dd if=/dev/urandom of=${name} bs=4K count=1 seek=${page} conv=notrunc status=none`;
        const show = `dd if=${name} bs=4K count=1 skip=${page} status=none`;
        return async () => {
          const run = await migRun(lab, link, ['command', 'sh', '-c', `${patch} && ${show}`], inPlace(name));
          const published = await runIn(lab, home, ['command', 'sh', '-c', show]);
          requireAgreement(bench.id, { written: run.answer, published: published.answer });
          return run.wholeSeconds - run.startSeconds - run.seconds;
        };
      };
      const { small, large } = await alternate(bench, PUBLISH_ROUNDS, {
        small: await patcher('small', MiB),
        large: await patcher('large', 100e9),
      });
      return [{ quantity: 'time', unit: 'seconds', values: large, goal: within(SAME, '1 MiB', median(small)) }];
    },
  },
];
