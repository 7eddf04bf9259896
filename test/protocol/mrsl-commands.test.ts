import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { shellQuote } from '../../protocol/jobs/bootstrap.ts';
import { readMrsl } from '../../protocol/jobs/mrsl/read.ts';

const read = (script: string) => readMrsl(Buffer.from(`::EXECUTE::\n${script}\n`));

/** Each is one whole command, in any POSIX shell. */
const POSIX = [
  'echo if then do { done',
  "echo a#b $# \\# \\' # it's",
  `echo "it's" 'a"b' \`echo ")"\` "$(echo ')')" \${x:-"}"} $((1 << 2))`,
  'echo a \\\n  b',
  'echo a\\\n#b',
  "echo 'a  \n\n# b\n c\\\n'",
  'echo "a\n$(echo "b\nc")"',
  'echo a |\ncat',
  'false ||\ntrue &&\necho b',
  'x=$(\necho a # )\n); echo $x 2>&1',
  'f()\n{\necho }\n}',
  "cat <<EOF\n  it's\n\n# fi\n EOF\nEOF",
  "cat <<-'A B' | cat - /dev/null; cat <<\\C\n$(\nA B\n\"\nC",
  'x=$(cat <<EOF\nb\nEOF\n)',
  'for done in if; do echo $done; done',
  'case if in\n(fi) ;;\nif|for) echo esac\nesac',
  'x=$(case a in a) echo b;; esac)',
  'if (true) then { echo a; } fi',
];

const BASH = [
  "echo $'it\\'s'",
  'cat <<< EOF',
  'a=(if\n# )\nb)',
  '[[ a =~ (if|b) &&\nc < d ]]',
  '(( 1 << 2 ))',
  'for ((i = 0; i << 1; i++))\ndo :\ndone',
  'function f {\n:\n}',
  'while read x\ndo :\ndone < <(\necho a\n)',
  'case a in\n@(a|b)) : ;&\nc) : ;;&\nesac',
  'time -p {\n:\n}',
];

test.each([...POSIX, ...BASH])('%j is one command', (command) => {
  expect(read(`a\n${command}\nb`).job?.commands).toEqual(['a', command, 'b']);
});

test('a here-document ends at a padded line if at no other', () => {
  expect(read('  cat <<EOF\n  a\n  EOF \n  cat <<EOF\nb\nEOF').job?.commands).toEqual([
    'cat <<EOF\n  a\nEOF',
    'cat <<EOF\nb\nEOF',
  ]);
});

test.each([
  ['a\nif b; then\nc', 3, 'no fi'],
  ["echo it's\nb", 2, "no '"],
  ['a\ncat <<END\nb', 3, 'Add a line "END"'],
  ['a |', 2, 'the |'],
  ['a \\', 2, 'the \\'],
  ['a \\\n\nb', 2, 'blank line'],
  ['a\ndone', 3, 'closes nothing'],
  ['while a; do\nif b; then c\ndone', 4, '`if` on line 3 needs its `fi`'],
])('%j is an error on line %i', (script, line, said) => {
  expect(read(script).findings).toEqual([{ level: 'error', line, message: expect.stringContaining(said) }]);
});

test('nested commands, run one at a time, print what the whole script prints', () => {
  const { command } = fc.letrec<{ command: string }>((tie) => ({
    command: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(...POSIX),
      fc
        .tuple(
          fc.constantFrom(
            'if true\nthen\n@\nfi',
            'for i in 1 2\ndo\n@\ndone',
            '{\n@\n}',
            '(\n@\n)',
            'case a in\na)\n@\n;;\nesac',
            'true &&\n@',
            'echo "$(\n@\n)"',
          ),
          tie('command'),
        )
        .map(([frame, inner]) => frame.replace('@', () => inner)),
    ),
  }));
  const commands = fc.sample(command, { seed: 20_040_601, numRuns: 150 });
  expect(read(commands.join('\n')).job?.commands).toEqual(commands);
  const run = (input: string) => {
    const { stdout, stderr } = spawnSync('sh', { input, encoding: 'utf8' });
    return { stdout, stderr };
  };
  const whole = run(commands.join('\n'));
  expect(whole.stderr).toBe('');
  expect(run(commands.map((text) => `eval ${shellQuote(text)}`).join('\n'))).toEqual(whole);
});
