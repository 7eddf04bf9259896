import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { campaignSchema } from '../../protocol/jobs/campaign/model.ts';
import { MAX_JDL_BYTES, readJdl } from '../../protocol/jobs/jdl/read.ts';
import { type JobSpec, jobSpecSchema } from '../../protocol/jobs/spec.ts';
import { jobScript } from '../../resource/job-script.ts';
import { madeOf, RUNS } from './fuzzing.ts';

const FILES = new Map([
  ['date.jdl', 'Executable = "/bin/date"; OutputSandbox = {"a", "parts/*.txt"}'],
  ['broken.jdl', 'Executable = "/bin/date";\nRetryCount = "x"'],
  ['nested.jdl', 'Type = "collection"; Nodes = {[File = "nested.jdl"]}'],
]);

function read(text: string | Buffer) {
  return readJdl(Buffer.from(text), (path) => {
    const file = FILES.get(path);
    if (file === undefined) throw new Error('no such file');
    return Buffer.from(file);
  });
}

function campaignOf(text: string) {
  const { campaign, findings } = read(text);
  expect(findings).toEqual([]);
  expect(campaignSchema.parse(campaign)).toEqual(campaign);
  const steps = Object.values(campaign?.steps ?? {});
  return { ...campaign, jobs: steps.flatMap((step) => ('jobs' in step ? step.jobs : [])) };
}

const RUN = 'Executable = "/bin/true";';
const plainJob = jobSpecSchema.parse({ commands: ['/bin/true'] });
const NODE = `[description = [${RUN} OutputSandbox = "out"]]`;
const dag = (rest: string, more = '') => `Type = "dag"; Nodes = [a = ${NODE}; b = ${NODE}; ${more}];\n${rest}`;
const parametric = (rest: string) => `JobType = "Parametric"; ${RUN}\n${rest}`;
const collection = (nodes: string, rest = '') => `Type = "collection"; ${rest}\nNodes = {${nodes}}`;

describe('a single job', () => {
  test.each<[string, Partial<JobSpec>]>([
    ['Type = "JOB"; JobType = {"Normal"}; Arguments = ""; StdInput = ""; InputData = {}', {}],
    ['Arguments = "http://a #b" // c', { commands: ["(eval '/bin/true http://a #b')"] }],
    ['Size = 2 * 3; Arguments = strcat("-n ", root.Size)', { commands: ['/bin/true -n 6'] }],
    ['RetryCount = 2; ShallowRetryCount = -1', { retries: 2, startRetries: 0 }],
    ['NodeNumber = 4; SMPGranularity = 2; HostNumber = 1', { needs: { cpus: 4 } }],
    ['WholeNodes = true', { fill: ['cpus'] }],
    ['Environment = "A=$B=c"', { environment: [{ name: 'A', value: '$B=c' }] }],
    [
      'Prologue = "$SW/set up"; PrologueArguments = "1"',
      { prologue: true, commands: [`"$SW"'/set up' 1`, '/bin/true'] },
    ],
    ['N = 1 + 1; Requirements = other.N >= N * 2 && Linux', { requirements: 'other.N >= (1 + 1) * 2 && Linux' }],
    ['Rank = - other.Price; FuzzyRank = true', { rank: '-other.Price', fuzzyRank: true }],
    [
      'InputSandbox = {"d/a", "file:///b", "d/*.c", "https://example.org/e?f", "d/a",}',
      {
        inputs: [
          { from: 'file:d/a', name: 'a' },
          { from: 'file:/b', name: 'b' },
          { from: 'file:d/*.c', name: '.' },
          { from: 'https://example.org/e?f', name: 'e' },
        ],
      },
    ],
    [
      'InputSandboxBaseURI = "https://example.org/d/"; InputSandbox = "a"',
      { inputs: [{ from: 'https://example.org/d/a', name: 'a' }] },
    ],
    [
      'InputSandbox = "*.sh"; Prologue = "a.sh"',
      {
        prologue: true,
        commands: ['./a.sh', '/bin/true'],
        inputs: [{ from: 'file:*.sh', name: '.', executable: true }],
      },
    ],
    [
      'OutputSandbox = {"d/a", "*.b"}',
      {
        outputs: [
          { name: 'd/a', to: 'job_output/+JOBID+/a' },
          { name: '*.b', to: 'job_output/+JOBID+' },
        ],
      },
    ],
    ['OutputSandbox = "a"; OutputSandboxDestURI = "r/b"', { outputs: [{ name: 'a', to: 'r/b' }] }],
    ['OutputSandbox = "a"; OutputSandboxBaseDestURI = "/r/"', { outputs: [{ name: 'a', to: 'r/a' }] }],
  ])('takes %s', (text, effect) => {
    expect(read(RUN + text)).toEqual({ job: { ...plainJob, ...effect }, findings: [] });
  });

  test('with ExpiryTime is a campaign of one', () => {
    expect(campaignOf(`${RUN} ExpiryTime = 2000000000`)).toMatchObject({
      expires: '2033-05-18T03:33:20.000Z',
      jobs: [plainJob],
    });
  });

  const text = `# Ærø\n[\n  ${RUN}\n  /* a\n b */ Colour = 1\n];`;
  test.each([
    ['CRLF', Buffer.from(text.replaceAll('\n', '\r\n'))],
    ['CR', Buffer.from(text.replaceAll('\n', '\r'))],
    ['a byte-order mark', Buffer.from(`\uFEFF${text}`)],
    ['UTF-16', Buffer.from(`\uFEFF${text}`, 'utf16le')],
    ['Latin-1 in a comment', Buffer.from(text, 'latin1')],
    ['no-break spaces', Buffer.from(text.replaceAll(' ', '\u00A0'))],
  ])('reads the same with %s', (_, bytes) => {
    expect(read(bytes)).toMatchObject({ job: plainJob, findings: [{ level: 'warning', line: 5 }] });
  });
});

describe('findings', () => {
  const single = (rest: string) => `${RUN}\n${rest}`;
  const FINDINGS: Record<string, [text: string, said: string][]> = {
    error: [
      ['\n[Colour = 1; Rank = Colour]', 'Executable is missing'],
      ['\nExecutable = "run.sh"', 'not in InputSandbox'],
      ['InputSandbox = "d/a";\nExecutable = "d/a"', 'Write "a"'],
      ["\nExecutable = '/bin/ls'", 'double quotes'],
      ['\nExecutable = /bin/ls', 'double quotes'],
      [single('Arguments = "a"\nRetryCount = 1'), 'semicolon is missing'],
      [single('Arguments = “a”;'), 'typographic quote'],
      [single('Arguments = "a;\nRank = 1;'), 'not closed'],
      [single('InputSandbox = "a", "b";'), '{braces}'],
      [single('InputSandbox = {"a" "b"};'), 'a comma'],
      [single('InputSandbox = {"a/x", "b/x"};'), 'two files would arrive'],
      [single('OutputSandbox = {"a/x", "b/x"};'), 'two files would be stored'],
      [single('OutputSandbox = "../a"'), 'leads out'],
      [single('OutputSandbox = {"a", "b"}; OutputSandboxDestURI = "c"'), 'one destination for each'],
      [single('EXECUTABLE = "/bin/ls"'), 'also set on line 1'],
      [single('RetryCount = "3"'), 'whole number'],
      [single('Environment = "A"'), 'NAME=value'],
      [single('EpilogueArguments = "a"'), 'no Epilogue'],
      [single('Requirements = "other.Cpus > 1"'), 'without quotes'],
      [single('Requirements = Requirements && true'), 'refers to itself'],
      [single('InputSandbox = {InputSandbox, InputSandbox}'), 'holds itself'],
      [single('Arguments = root.Nothing'), 'has no "root.Nothing"'],
      [single('ExpiryTime = 3600'), 'since 1970'],
      [single('Type = "colection"'), 'Did you mean collection?'],
      [single('Parameters = 3'), 'JobType = "parametric"'],
      [parametric('Parameters = 100001'), 'at most 100000 nodes'],
      [parametric('Parameters = 3; ParameterStart = 3'), 'no values'],
      [parametric('Parameters = 3; ParameterStep = 0'), 'at least 1'],
      [parametric('Parameters = {a, "a"}'), 'two nodes'],
      [parametric('Parameters = 9; OutputSandbox = "a"; OutputSandboxBaseDestURI = "r"'), 'would both write "r/a"'],
      [collection(`[${RUN}] [${RUN}]`), 'a comma'],
      [collection(`[${RUN} NodeName = ".."]`), 'cannot name a node'],
      [collection('[File = "gone.jdl"]'), 'cannot read "gone.jdl": no such file'],
      [collection('[File = "broken.jdl"]'), 'broken.jdl:2: RetryCount'],
      [dag('Dependencies = {{a, b}, {b, c}, {c, a}}', `c = ${NODE}`), 'a → b → c → a'],
      [dag('Dependencies = {{a, a}}'), 'a → a'],
      [dag('Dependencies = {{a, marge}}', `merge = ${NODE}`), 'Did you mean merge?'],
      [dag('Dependencies = {a, b}'), 'list of pairs'],
      [dag('Dependencies = {{{a, b}, {a, b}}}'), 'only one side'],
      [dag('max_running_nodes = 0'), 'at least 1'],
      [dag('', `\nc = [${RUN}]`), 'a description or a file'],
      [
        dag('', `\nc = [description = [${RUN} InputSandbox = root.nodes.a.description.OutputSandbox[0]]]`),
        'Add {a, c}',
      ],
    ],
    refusal: [
      [single('JobType = "MPICH"'), 'mpich jobs'],
      [single('HostNumber = 2'), 'one node'],
      [single('InputData = {"lfn:/a"}'), 'InputData'],
      [single('OutputData = {[OutputFile = "a"]}'), 'OutputData'],
      [single('InputSandbox = "gsiftp://example.org/a"'), 'gsiftp://'],
      [single('OutputSandbox = "a"; OutputSandboxBaseDestURI = "https://example.org/"'), 'not to https://'],
      [single('Environment = "A=$(date)"'), 'only $NAME'],
      [single('Argumets = "a"'), 'Did you mean Arguments?'],
      [collection('[File = "nested.jdl"]'), 'must be a normal job'],
      [dag('Environment = "A=b"'), 'no effect in this place'],
    ],
    warning: [
      [single('VirtualOrganisation = "cms"'), 'VirtualOrganisation is ignored'],
      [single('RetryCont = 1'), 'Did you mean RetryCount?'],
      [single('RetryCount = 500'), 'lowered to 100'],
      [single('StdOutput = "a"'), 'not in OutputSandbox'],
      [single('OutputSandbox = ".BrokerInfo"'), 'left out'],
      [collection(`[${RUN} constructor = 1], [${RUN} constructor = 2]`), '"constructor" is not known'],
    ],
  };

  describe.each(Object.entries(FINDINGS))('%s', (level, cases) => {
    test.each(cases)('%j says %s', (text, said) => {
      const { job, campaign, findings } = read(text);
      expect(findings[0]).toEqual({ level, line: 2, message: expect.stringContaining(said) });
      expect((job ?? campaign) !== undefined).toBe(level === 'warning');
    });
  });

  const many = (count: number, item: (n: number) => string) => Array.from({ length: count }, (_, n) => item(n));
  test.each([
    ['at most 10 MB', ' '.repeat(MAX_JDL_BYTES + 1)],
    ['more than 64 deep', `a = [${'b = ['.repeat(100_000)}`],
    ['too long', `${RUN} Rank = a0; ${many(40, (n) => `a${n} = a${n + 1} + a${n + 1};`).join('')}`],
    ['more than 100 MB', parametric(`Parameters = 100000; Arguments = "${'x'.repeat(90_000)}"`)],
    ['only the first 100', collection(many(1000, () => '[]').join(',\n'))],
  ])('what is too much ends with "%s"', (said, text) => {
    expect(
      read(text)
        .findings.map(({ message }) => message)
        .join(),
    ).toContain(said);
  });
});

describe('compound jobs', () => {
  test.each([
    ['Parameters = 3', '0 1 2'],
    ['Parameters = 8; ParameterStart = 2; ParameterStep = 3', '2 5'],
    ['Parameters = {alpha, 007, "b/$&", run-b.txt}', 'alpha 007 b/$& run-b.txt'],
    ['Parameters = {a, b, c, d}; ParameterStart = 1; ParameterStep = 2', 'b d'],
  ])('%s gives %s', (text, values) => {
    const { jobs } = campaignOf(parametric(`${text}; Environment = "A=_PARAM_"`));
    expect(jobs.map(({ environment }) => environment)).toEqual(
      values.split(' ').map((value) => [
        { name: 'ParameterValue', value, literal: true },
        { name: 'A', value },
      ]),
    );
  });

  test('a parameter stays text in file names and formulas', () => {
    const rest = 'StdOutput = "_PARAM_"; OutputSandbox = StdOutput; Requirements = other.Name == "_PARAM_"';
    expect(campaignOf(parametric(`Parameters = {"a \\"b"}; ${rest}`)).jobs).toMatchObject([
      {
        name: 'Node_a "b',
        commands: [`/bin/true > 'a "b'`],
        outputs: [{ name: 'a "b', to: 'job_output/+CAMPAIGNID+/Node_a "b/a "b' }],
        requirements: 'other.Name == "a \\"b"',
      },
    ]);
  });

  test('nodes inherit what they lack', () => {
    const top = 'InputSandbox = {"a", "b"}; Rank = 1; DefaultNodeRetryCount = 4;';
    const nodes = [
      '[File = "date.jdl"; NodeName = "first"]',
      `[${RUN} InputSandbox = {}; Rank = 2; RetryCount = 0]`,
      '[Executable = "b"; InputSandbox = {root.InputSandbox[1], "c"}]',
    ];
    const { jobs } = campaignOf(collection(nodes.join(), top));
    expect(jobs.map((job) => [job.name, job.rank, job.retries, job.inputs.map(({ name }) => name).join()])).toEqual([
      ['first', '1', 4, 'a,b'],
      ['Node_1', '2', 0, ''],
      ['Node_2', '1', 4, 'b,c'],
    ]);
  });

  test("a DAG has a step for each node, and passes on an ancestor's outputs", () => {
    const inputs = '{root.nodes.A.description.OutputSandbox[0], root.nodes.d.description.OutputSandbox}';
    const more = `c = [description = [${RUN} InputSandbox = ${inputs}]]; d = [file = "date.jdl"]; dependencies = {{A, b}}`;
    expect(campaignOf(dag('max_running_nodes = 2; Dependencies = {{{b, d}, c}}', more))).toMatchObject({
      atOnce: 2,
      steps: {
        a: { after: [], mayFail: false },
        b: { after: ['a'] },
        c: {
          after: ['b', 'd'],
          jobs: [
            {
              inputs: [
                { from: 'job_output/+CAMPAIGNID+/a/out', name: 'out' },
                { from: 'job_output/+CAMPAIGNID+/d/a', name: 'a' },
                { from: 'job_output/+CAMPAIGNID+/d/*.txt', name: '.' },
              ],
            },
          ],
        },
      },
    });
  });

  test('a chain of 10,000 nodes is read', () => {
    const names = Array.from({ length: 10_000 }, (_, n) => `n${n}`);
    const nodes = names.map((name) => `${name} = [file = "date.jdl"]`).join(';');
    const pairs = names.slice(1).map((name, n) => `{n${n}, ${name}}`);
    const { campaign } = read(`Type = "dag"; Nodes = [${nodes}]; Dependencies = {${pairs}}`);
    expect(campaign?.steps.n9999?.after).toEqual(['n9998']);
  });
});

describe('in a shell', () => {
  function run(text: string, files: Record<string, string> = {}) {
    const cwd = mkdtempSync(join(tmpdir(), 'mig-jdl-'));
    onTestFinished(() => rmSync(cwd, { recursive: true }));
    for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content, { mode: 0o755 });
    const script = jobScript(read(text).job as JobSpec, '/dev/null', join(cwd, 'stop'));
    const { status, stdout } = spawnSync('bash', ['-c', script], { cwd, encoding: 'utf8' });
    const made = readdirSync(cwd).filter((name) => !(name in files));
    return {
      status,
      stdout,
      made: Object.fromEntries(made.map((name) => [name, readFileSync(join(cwd, name), 'utf8')])),
    };
  }

  test('file names stay text, and both streams may share a file', () => {
    const text = `Executable = "it's; a"; StdInput = "$(touch b)"; StdOutput = "o *"; StdError = "./o *";
      InputSandbox = {Executable, StdInput}`;
    const files = { "it's; a": '#!/bin/sh\ncat; echo err >&2', '$(touch b)': 'in\n' };
    expect(run(text, files)).toEqual({ status: 0, stdout: '', made: { 'o *': 'in\nerr\n' } });
  });

  test.each([
    [String.raw`\"a  b\" $A`, 'a  b c\n'],
    [String.raw`a\\\&b`, 'a&b\n'],
    ['a # b', 'a\n'],
    ['a | tr a b; echo c', 'b\nc\n'],
  ])('Arguments = "%s" is a command line', (words, output) => {
    const { made } = run(`Executable = "/bin/echo"; Arguments = "${words}"; StdOutput = "o"; Environment = "A=c"`);
    expect(made).toEqual({ o: output });
  });

  test.each([
    [0, 0, 0],
    [3, 0, 3],
    [0, 4, 4],
    [3, 4, 3],
  ])('a program with code %i and an epilogue with %i give %i', (program, epilogue, status) => {
    const text = `InputSandbox = "end"; Executable = "end"; Arguments = "${program}";
      Epilogue = "end"; EpilogueArguments = "${epilogue}"`;
    expect(run(text, { end: '#!/bin/sh\necho $1; exit $1' })).toMatchObject({
      status,
      stdout: `${program}\n${epilogue}\n`,
    });
  });
});

describe('any file', () => {
  function expectSound(text: string): void {
    const { job, campaign, findings } = read(text);
    if (job) expect(jobSpecSchema.parse(job)).toEqual(job);
    if (campaign) expect(campaignSchema.parse(campaign)).toEqual(campaign);
    expect((job ?? campaign) !== undefined).toBe(findings.every(({ level }) => level === 'warning'));
    expect(JSON.stringify({ job, campaign })).not.toMatch(/"commands":[^\]]*undefined/);
  }

  test('of junk gives findings', () => {
    fc.assert(fc.property(madeOf(RUN, 'Rank', 'root', '1', ...'[]{}=;,."\'\\/*#\n '), expectSound), RUNS);
  });

  test('of attributes with any values gives a valid job or says why not', () => {
    const names =
      `Arguments StdInput StdOutput Prologue InputSandbox InputSandboxBaseURI OutputSandbox OutputSandboxDestURI
      OutputSandboxBaseDestURI Environment Rank RetryCount CpuNumber ParameterStart NodeName File Dependencies X`.split(
        /\s+/,
      );
    const values =
      `"" "a" "/" "." "*" "a/" "_PARAM_" "A=b" "http://" "file:" "date.jdl" 0 -1 2 1.5 true undefined {} {"a",X}
      {{a,b}} [] X root X[0] root.X.X root.nodes.a.description.OutputSandbox[0]`.split(/\s+/);
    const attributes = fc.dictionary(fc.constantFrom(...names), fc.constantFrom(...values), { maxKeys: 3 }).map((all) =>
      Object.entries(all)
        .map(([name, value]) => `${name} = ${value};`)
        .join(''),
    );
    fc.assert(
      fc.property(attributes, (some) => {
        expectSound(RUN + some);
        expectSound(parametric(`Parameters = {"", ".."}; ${some}`));
        expectSound(collection(`[${RUN} ${some}]`));
        expectSound(dag(some));
        expectSound(dag('Dependencies = {{a, c}}', `c = [description = [${RUN} ${some}]]`));
      }),
      { ...RUNS, numRuns: 1500 },
    );
  });
});
