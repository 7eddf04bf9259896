import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { adOf, evaluate, isError, isTrue, numberOf, describe as shown } from '../../protocol/jobs/classads/evaluate.ts';
import { FUNCTIONS } from '../../protocol/jobs/classads/functions.ts';
import { BINARY } from '../../protocol/jobs/classads/operators.ts';
import { clausesOf, parseExpression, referencesIn, sourceOf } from '../../protocol/jobs/classads/syntax.ts';
import { madeOf, RUNS, unlessRefused } from './fuzzing.ts';

const job = adOf({ Shared: 'mine', exec_delay: 90, 'pre-check': { exitCode: 3 }, unset: undefined });
const resource = adOf({
  Shared: 'theirs',
  Cpus: 8,
  Price: 0.5,
  Software: ['R', 'MPICH'],
  Disks: [{ GB: 5 }, { GB: 50 }],
});
const run = (text: string) => evaluate(parseExpression(text), job, resource);
const result = (text: string) => shown(run(text));
const shapeOf = (text: string) => JSON.stringify(parseExpression(text), (key, value) => (key === 'at' ? 0 : value));

const MEANINGS = String.raw`
1 + 2 * 3 → 7
10 - 3 - 2 → 5
-7 / 2 → -3
7 / 2.0 → 3.5
-7 % 3 → -1
2 * 1.0 → 2.0
0x10 + 1e1 + .5 → 26.5
true + 1 → 2
1 / 0 → error
1.0 % 0 → error
9007199254740991 + 1 → error
1 << 2 + 1 → 8
-8 >> 1 → -4
-1 >>> 60 → 15
1 | 6 & 3 ^ 1 → 3
~5 → -6
1.0 & 1 → error
1 + "1" → error
1 == "1" → error
nothing + 1 → undefined
nothing + error → error
1 < 2 == true → true
"abc" == "ABC" → true
"a" < "B" → true
"abc" is "ABC" → false
1 == 1.0 → true
1 =?= 1.0 → false
0.5 is other.Price → true
nothing IS UNDEFINED → true
error =!= error → false
true || false && false → true
2 && 0.5 → true
"a" && true → error
false ? 1 : true ? 2 : 3 → 2
nothing ? 1 : 2 → undefined
ifThenElse(1, "a", 1/0) → "a"
shared → "mine"
OTHER.shared → "theirs"
target.cpus + cpus → 16
my.cpus → undefined
other["Cpus"] → 8
'pre-check'.exitcode → 3
nothing.at.all → undefined
cpus.x → error
software[1] → "MPICH"
software[2] → error
software[-1] → error
[a = b + 1; b = cpus].a → 9
[a = b; b = a].a → error
[a = [b = c]; c = 1].a.b → 1
constructor → undefined
"a\"b\\c\.d" → "a\"b\\c\\.d"
"a // b # c" /* d */ // e → "a // b # c"
Member("mpich", other.Software) → true
member(1, {"a", 2}) → false
member("a", "A") → true
member("a", nothing) → undefined
stringListMember("b", "a, b") → true
stringListMember("B", "a, b") → false
stringListMember("a b", "a b:c", ":") → true
regexp("ei", other.Shared) → true
regexp("^EI", "ein") → false
regexp("^EI", "ein", "i") → true
regexp(strcat("(", ""), "a") → error
anyMatch(disks, target.GB > 10) → true
allMatch(disks, target.GB > 10) → false
whichMatch({1, 2, 3}, target > 1) → {2, 3}
strcat("a", 1, true, 2.5) → "a1true2.5"
strcat("a", nothing) → undefined
string({1}) → error
substr("abcdef", 1, -2) → "bcd"
substr("abcdef", -2) → "ef"
{size("abc"), size(software), size([a = 1])} → {3, 2, 1}
{toUpper("a"), toLower("B")} → {"A", "b"}
{int("12"), int(-2.7), int(""), real("1.5"), real(2)} → {12, -2, error, 1.5, 2.0}
{floor(-1.5), ceiling(1.2), ceil(1), round(2.5), round(3.5)} → {-2, 2, 1, 2, 4}
{pow(2, 10), pow(2, -1), pow("a", 0)} → {1024, 0.5, error}
{min({3, 1}), max(1, 2.0), sum({1, 2}), sum({}), min({}), max({"a"})} → {1, 2.0, 3, 0, undefined, error}
{isUndefined(unset), isError(1/0), isString(1), isInteger(1), isReal(1)} → {true, true, false, true, false}
{isBoolean(true), isList({}), isClassAd(other)} → {true, true, true}
{random(1), random() < 1, random(0)} → {0, true, error}
{sqrt(exec_delay + 10), log(e), log10(100), exp(0), cos(pi), sin(0)} → {10.0, 1.0, 2.0, 1.0, -1.0, 0.0}
{fabs(-2), fmod(7, 4), log(0), sqrt(-1)} → {2.0, 3.0, error, error}`;

describe('evaluation', () => {
  test.each(
    MEANINGS.trim()
      .split('\n')
      .map((line) => line.split(' → ') as [string, string]),
  )('%s is %s', (text, expected) => expect(result(text)).toBe(expected));

  test.each([
    ['true', 'tfue', 'tttt', 'f'],
    ['false', 'ffff', 'tfue', 't'],
    ['undefined', 'ufue', 'tuue', 'u'],
    ['error', 'eeee', 'eeee', 'e'],
  ])('logic with %s on the left', (left, and, or, not) => {
    const row = (operator: string) =>
      ['true', 'false', 'undefined', 'error'].map((right) => result(`${left} ${operator} ${right}`)[0]).join('');
    expect([row('&&'), row('||'), result(`!${left}`)[0]]).toEqual([and, or, not]);
  });

  test('an attribute wins over a constant, and any name is safe', () => {
    const ad = adOf(JSON.parse('{"E": 1, "__proto__": {"x": 2}}'));
    expect(evaluate(parseExpression('e + __proto__.x'), ad)).toBe(3);
  });

  test('values are read as truth and as numbers', () => {
    const values = ['true', '0', '1.5', '"1"', 'undefined', 'error'].map(run);
    expect(values.map(isTrue)).toEqual([true, false, true, false, false, false]);
    expect(values.map(numberOf)).toEqual([1, 0, 1.5, undefined, undefined, undefined]);
  });

  const doubling = (twice: (name: string) => string, first: string) =>
    `[a0 = ${first}; ${Array.from({ length: 60 }, (_, n) => `a${n + 1} = ${twice(`a${n}`)}`).join(';')}].a60`;

  test.each([
    ['a doubling string', doubling((name) => `strcat(${name}, ${name})`, '"x"')],
    ['nested searches', `[l = {${'1,'.repeat(99)}1}; r = ${'anyMatch(l, '.repeat(9)}false${')'.repeat(9)}].r`],
    ['a long chain of names', `[${Array.from({ length: 700 }, (_, n) => `a${n}=a${n + 1}`).join(';')}].a0`],
  ])('%s is an error, which isError cannot hide', (_, text) => {
    expect(isError(run(`isError(${text})`))).toBe(true);
  });

  test('a doubling list is shown briefly', () => {
    expect(result(doubling((name) => `{${name}, ${name}}`, '1'))).toBe('{{…}, {…}}');
  });

  test('a pattern does not backtrack', () => {
    expect(run(`regexp("^(a+)+$", "${'a'.repeat(5000)}b")`)).toBe(false);
  });

  test('the longest expression works, and prints as one that parses', () => {
    const text = `1${'+1'.repeat(4095)}`;
    expect(run(sourceOf(parseExpression(text)))).toBe(4096);
  });
});

describe('syntax', () => {
  test.each([
    ['', 'expected a value'],
    ['1 +', 'at character 4: expected a value'],
    ['(1', 'expected )'],
    ['a = 1', 'Write =='],
    ['a AND b', 'Write &&'],
    ['2 ** 3', 'pow(a, b)'],
    ['Memory > 4GB', 'Leave out units'],
    ['a == “b”', 'typographic quote'],
    ['a == "b', 'not closed'],
    ['1 /* a', 'End it with */'],
    ['memebr(1, a)', 'Did you mean member?'],
    ['constructor(1)', 'no function'],
    ['size(1, 2)', 'size takes 1 argument, not 2'],
    ['regexp("*.org", a)', 'regexp cannot use "*.org"'],
    ['regexp("a{1000}b{1000}c{1000}", a)', 'repeats too much'],
    [`regexp("${'[a-\uFFEE]'.repeat(3)}", a, "i")`, 'repeats too much'],
    ['99999999999999999999', 'too large'],
    ['('.repeat(100), 'more than 64 deep'],
    ['-'.repeat(8000), 'more than 64 deep'],
    [`a${'.a'.repeat(17)}`, 'at most 16 parts'],
    ['1'.padEnd(8193), 'at most 8192'],
  ])('mistake %# is explained', (text, said) => {
    expect(() => parseExpression(text)).toThrow(
      expect.objectContaining({ code: 'bad-expression', message: expect.stringContaining(said) }),
    );
  });

  test('clauses are found through parentheses', () => {
    const clauses = clausesOf(parseExpression('((a>1) && (b||c&&d)) && !(f && g)'));
    expect(clauses.map(sourceOf)).toEqual(['a > 1', 'b || c && d', '!(f && g)']);
  });

  test('references leave out constants and local names', () => {
    const text = `other.A + OTHER.a + pi + e.state + 'a-b'["c"] + l[i].x + anyMatch(m, target.y > n) + [k = 1; j = k + z].j`;
    expect(referencesIn(parseExpression(text)).map((path) => path.join('.'))).toEqual(
      'other.A e.state a-b.c l i m n z'.split(' '),
    );
  });
});

describe('any expression', () => {
  const leaves = String.raw`1 0 2.5 1. "a" "\n\\" true undefined error cpus software other 'a-b' 'is' '\'' e`.split(
    ' ',
  );
  const { source } = fc.letrec<{ source: string }>((tie) => {
    const part = tie('source');
    const call = fc
      .constantFrom(...FUNCTIONS.values())
      .chain(({ name, least, most }) =>
        fc.array(part, { minLength: least, maxLength: Math.min(most, 3) }).map((items) => `${name}(${items})`),
      );
    const shapes = ['(A)', '-A', '!A', 'A ? B : A', '{A, B}', '[x = A; y = B] .x', '(A)[B]', 'A .y'].concat(
      [...Object.keys(BINARY), '&&', '||'].map((operator) => `A ${operator} B`),
    );
    const shaped = fc
      .tuple(fc.constantFrom(...shapes), part, part)
      .map(([shape, a, b]) => shape.replace(/[AB]/g, (letter) => (letter === 'A' ? a : b)));
    return { source: fc.oneof({ maxDepth: 3 }, fc.constantFrom(...leaves), shaped, call) };
  });

  test('prints as text that parses to the same, and evaluates', () => {
    fc.assert(
      fc.property(source, (text) => {
        const expression = unlessRefused(() => parseExpression(text));
        fc.pre(expression !== undefined || !text.includes('regexp'));
        expect(shapeOf(sourceOf(parseExpression(text)))).toBe(shapeOf(text));
        result(text);
      }),
      RUNS,
    );
  });

  test('that is junk is refused with an error of ours', () => {
    fc.assert(
      fc.property(madeOf(...leaves, ...'()[]{}.,;=?:"\'\\/*-<& \n#', 'size('), (text) => {
        const expression = unlessRefused(() => parseExpression(text));
        if (expression) expect(shapeOf(sourceOf(expression))).toBe(shapeOf(text));
      }),
      RUNS,
    );
  });
});
