import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import * as layout from '../../preload/layout.ts';
import { inProject } from '../jobs.ts';
import { scratchFolder } from '../server/harness.ts';

const output = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' });
const SHIM = inProject('dist/native/mig-shim.so');
const LIBC = output('cc', '-print-file-name=libc.so.6').trim();
const exportsOf = (path) => new Set(output('nm', '-D', '--defined-only', path).match(/(?<= [TWi] )\w+/g));

test.each(['mig-shim.so', 'mig-audit.so', 'mig-exec', 'mig-job'])(
  '%s needs only glibc, of release 2.28 at most',
  (name) => {
    const description = output('readelf', '-dV', inProject(`dist/native/${name}`));
    expect(description.match(/(?<=Shared library: \[).*(?=\])/g)).toEqual(
      name.endsWith('.so') ? ['libc.so.6'] : ['libpthread.so.0', 'libc.so.6'],
    );
    expect(
      description.match(/GLIBC_\S+?(?=[\s)])/g)?.filter((version) => !(Number(version.split('.')[1]) <= 28)),
    ).toEqual([]);
  },
);

test('the shim exports only names that libc has, or will have', () => {
  const libc = exportsOf(LIBC);
  const newerThanTheFloor = /^(f|l)?stat(at)?(64)?$|^(getdents64|execveat|aio_.*|lio_.*)$/;
  expect([...exportsOf(SHIM)].filter((name) => !libc.has(name) && !newerThanTheFloor.test(name))).toEqual([]);
});

test("the shim wraps every one of libc's other names for a call that it wraps", () => {
  const shim = exportsOf(SHIM);
  const plain = (name) => name.replace(/^__|64|_chk$|_2$/g, '');
  const wrapped = new Set([...shim].map(plain));
  const internal = /^__(mmap|munmap|mprotect|fstat64|madvise|sendto|sendmsg|recv|recv_chk|recvfrom_chk)$/;
  expect(
    [...exportsOf(LIBC)].filter((name) => wrapped.has(plain(name)) && !shim.has(name) && !internal.test(name)),
  ).toEqual([]);
});

test('C and TypeScript agree on the shared layout', () => {
  const { STRUCTS, OP, USE, INPUT, BYPASS, hashPair, STATE_FOLDER_PREFIX, MAX_FILE_BYTES: _, ...constants } = layout;
  const expected = {
    ...constants,
    'hash_pair(4000000000u, 77)': hashPair(4e9, 77),
    [`!strcmp(STATE_FOLDER_PREFIX, "${STATE_FOLDER_PREFIX}")`]: 1,
  };
  for (const [prefix, group] of Object.entries({ OP, USE, INPUT, BYPASS })) {
    for (const [name, value] of Object.entries(group)) expected[`${prefix}_${name}`] = value;
  }
  for (const [struct, fields] of Object.entries(STRUCTS)) {
    for (const [field, value] of Object.entries(fields)) {
      expected[field === 'bytes' ? `sizeof(struct ${struct})` : `offsetof(struct ${struct}, ${field})`] = value;
    }
  }
  const checks = Object.entries(expected).map(
    ([expression, value]) => `if (${expression} != ${value}) puts(${JSON.stringify(expression)});`,
  );
  const program = join(scratchFolder(), 'layout');
  const includes = ['stddef.h', 'stdio.h', 'string.h', inProject('native/layout.h')].flatMap((header) => [
    '-include',
    header,
  ]);
  execFileSync('cc', [...includes, '-x', 'c', '-', '-o', program], {
    input: `int main(void) { ${checks.join('\n')} }`,
  });
  expect(output(program)).toBe('');
});
