/** Translates between what a job declares and the files in its folder. */
import { fstatSync, readdirSync, readSync } from 'node:fs';
import { join, relative } from 'node:path';
import { pathOf } from '../preload/libc.ts';
import { withFile } from '../preload/pager/disk.ts';
import { withinFolder } from '../preload/workspace/inside.ts';
import type { OutputSpec } from '../preload/workspace/output-files.ts';
import type { InputSpec } from '../preload/workspace/sources.ts';
import { attempt } from '../preload/workspace/state-folder.ts';
import { MigError } from '../protocol/errors.ts';
import { homePath, joinHome } from '../protocol/home.ts';
import { parseAddress } from '../protocol/http/address.ts';
import type { Peek } from '../protocol/jobs/api.ts';
import type { Assignment } from '../protocol/jobs/pilot.ts';
import { hasWildcard, nameMatcher, PathPattern } from '../protocol/jobs/wildcard.ts';

const MAX_PEEK_BYTES = 1024 * 1024;
const MAX_PEEK_ENTRIES = 10_000;

/** A name that cannot lead out of the job's folder. */
const local = (name: string): string => homePath(`./${name}`) || '.';

export function inputSpecs({ inputs }: Assignment): InputSpec[] {
  return inputs.map((input) => {
    const name = local(input.name);
    if (input.type === 'url') return { name, from: parseAddress(input.url), executable: input.executable };
    return { name, from: input.type === 'file' ? input.path : '', entry: { ...input, path: '' } };
  });
}

type Declared = Assignment['outputs'][number];

const isWildcard = ({ name, literal }: Declared): boolean => !literal && hasWildcard(name);

export function plainOutputs({ outputs }: Assignment): OutputSpec[] {
  return outputs
    .filter((output) => !isWildcard(output))
    .map(({ name, to }) => ({ name: local(name), to: homePath(to ?? name) }));
}

/** As in the shell, a wildcard does not match a leading dot, and `**` follows no link. */
function search(folder: string, path: string, [name, ...rest]: string[]): string[] {
  if (name === undefined) return [path];
  const entries = attempt(() => readdirSync(join(folder, path), { withFileTypes: true })) ?? [];
  const visible = entries.filter((entry) => name.startsWith('.') || !entry.name.startsWith('.'));
  if (name === '**' && rest.length > 0) {
    const deeper = visible.flatMap((entry) =>
      entry.isDirectory() ? search(folder, join(path, entry.name), [name, ...rest]) : [],
    );
    return [...search(folder, path, rest), ...deeper];
  }
  const isMatch = nameMatcher(name);
  return visible.flatMap((entry) => (isMatch(entry.name) ? search(folder, join(path, entry.name), rest) : []));
}

/** What the wildcards match now. One that matches nothing is given as it is, and so counts as a missing output. */
export function matchedOutputs({ outputs }: Assignment, folder: string): OutputSpec[] {
  return outputs.filter(isWildcard).flatMap(({ name, to }) => {
    const pattern = local(name);
    const { base, names } = new PathPattern(pattern);
    const matches = [...new Set(search(folder, base, names))];
    return (matches.length > 0 ? matches : [pattern]).map((match) => ({
      name: match,
      to: to === undefined ? match : joinHome(homePath(to), relative(base, match)),
    }));
  });
}

/** A look into a running job's folder, and never beyond it. */
export async function peek(folder: string, name: string, offset: number, length: number): Promise<Peek> {
  return withinFolder(folder, join(folder, local(name)), (fd): Peek => {
    const stats = fstatSync(fd);
    if (stats.isDirectory()) {
      const entries = readdirSync(pathOf(fd), { withFileTypes: true }).slice(0, MAX_PEEK_ENTRIES);
      return { entries: entries.map((entry) => entry.name + (entry.isDirectory() ? '/' : '')).sort() };
    }
    if (!stats.isFile()) {
      throw new MigError(
        'usage',
        `${name} is ${stats.isSocket() ? 'an input, which is not stored here' : 'not a file'}`,
      );
    }
    const bytes = Buffer.alloc(Math.min(length, MAX_PEEK_BYTES));
    const start = offset < 0 ? Math.max(0, stats.size + offset) : offset;
    const count = withFile(pathOf(fd), 'r', (file) => readSync(file, bytes, 0, bytes.length, start));
    return { size: stats.size, base64: bytes.toString('base64', 0, count) };
  });
}
