import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { KEYWORDS } from '../../protocol/jobs/mrsl/keywords.ts';
import { emptyJob, MAX_MRSL_BYTES, readMrsl } from '../../protocol/jobs/mrsl/read.ts';
import { type JobSpec, jobSpecSchema } from '../../protocol/jobs/spec.ts';

const SEED = 20_040_601;
const [MiB, GiB] = [2 ** 20, 2 ** 30];

const read = (text: string) => readMrsl(Buffer.from(text));
/** The value is on line 4. */
const readBlock = (keyword: string, value: string) => read(`::EXECUTE::\ntrue\n::${keyword}::\n${value}\n`);
const plainJob = { ...emptyJob(), commands: ['true'] };

const HONOURED: [keyword: string, value: string, effect: Partial<JobSpec>][] = [
  ['EXECUTE', 'echo $# "a # b" \\# # said', { commands: ['true', 'echo $# "a # b" \\# # said'] }],
  ['INPUTFILES', '/data//a/../b.txt', { inputs: [{ from: 'data/b.txt' }] }],
  ['INPUTFILES', 'a \t b # why', { inputs: [{ from: 'a', name: 'b' }] }],
  ['INPUTFILES', 'data/a in/', { inputs: [{ from: 'data/a', name: 'in/a' }] }],
  ['INPUTFILES', 'data/ in/', { inputs: [{ from: 'data', name: 'in' }] }],
  ['INPUTFILES', 'data/*.csv in/', { inputs: [{ from: 'data/*.csv', name: 'in' }] }],
  ['INPUTFILES', `"run #1.txt" 'my name'`, { inputs: [{ from: 'run #1.txt', name: 'my name' }] }],
  ['INPUTFILES', "bob's\\#1 it's", { inputs: [{ from: "bob's#1", name: "it's" }] }],
  ['INPUTFILES', '"a[1]"', { inputs: [{ from: 'a[1]', literal: true }] }],
  ['INPUTFILES', '"my data"/*.csv', { inputs: [{ from: 'my data/*.csv' }] }],
  ['INPUTFILES', 'https://example.org/a?b=c* x', { inputs: [{ from: 'https://example.org/a?b=c*', name: 'x' }] }],
  ['INPUTFILES', 'https://example.org/a/b?c in/', { inputs: [{ from: 'https://example.org/a/b?c', name: 'in/b' }] }],
  ['EXECUTABLES', 'run.sh\n::INPUTFILES::\n./run.sh', { inputs: [{ from: 'run.sh', executable: true }] }],
  [
    'OUTPUTFILES',
    'a +JOBID+/a\nb c/\n*.png',
    { outputs: [{ name: 'a', to: '+JOBID+/a' }, { name: 'b', to: 'c/b' }, { name: '*.png' }] },
  ],
  ['VERIFYFILES', 'a.status\nb/a.stdout', { verify: ['a.status', 'b/a.stdout'] }],
  ['MOUNT', '', {}],
  ['CPUTIME', '90', { needs: { cpus: 1, seconds: 90 } }],
  ['CPUTIME', '1.5 h', { needs: { cpus: 1, seconds: 5400 } }],
  ['CPUTIME', '36:00:01', { needs: { cpus: 1, seconds: 129_601 } }],
  ['MEMORY', '64#MB', { needs: { cpus: 1, memoryBytes: 64 * MiB } }],
  ['MEMORY', '1.5 gb', { needs: { cpus: 1, memoryBytes: 1.5 * GiB } }],
  ['DISK', '2', { needs: { cpus: 1, diskBytes: 2 * GiB } }],
  ['DISK', '0', {}],
  ['CPUCOUNT', '08', { needs: { cpus: 8 } }],
  ['NODECOUNT', '1', {}],
  ['MAXFILL', 'cpucount\nMEMORY\nNODECOUNT', { fill: ['cpus', 'memoryBytes'] }],
  ['MAXFILL', 'ALL', { fill: ['cpus', 'memoryBytes', 'diskBytes', 'seconds'] }],
  ['RETRIES', '0', { retries: 0 }],
  ['ARCHITECTURE', 'i386', { architecture: 'x86_64' }],
  ['ARCHITECTURE', 'sun4u', { architecture: 'sparc64' }],
  ['PLATFORM', 'One-Click', { platform: 'ONE-CLICK' }],
  ['RUNTIMEENVIRONMENT', 'apps/Blast-2.1', { runtimeEnvironments: ['APPS/BLAST-2.1'] }],
  [
    'ENVIRONMENT',
    'A=b=c<d\nB =',
    {
      environment: [
        { name: 'A', value: 'b=c<d' },
        { name: 'B', value: '' },
      ],
    },
  ],
  ['ENVIRONMENT', 'A="b # $C" # why', { environment: [{ name: 'A', value: 'b # $C' }] }],
  ['ENVIRONMENT', 'A="$B"c', { environment: [{ name: 'A', value: `\${B}c` }] }],
  ['ENVIRONMENT', 'export A=~/b', { environment: [{ name: 'A', value: '$HOME/b' }] }],
  ['RESOURCE', 'cluster_*', { resources: ['cluster_*'] }],
  ['VGRID', 'physics/lhc\nany', { groups: ['physics/lhc', 'ANY'] }],
  ['VGRID', 'Generic', {}],
  ['JOBTYPE', 'Bulk', {}],
  ['SANDBOX', 'On', { sandbox: true }],
  ['SANDBOX', '', {}],
  ['JOBNAME', 'Ærø 1', { name: 'Ærø 1' }],
  ['PROJECT', '"Big one"', { project: 'Big one' }],
  ['MAXPRICE', '0', {}],
  ['MAXPRICE', '0.0', {}],
  ['MAXPRICE', '1.5', { maxPrice: '1.5' }],
  ['MAXPRICE', '3 + sqrt(exec_delay) * pi', { maxPrice: '3 + sqrt(exec_delay) * pi' }],
  [
    'NOTIFY',
    'a@example.org\nEmail: b@example.org\nhttps://example.org/c',
    { notify: [{ mail: 'a@example.org' }, { mail: 'b@example.org' }, { webhook: 'https://example.org/c' }] },
  ],
];

const FINDINGS: [keyword: string, value: string, level: string, said: string][] = [
  ['MOUNT', 'data', 'refusal', 'INPUTFILES'],
  ['NODECOUNT', '2', 'refusal', 'one node'],
  ['JOBTYPE', 'interactive', 'refusal', 'interactive'],
  ['JOBTYPE', 'ARC', 'refusal', 'arc'],
  ['INPUTFILES', 'gsiftp://example.org/a b', 'refusal', 'gsiftp://'],
  ['OUTPUTFILES', 'a https://example.org/a', 'refusal', 'not to a URL'],
  ['ENVIRONMENT', 'A=$(date)', 'refusal', 'export A='],
  ['ENVIRONMENT', "A='$B'", 'refusal', 'export A='],
  ['NOTIFY', 'jabber: a@example.org', 'warning', 'jabber messages are not sent'],
  ['NOTIFY', 'email: SETTINGS', 'warning', 'not sent'],
  ['MAXPRICE', '3 + hour', 'error', 'only on exec_delay'],
  ['MAXPRICE', '3 +', 'error', 'expected a value'],
  ['MAXPRICE', '1,5', 'error', 'decimal point'],
  ['INPUTFILES', 'https://example.org/a/b?c', 'warning', 'at example.org/a/b.'],
  ['ENVIRONMENT', 'COLOUR=#fff', 'warning', 'Write \\#'],
  ['INPUTFILES', 'my holiday photo.jpg', 'error', 'quotes'],
  ['INPUTFILES', 'a, b', 'error', 'without commas'],
  ['INPUTFILES', '"a b', 'error', 'not closed'],
  ['INPUTFILES', '../a', 'error', 'leads out of your home'],
  ['OUTPUTFILES', '../a a', 'error', "leads out of the job's folder"],
  ['VERIFYFILES', 'a.txt', 'error', '.status'],
  ['MEMORY', '1,024', 'error', '512M'],
  ['MEMORY', '1.024', 'error', 'without separators'],
  ['CPUTIME', '10:30', 'error', '1:30:00'],
  ['CPUCOUNT', '-1', 'error', 'whole number'],
  ['RETRIES', '101', 'error', '100'],
  ['ARCHITECTURE', 'amd46', 'error', 'AMD64'],
  ['SANDBOX', 'perhaps', 'error', 'TRUE'],
  ['JOBNAME', 'a/b', 'error', 'no /'],
  ['NOTIFY', 'bob', 'error', 'not a mail address'],
  ['ENVIRONMENT', '1A=b', 'error', 'NAME=value'],
];

describe('keywords', () => {
  test('are the 25 of the original, and each is tested', () => {
    expect(KEYWORDS).toHaveLength(25);
    expect(new Set(HONOURED.map(([keyword]) => keyword))).toEqual(new Set(KEYWORDS));
  });

  test("that are left out have the model's defaults", () => {
    expect(read('::EXECUTE::\ntrue').job).toEqual(jobSpecSchema.parse({ commands: ['true'] }));
  });

  test.each(HONOURED)('%s takes %j', (keyword, value, effect) => {
    expect(readBlock(keyword, value)).toEqual({ job: { ...plainJob, ...effect }, findings: [] });
  });

  test.each(FINDINGS)('%s meets %j with a %s', (keyword, value, level, said) => {
    const { job, findings } = readBlock(keyword, value);
    expect(findings).toEqual([{ level, line: 4, message: expect.stringContaining(said) }]);
    expect(findings[0]?.message).toMatch(new RegExp(`^${keyword}: `));
    expect(job !== undefined).toBe(level === 'warning');
  });

  test('with one value keep the last, and say so', () => {
    const { job, findings } = readBlock('MEMORY', '1\n::MEMORY::\n2');
    expect(job?.needs.memoryBytes).toBe(2 * MiB);
    expect(findings).toEqual([{ level: 'warning', line: 6, message: 'MEMORY: this replaces the value on line 4' }]);
  });
});

describe('a file', () => {
  const clean = '::EXECUTE::\necho Blå\nls \\\n-l\n\n::INPUTFILES::\na b\nc\n\n::CPUTIME::\n5\n';

  test.each<[string, string | Buffer]>([
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['CR', clean.replaceAll('\n', '\r')],
    ['a byte-order mark', `\uFEFF${clean}`],
    ['UTF-16', Buffer.from(`\uFEFF${clean}`, 'utf16le')],
    ['big-endian UTF-16', Buffer.from(`\uFEFF${clean}`, 'utf16le').swap16()],
    ['no blank lines', clean.replaceAll('\n\n', '\n').trimEnd()],
    ['more blank lines', clean.replace(/(?<!\\)\n/g, '\n \n')],
    ['spaces at the ends', clean.replaceAll('\n', ' \t\n').replace(/^(?!-)/gm, '\u00a0 ')],
    ['comments', clean.replaceAll('::\n', ':: # a\n# b\n').replace(/^/, '# c\n')],
    ['lower case', clean.replace(/::\w+::/g, (header) => header.toLowerCase())],
    ['spaced headers', clean.replace(/::(\w+)::/g, ':: $1 ::')],
    ['no colons', clean.replaceAll('::', '')],
    ['one colon on each side', clean.replaceAll('::', ':')],
    ['values beside their headers', clean.replaceAll('::\n', ':: ')],
    ['a Latin-1 comment', Buffer.concat([Buffer.from('# æ\n', 'latin1'), Buffer.from(clean)])],
  ])('with %s means the same as a clean one', (_, text) => {
    expect(read(clean).job?.commands).toEqual(['echo Blå', 'ls \\\n-l']);
    expect(readMrsl(Buffer.from(text))).toEqual(read(clean));
  });

  test.each<[string | Buffer, number, string]>([
    ['', 1, 'nothing to run'],
    ['\n::EXECUTE::\n# later', 2, 'nothing to run'],
    ['::EXECUTE::\nls\n::INPUTFILS::\na', 3, 'Did you mean ::INPUTFILES::?'],
    ['::EXECUTE::\nls\n::INPUT::\na', 3, 'Did you mean ::INPUTFILES::?'],
    ['::EXECUTE::\nls\n\nMEMROY\n1', 4, 'Did you mean ::MEMORY::?'],
    ['::EXECUTE::\nls\n::COLOUR::\nred', 3, 'They are EXECUTE, '],
    ['ls\nls\n::EXECUTE::\nls', 1, 'before any header'],
    ['::EXECUTE::\nls\n::DISK::\n', 3, 'number is missing'],
    ['::EXECUTE::\nls\n::DISK::\n1\n2', 5, 'one line'],
    [Buffer.from('::EXECUTE::\nls\necho æ', 'latin1'), 3, 'UTF-8'],
    [Buffer.alloc(MAX_MRSL_BYTES + 1), 1, '1 MB'],
  ])('with mistake %# gets its line and the fix', (text, line, said) => {
    expect(readMrsl(Buffer.from(text))).toEqual({
      findings: [{ level: 'error', line, message: expect.stringContaining(said) }],
    });
  });

  test('has all of its mistakes reported at once, in order', () => {
    const { findings } = read('::MEMORY::\nx\n::EXECUTE::\nif a; then\n::DISC::\n::CPUTIME::\ny');
    expect(findings.map(({ line }) => line)).toEqual([2, 4, 5, 7]);
  });

  test.each([':', ' ', 'a', '"', '\\', '$(', '<<', 'cat <<a\n a\n', '\r'])(
    'of the largest size, full of %j, is read',
    (unit) => {
      const filling = unit.repeat((MAX_MRSL_BYTES - 100) / unit.length);
      for (const header of ['::EXECUTE::', '::INPUTFILES::'])
        expect(read(`${header}\n${filling}x`).findings).toBeDefined();
    },
  );
});

describe('fuzzing', () => {
  function expectSound(bytes: Uint8Array): void {
    const { job, findings } = readMrsl(bytes);
    expect(job === undefined).toBe(findings.some(({ level }) => level !== 'warning'));
    if (job) expect(jobSpecSchema.parse(job)).toEqual(job);
  }

  test('any bytes give a finding or a job', () => {
    fc.assert(fc.property(fc.uint8Array({ size: 'medium' }), expectSound), { seed: SEED, numRuns: 500 });
  });

  test('damaged blocks give a finding, or a job that the model takes', () => {
    const damage = fc.string({
      unit: fc.oneof(fc.constantFrom(...'"\'\\#$:/.*[= \t\n\0@0'), fc.string({ unit: 'binary', maxLength: 1 })),
      maxLength: 3,
    });
    const block = fc
      .tuple(fc.constantFrom(...HONOURED, ...FINDINGS), fc.nat(30), fc.nat(30), damage)
      .map(
        ([[keyword, value], at, cut, text]) => `::${keyword}::\n${value.slice(0, at)}${text}${value.slice(at + cut)}\n`,
      );
    const file = fc.array(block, { maxLength: 2 }).map((blocks) => Buffer.from(`::EXECUTE::\nls\n${blocks.join('')}`));
    fc.assert(fc.property(file, expectSound), { seed: SEED, numRuns: 5000 });
  });
});
