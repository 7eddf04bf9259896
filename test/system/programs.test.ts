/** Real programs that write in place. */
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deskWith, noise } from '../jobs.ts';
import { MiB } from '../server/harness.ts';
import { need } from './needs.ts';

const sqlite = (path: string, sql: string) => execFileSync('sqlite3', [path, sql], { encoding: 'utf8' });

async function deskWithDatabase() {
  need({ sqlite3: 'sqlite3' });
  const site = await deskWith({});
  const database = join(site.home, 'db');
  sqlite(
    database,
    "create table t(k integer primary key, n, v); insert into t select value, 0, printf('%.200c', 'x') from generate_series(1, 200000)",
  );
  return { ...site, database };
}

test('SQLite fetches and sends a few pages for one row', async () => {
  const { desk, database } = await deskWithDatabase();
  const { status, stats } = await desk.run(
    ['-i', 'db', '-o', 'db'],
    ['sqlite3', 'db', 'update t set n = 7 where k = 123456'],
  );
  expect(status).toBe(0);
  expect(stats.bytesFetched).toBeLessThanOrEqual(512 * 1024);
  expect(stats.bytesSent).toBeLessThanOrEqual(4 * 4096);
  expect(sqlite(database, 'select k from t where n = 7; pragma integrity_check')).toBe('123456\nok\n');
});

test.each(['delete', 'wal'])('SQLite writers exclude each other, with journal mode %s', async (mode) => {
  const { desk, database } = await deskWithDatabase();
  const writer = `for n in $(seq 40); do sqlite3 -cmd '.timeout 60000' db 'update t set n = n + 1 where k = 5'; done`;
  const command = `sqlite3 db 'pragma journal_mode = ${mode}'; for w in 1 2 3 4; do (${writer}) & done; wait`;
  expect(await desk.run(['-i', 'db', '-o', 'db'], command)).toMatchObject({ status: 0, stderr: '' });
  expect(sqlite(database, 'select n from t where k = 5; pragma integrity_check')).toBe('160\nok\n');
});

test.each(['psync', 'vsync', 'mmap', 'posixaio'])(
  "fio's verification passes with the %s engine, in the job and on the server",
  async (engine) => {
    need({ fio: 'fio' });
    const { desk, home } = await deskWith({ file: noise(16 * MiB) });
    const job = [
      '--name=check',
      '--filename=file',
      '--size=16M',
      '--rw=randwrite',
      `--bsrange=${engine === 'mmap' ? '4k' : '512'}-64k`,
      '--verify=crc32c',
      '--verify_state_save=0',
      '--randseed=7',
      '--invalidate=0',
    ];
    const result = await desk.run(
      ['-i', 'file', '-o', 'file', '--cache', '4M'],
      ['fio', ...job, `--ioengine=${engine}`, '--fsync=100'],
    );
    expect(result, result.stderr).toMatchObject({ status: 0, stdout: expect.stringContaining('err= 0') });
    expect(execFileSync('fio', [...job, '--verify_only'], { cwd: home, encoding: 'utf8' })).toContain('err= 0');
  },
);
