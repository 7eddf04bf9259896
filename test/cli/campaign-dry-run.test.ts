/** What `mig submit` makes of a sweep before it needs a server. */
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readExpiry } from '../../protocol/jobs/times.ts';
import { mig, scratchFolder, writeFiles } from '../server/harness.ts';
import { jsonLines } from './files-harness.ts';
import { LONG } from './jobs-harness.ts';

function withoutProfile(files: Record<string, string> = {}) {
  const folder = scratchFolder();
  writeFiles(folder, files);
  const submit = (...args: string[]) => mig(['submit', ...args], { env: { MIG_PROFILE: folder } });
  return { submit, at: (name: string) => join(folder, name) };
}

test('tables, lists and ranges multiply, in a command or an mRSL file', LONG, async () => {
  const { submit, at } = withoutProfile({
    't.csv': 'Name;BAM\na;data/a.bam\n',
    'u.tsv': 'p\n0.1\n0.2\n',
    list: 'x\n',
    'p.mRSL': '::EXECUTE::\necho {i} {l}\n::NOTIFY::\na@example.org\n',
  });
  const [command, file] = await Promise.all([
    submit(
      ...['--dry-run', '--each', at('t.csv'), '--each', at('u.tsv'), '-i', '{bam}', '-i', 'https://127.0.0.1/{#}.ref'],
      ...['-o', '{name}-{p}.vcf=out/', '--', 'call', '{bam}'],
    ),
    submit('--dry-run', '--json', '--each', '08..10..2', '--each', `l=@${at('list')}`, at('p.mRSL')),
  ]);
  expect(command.stdout.split('\n').slice(5), command.stderr).toEqual([
    'job 2',
    '  in   data/a.bam',
    '  in   https://127.0.0.1/2.ref -> 2.ref',
    "  run  call 'data/a.bam'",
    '  out  a-0.2.vcf -> out/a-0.2.vcf',
    '',
  ]);
  expect(jsonLines(file.stdout)).toMatchObject([
    { number: 1, job: { commands: ['echo 08 x'], notify: [] } },
    { number: 2, job: { commands: ['echo 10 x'], notify: [] } },
  ]);
});

test('mistakes in a sweep are named', LONG, async () => {
  const { submit, at } = withoutProfile({
    't.csv': 'name,bam\na,b\n',
    'w.YML': 'each: { i: 1..2 }\ncommands: a\noutputs: same',
  });
  const cases: [string[], string][] = [
    [['--dry-run', '--each', '1..2', '-o', 'same', '--', 'true'], 'job 1 and job 2 would both write "same"'],
    [['--check', at('w.YML')], 'w.YML:3: error: job 1 and job 2'],
    [['--each', at('t.csv'), '--', 'echo', '{name}', '{bams}'], 'Did you mean {bam}?'],
    [['--each', 'f=a,/b', '-i', '{f}', '--', 'cat', '{f}'], '{f} is "/b"'],
    [['--after', '', '--', 'true'], '--after takes the id'],
    [['--check', '--max-price', 'delay', '--', 'true'], 'exec_delay'],
  ];
  const results = await Promise.all(cases.map(([args]) => submit(...args)));
  expect(results).toMatchObject(cases.map(([, said]) => ({ status: 1, stderr: expect.stringContaining(said) })));
});

test('a time to expire is never guessed', () => {
  expect(readExpiry('2999-01-31 18:00+01:00')).toBe('2999-01-31T17:00:00.000Z');
  expect(Date.parse(readExpiry('2h'))).toBeGreaterThan(Date.now() + 3_600_000);
  for (const typed of ['2999-02-30', '01/02/2999', '2999', '2001-01-01'])
    expect(() => readExpiry(typed)).toThrow(typed);
});
