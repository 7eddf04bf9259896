import { stringify } from 'csv-stringify/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readList, readTable, type TableOptions } from '../../protocol/jobs/tables/read.ts';
import { readValues } from '../../protocol/jobs/tables/values.ts';

function read(content: string | Buffer, options: Partial<TableOptions> = {}) {
  const warnings: string[] = [];
  const warn = (line: number, message: string) => warnings.push(`${line}: ${message}`);
  const { table } = readTable(Buffer.from(content), { file: 'a.csv', wanted: ['sample_id', 'n'], warn, ...options });
  return { ...table, warnings };
}

const faultAt = (line: number, said: string) =>
  expect.objectContaining({ line, message: expect.stringContaining(said) });
const utf16 = Buffer.from('\ufeffsample_id\tn\r\né\t007\r\nb\t1.10\r\n', 'utf16le');

test.each<[string, string | Buffer]>([
  ['semicolons, CRLF and a BOM', '\ufeffSample ID;N\r\né;007\r\nb;1.10\r\n'],
  ['tabs and CR', 'SampleID\tn\ré\t007\rb\t1.10'],
  ['a sep= line', 'sep=|\nsample_id|n\né|007\nb|1.10\n'],
  ['UTF-16', utf16],
  ['UTF-16, big end first', Buffer.from(utf16).swap16()],
  ['titles, empty rows and columns', 'Study 7 "final",,,\n,,,\nn,,,\nsample_id,n,,\né,007,,\n,,,\n\nb,1.10,,a note\n'],
  ['quotes and padding', '"Sample\nID" , n\n "é" ,  007\nb,"1.10"\n'],
  ['comments', '# it\'s "made, by hand\nsample_id,n\né,007\n# and\nb,1.10\n'],
  ['a header led by #', '##version 2\n#sample_id\tn\né\t007\nb\t1.10\n'],
  ["R's row names, and other columns", '"","n","x","sample_id"\n"1",007,a;b;c;d,"é"\n"2",1.10,#c,"b"\n'],
])('a table with %s', (_, content) => {
  const rows = [
    ['é', '007'],
    ['b', '1.10'],
  ];
  expect(read(content)).toEqual({ columns: ['sample_id', 'n'], rows, warnings: [] });
});

test.each<[string | Buffer, number, string]>([
  ['sample_id,n\na,1\nb\n', 3, '1 cell for 2 columns'],
  ['sample_id,n\r\na,1,5\r\n', 2, 'write decimals with a point'],
  ['sample_id;n\na;1\nb;1,5\n', 3, 'decimal comma'],
  ['sample_id;n\na;"1,5"\nb;2,5\n', 3, 'decimal comma'],
  ['N;Sample ID;study 5\n;;\nsample_id;n;\na;1;\n', 1, 'could be the header'],
  ['a,1\nb,2\n', 1, '--columns'],
  ['Sample ID,n,sample_id\na,1,b\n', 1, 'columns 1 and 3'],
  ['sample_id,n\na,1\nsample_id,n\n', 3, 'repeats the header'],
  ['sample_id,n\na,1\n"b,2\nc,3\n', 3, 'quote'],
  ['#sample_id,n,x\nn,sample_id,y\na,b,c\n', 1, 'could be the header'],
  ['sample_id,n\n', 1, 'no row'],
  [Buffer.from('sample_id,n\né,1\n', 'latin1'), 2, 'UTF-8'],
])('%j is refused at line %i', (content, line, said) => {
  expect(() => read(content)).toThrow(faultAt(line, said));
});

test('rows that may be no jobs, or are left out, are pointed at', () => {
  expect(read('sample_id;n\n;ms\n#1;2\na;"1,5"\nTotal;3\n').warnings).toEqual([
    expect.stringMatching(/^3: .*starts with #/),
    expect.stringMatching(/^2: .*no value for \{sample_id\}/),
    expect.stringMatching(/^4: .*with its comma/),
    expect.stringMatching(/^5: .*total/),
  ]);
});

test('a value that passes for a header drops no rows in silence', () => {
  expect(read('a,1\nn,2\nb,3\n', { wanted: ['n'] }).warnings).toEqual([expect.stringMatching(/^1: .*left out/)]);
});

test('one column is read whole', () => {
  expect(read('n\na b\n"c,d"\n', { wanted: ['n'] }).rows).toEqual([['a b'], ['c,d']]);
  expect(() => read('n\n1,5\n2\n', { wanted: ['n'] })).toThrow(faultAt(2, '2 cells'));
});

test('columns can be named', () => {
  const columns = ['n', 'sample_id'];
  expect(read('1\ta,b\n', { columns }).rows).toEqual([['a,b', '1']]);
  expect(read('N;Sample ID\n1;a\n', { columns }).rows).toEqual([['a', '1']]);
  expect(() => read('1,5;a\n', { columns })).toThrow(faultAt(1, 'sep='));
  expect(() => read('1,a,b\n', { columns })).toThrow(faultAt(1, '3 cells'));
});

test('whatever a CSV writer writes comes back', () => {
  const cell = fc.string({ unit: fc.constantFrom(...'ab ,;\t\n"#é'), minLength: 1 });
  const tables = fc.array(fc.tuple(cell, cell), { minLength: 1 });
  fc.assert(
    fc.property(tables, fc.constantFrom(...',;\t'), (rows, delimiter) => {
      const content = stringify([['sample_id', 'n'], ...rows], { delimiter, quoted: true });
      expect(read(content).rows).toEqual(rows);
    }),
    { seed: 1, numRuns: 200 },
  );
});

const BED = { file: 'a.BED', wanted: ['region', 'start', 'name'] };

test.each<[string, Partial<TableOptions>?]>([
  ['browser position chr1:1-9\ntrack name="a b" useScore=1\n# c\nchr1\t0\t10\tx\n'],
  ['chr1  0 10 x\r\n', { file: 'standard input' }],
  ['Targets 2030;;;\nchrom;chromStart;chromEnd;name\nchr1;0;10;x\n'],
  ['#chr\tstart\tend\tgene\nchr1\t0\t10\tx\n', { wanted: ['region', 'start', 'gene'] }],
])('BED: %j', (content, options) => {
  expect(read(content, { ...BED, ...options }).rows).toEqual([['chr1:1-10', '0', 'x']]);
});

test.each<[string, number, string]>([
  ['chr1\t1,000\t2,000\tx\nchr1\t0\t10\tx\n', 1, 'plain digits'],
  ['chr1\t5\tNA\tx\nchr1\t0\t10\tx\n', 1, 'plain digits'],
  ['chr1\t7\t7\tx\n', 1, 'is empty'],
  ['chr1\t0\t10\tx\nchr1\t9\t3\tx\n', 2, 'before the start'],
  ['chr1\t0\t10\tx\nchr1\t0\t10\n', 2, '3 columns'],
])('BED: %j is refused', (content, line, said) => {
  expect(() => read(content, BED)).toThrow(faultAt(line, said));
});

test('a list has a value on each line', () => {
  expect(readList(Buffer.from('\ufeff# all\r\n a,b \r\n\r\n"#c ""d"""\r\n'))).toEqual(['a,b', '#c "d"']);
});

test.each<[string, object]>([
  ['-5..100..5', { from: -5, to: 100, step: 5 }],
  ['001..100', { from: 1, to: 100, step: 1, width: 3 }],
  ['a, 007,1-5', ['a', '007', '1-5']],
  ['1-5,', ['1-5']],
  ['../data', ['../data']],
  ['data/*.bam', { files: 'data/*.bam' }],
])('the values %s', (typed, values) => {
  expect(readValues(typed)).toEqual(values);
});

test.each(['1-100', '1...9', '0.5..2', '{1..9}', 'a..z', '1..5,9', '1..9..0', 'a,,b', ''])(
  '%j gives no values',
  (typed) => {
    expect(() => readValues(typed)).toThrow(/range|step|empty/);
  },
);
