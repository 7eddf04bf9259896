import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { readWorkflowFile } from '../../cli/jobs/workflow-file.ts';
import { jsonSchema, workflowSchema } from '../../protocol/jobs/workflow/schema.ts';
import { inProject } from '../jobs.ts';
import { scratchFolder, writeFiles } from '../server/harness.ts';

const read = (text: string, file = 'w.yaml') => readWorkflowFile(Buffer.from(text), file);

const SHORT_FORMS = `
name: 2030
steps:
  a: true
  b: &shared
    after: a
    each: { n: 01..10, v: [007, 1.10, no, 1e3, null, ~] }
    commands: |
      for x in {v}; do
        echo $x
      done
    inputs: db=data/genes
    outputs: ['{n}-{v}.txt=results/', db]
    environment: { A: 0x10, B: yes }
    needs: { cpus: 2, memory: 4G, disk: 1, time: 90m }
    mayFail: true
  c:
    <<: *shared
    after: [{ step: b, on: failure }]
    outputs: []
`;

test('short forms become the model, and scalars keep their text', () => {
  const { campaign, findings } = read(`\ufeff${SHORT_FORMS.replaceAll('\n', '\r\n')}`);
  expect(findings).toEqual([]);
  expect(campaign).toMatchObject({
    name: '2030',
    steps: {
      a: { commands: ['true'] },
      b: {
        after: ['a'],
        each: { n: { from: 1, to: 10, width: 2 }, v: ['007', '1.10', 'no', '1e3', 'null', '~'] },
        commands: ['for x in {v}; do\n  echo $x\ndone'],
        inputs: [{ from: 'data/genes', name: 'db' }],
        outputs: [{ to: 'results/{n}-{v}.txt' }, { to: 'data/genes' }],
        environment: [
          { name: 'A', value: '0x10' },
          { name: 'B', value: 'yes' },
        ],
        needs: { cpus: 2, memoryBytes: 2 ** 32, diskBytes: 2 ** 30, seconds: 5400 },
        mayFail: true,
      },
      c: { after: [{ step: 'b', on: 'failure' }], mayFail: true },
    },
  });
  expect(read(JSON.stringify(campaign, null, '\t')).campaign).toEqual(campaign);
  workflowSchema.parse(campaign);
  workflowSchema.parse(parse(SHORT_FORMS.replace(', null, ~', ''), { merge: true }));
});

test('a file without steps is a job, unless it makes many', () => {
  const { job } = read('{"name": null, "commands": ["awk {print}"], "notify": "a@example.org"}');
  expect(job).toMatchObject({ commands: ['awk {print}'], notify: [{ mail: 'a@example.org' }] });
  expect(job).not.toHaveProperty('after');
  expect(job?.name).toBeUndefined();
  expect(read('each: { i: 1..3 }\ncommands: echo {i}\nnotify: a@example.org').campaign).toMatchObject({
    notify: [{ mail: 'a@example.org' }],
    steps: { main: { notify: [] } },
  });
});

test('tables, lists and sent files lie beside the workflow', () => {
  const folder = scratchFolder();
  writeFiles(folder, { 't.csv': 'Title\nA;B\n1;2\n', 'l.txt': 'x\ny\n', 'bad.csv': 'a,b\n1\n', 'run.sh': '' });
  const text = "table: t.csv\neach: { l: '@l.txt' }\nsend: run.sh\ncommands: ./run.sh {b} {l}";
  const { campaign, localInputs } = read(text, join(folder, 'w.yaml'));
  expect(localInputs?.()).toMatchObject([{ path: join(folder, 'run.sh') }]);
  expect(campaign?.steps.main).toMatchObject({
    table: { columns: ['b'], rows: [['2']] },
    each: { l: ['x', 'y'] },
    inputs: [{ name: 'run.sh', executable: true }],
  });
  expect(read(text.replace('t.csv', 'bad.csv'), join(folder, 'w.yaml')).findings).toMatchObject([
    { file: join(folder, 'bad.csv'), line: 2 },
  ]);
});

const laughs = Array.from({ length: 12 }, (_, n) => `x-${n + 1}: &a${n + 1} [${`*a${n}, `.repeat(9)}]`).join('\n');

test.each<[string, number, string]>([
  ['commands: a\noutputs: {name}.vcf', 2, 'Put quotes around'],
  ['commands: a\noutputs: [out/{name}.vcf]', 2, 'Put quotes around'],
  ['commands: a\ninputs:\n  - {bam}', 3, 'Put quotes around'],
  ['commands: a\ninputs: *.bam', 2, 'quotes around a wildcard'],
  ['commands:\n  - a\n  - echo note: b', 3, 'holds ": "'],
  ['commands:\n  - ! grep a b', 2, 'starts with !'],
  ['commands:\n  - [ -f a ]', 2, 'starts with ['],
  ['commands: a\ncommands: b', 2, 'twice'],
  ['commands: a\n---\ncommands: b', 2, 'one workflow'],
  ['commands: a\nmemory: 4G', 2, 'under needs'],
  ['commands: a\nneeds:\n  memory: 1,5G', 3, 'not a size'],
  ['commands: a\neach:\n  n: [1..9]', 3, 'not in a list'],
  ['name: a\ncommand: a', 2, 'Did you mean commands?'],
  ['steps:\n  - commands: a', 1, 'no "-"'],
  ['steps:\n  scan: a\n  b:\n    commands: a\n    after: scna', 5, 'no step "scna"'],
  ['steps:\n  a:\n    commands: a\n    after: a', 4, 'circle'],
  ['each: { n: 1..2 }\ncommands:\n  - a\n  - echo {m}', 4, '{m} has no value'],
  [`x-0: &a0 a\n${laughs}`, 1, 'aliases'],
  ['steps: &a\n  b: *a', 1, 'aliases'],
  ['', 1, 'steps:'],
])('%j is refused at line %i', (text, line, said) => {
  expect(read(text)).toEqual({ findings: [{ level: 'error', line, message: expect.stringContaining(said) }] });
});

test('the published schema is current, and the examples in the manual agree with it', () => {
  // To renew it: mig submit --schema > docs/workflow.schema.json, and then npm run format.
  expect(JSON.parse(readFileSync(inProject('docs/workflow.schema.json'), 'utf8'))).toEqual(jsonSchema());
  const examples = [...readFileSync(inProject('docs/campaigns.md'), 'utf8').matchAll(/```yaml\n(.*?)```/gs)];
  expect(examples).not.toEqual([]);
  for (const [, text = ''] of examples) {
    workflowSchema.parse(parse(text));
    expect(read(text).findings).toEqual([]);
  }
});
