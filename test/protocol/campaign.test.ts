// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are lines of shell
import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Destinations } from '../../protocol/jobs/campaign/collisions.ts';
import { parseCampaign } from '../../protocol/jobs/campaign/parse.ts';
import { checkCampaign, inOrder, jobsOf } from '../../protocol/jobs/campaign/plan.ts';
import { PLACE, quotersFor } from '../../protocol/jobs/campaign/shell-places.ts';
import { nameMatcher } from '../../protocol/jobs/wildcard.ts';
import { jobScript } from '../../resource/job-script.ts';

const stepOf = (step: object) => parseCampaign({ steps: { s: { commands: ['true'], ...step } } }).steps.s;
function expand(step: object) {
  const jobs = jobsOf(stepOf(step));
  return Array.from({ length: jobs.size }, (_, index) => jobs.at(index));
}

function check(steps: Record<string, object>) {
  const filled = Object.entries(steps).map(([name, step]) => [name, { commands: ['true'], ...step }]);
  const campaign = parseCampaign({ steps: Object.fromEntries(filled) });
  checkCampaign(campaign);
  const destinations = new Destinations(campaign);
  for (const name of inOrder(campaign)) {
    const jobs = jobsOf(campaign.steps[name]);
    for (let index = 0; index < jobs.size; index++) destinations.add(name, index, jobs.at(index));
  }
  return inOrder(campaign);
}

const bash = (lines: string[]) => execFileSync('bash', { input: lines.join('\n'), encoding: 'utf8' });
const pieces = [
  "'",
  '"',
  '\\',
  '$',
  '`',
  '$(echo x)',
  ';',
  ' ',
  '\n',
  '*',
  '#',
  '(',
  ')',
  '{v}',
  '!',
  '~',
  '2',
  'a',
  'é',
  '&',
  '>',
];
const values = fc.sample(
  fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((parts) => parts.join('')),
  { seed: 7, numRuns: 60 },
);

describe('a value is text', () => {
  test.each([
    'printf %s {v}',
    "printf %s '{v}'",
    'printf %s "{v}"',
    'printf %s $nothing{v}',
    'printf %s "$nothing{v}"',
    'printf %s {v}>&1',
    "# it's {v}\nprintf %s {v}",
    ": $((1 + (2))) ${HOME} `true` $'\\'' <<< x; printf %s {v}",
    'x="$(printf %s "{v}"; echo .)"; printf %s "${x%.}"',
    "sh -c 'printf %s {v}'",
    "sh -c 2>&1 'printf %s {v}'",
    "perl -e 'print $ARGV[0]' -- {v}",
    'bash -o pipefail -ec "printf %s \'{v}\' | cat"',
    'env /bin/sh -c \'sh -c "printf %s {v}"\'',
    'sh -c \'printf %s "$1"\' sh {v}',
  ])('in %j', (line) => {
    const lines = expand({ commands: [line], each: { v: values } }).map(
      ({ commands }) => `${commands[0]}\nprintf '\\0'`,
    );
    expect(bash(lines).split('\0').slice(0, -1)).toEqual(values);
  });

  test.each([
    'echo $(( {v} ))',
    'echo `echo {v}`',
    'cat <<END\n{v}\nEND',
    'eval echo {v}',
    '"${SHELL:-sh}" -c "echo {v}"',
    '$S -c "echo {v}"',
    'echo "echo {v}" | sh',
    'bash <<< "echo {v}"',
    'python3 -c "print(\'{v}\')"',
    'echo ${x:-{v}}',
    '[[ a && {v} -eq 1 ]]',
    'echo \\{v}',
  ])('or is refused, in %j', (line) => {
    expect(expand({ commands: [line], each: { v: ['12'] } })[0].commands).toEqual([line.replace('{v}', '12')]);
    expect(() => expand({ commands: [line], each: { v: ['1', 'a[$(id)]'] } })).toThrow(
      /job 2 of 2: \{v\} is .* could be taken for code/,
    );
  });

  test('in a variable, beside others that are expanded', () => {
    const environment = [
      { name: 'A', value: '{v}' },
      { name: 'B', value: '$PWD{v}' },
    ];
    const commands = ['printf "%s\\0%s\\0" "$A" "${B#$PWD}"'];
    const scripts = expand({ commands, environment, each: { v: [...values, '$HOME'] } }).map((job) =>
      jobScript(job, '/dev/null', '/none'),
    );
    expect(bash(scripts).split('\0').slice(0, -1)).toEqual([...values, '$HOME'].flatMap((value) => [value, value]));
  });

  test("through the job's name", () => {
    const [job] = expand({ name: 'n {v}', commands: ['printf %s "+JOBNAME+"'], each: { v: ['$(id)'] } });
    expect(bash(job.commands)).toBe('n $(id)');
    expect(() => expand({ commands: ['echo {v}'], each: { v: ['+JOBNAME+'] } })).toThrow('cannot be');
  });

  test('in the name of a file, and is no wildcard', () => {
    const [{ inputs }] = expand({ inputs: [{ from: '{v}' }, { from: '{v}*' }], each: { v: ['a[1]*?\\'] } });
    expect(inputs[0]).toEqual({ from: 'a[1]*?\\', literal: true });
    expect(['a[1]*?\\x', 'a1zz\\x'].map(nameMatcher(inputs[1].from))).toEqual([true, false]);
    expect(() => expand({ outputs: [{ name: 'out/{v}' }], each: { v: [''] } })).toThrow('{v} is empty');
  });

  test('and every place in any line gets a way to write it', () => {
    const line = fc
      .array(fc.constantFrom(...pieces, PLACE, '$(', '${', '<<', '((', "$'", 'sh -c ', 'case '))
      .map((parts) => parts.join(''));
    fc.assert(
      fc.property(line, (text) => quotersFor(text).length === text.split(PLACE).length - 1),
      { seed: 7, numRuns: 5000 },
    );
  });
});

test('values combine, with the last changing fastest', () => {
  const jobs = expand({
    commands: ["echo {#} {Path:stem} {path:dir} {n} {{n}} ${n} '{print $1}' a{3}"],
    table: { columns: ['PATH'], rows: [['d/a.b.bam'], ['c']] },
    each: { n: { from: 8, to: 11, step: 2, width: 2 } },
  });
  const rest = " {n} ${n} '{print $1}' a{3}";
  expect(jobs.map(({ commands }) => commands[0])).toEqual(
    ['1 a.b d 08', '2 a.b d 10', '3 c . 08', '4 c . 10'].map((start) => `echo ${start}${rest}`),
  );
});

const out = (name: string, to?: string) => ({ outputs: [{ name, to }] });
const two = { each: { n: ['1', '2'] } };

test.each([
  [{}, 'from 1 to'],
  [{ a: { after: ['aa'] }, b: {} }, 'there is no step "aa". Did you mean a?'],
  [
    { a: { after: ['c'] }, b: { after: ['a'] }, c: { when: 'b.failed > 0' }, d: { after: ['c'] } },
    'a after c after b after a',
  ],
  [{ a: {}, b: { when: 'a.exit == 1' } }, 'ask for a.state'],
  [{ a: {}, b: { when: 'exitCode == 1' } }, 'STEP.exitCode'],
  [{ a: { repeat: { until: 'exitCode ==', atMost: 2 } } }, 'until: '],
  [{ a: { repeat: { until: 'true' } } }, 'repeat.atMost'],
  [{ a: { comands: [] } }, 'Did you mean commands?'],
  [{ a: { each: { name: ['x'] }, commands: ['echo {nmae}'] } }, '{nmae} has no value'],
  [{ a: { each: { n: { from: 2, to: 1 } } } }, 'is empty'],
  [{ a: { each: { n: { from: 1, to: 1e4 }, m: { from: 1, to: 1e4 } } } }, 'at most 1000000'],
  [{ a: { table: { columns: ['x', 'y'], rows: [['1']] } } }, 'row 1 has 1 values'],
  [{ a: { maxPrice: 'delay' } }, '"delay" is not known'],
  [{ a: { ...two, ...out('result') } }, 'job 1 and job 2 would both write "result"'],
  [{ a: { ...two, ...out('{n}/result', 'all/') } }, 'both write "all/result"'],
  [{ g: { when: 'true' }, a: { after: ['g'], ...out('x') }, b: { after: ['g'], ...out('x') } }, 'both write "x"'],
  [{ a: out('x'), b: { when: 'true', ...out('x') }, c: out('x') }, 'step a and job 1 of step c'],
  [{ a: { ...two, commands: ['echo {n:03d}'] } }, 'Did you mean {n}?'],
  [{ a: { repeat: { until: 'output < 0.5', atMost: 2 } } }, 'real(output)'],
  [{ a: out('x'), b: out('y', './x') }, 'job 1 of step a and job 1 of step b'],
])('%j is refused', (steps, message) => expect(() => check(steps)).toThrow(message));

test('an output may be written again by a later step, by an alternative, or under each id', () => {
  const steps = {
    c: { after: ['b'], ...out('x') },
    b: { after: ['a'] },
    a: out('x'),
    rescue: { after: [{ step: 'b', on: 'failure' }], ...out('x') },
    many: { ...two, ...out('x', '+JOBID+/') },
  };
  expect(check(steps)).toEqual(['a', 'many', 'b', 'c', 'rescue']);
});
