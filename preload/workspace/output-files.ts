import { type BigIntStats, readdirSync, realpathSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';
import { joinHome } from '../../protocol/home.ts';
import { STATE_FOLDER_PREFIX } from '../layout.ts';
import { requireInside } from './inside.ts';

/** `name` is a file or folder, relative to the workspace. `to` is a path in the home. */
export interface OutputSpec {
  name: string;
  to: string;
}

/** Anything but a folder. */
export interface Found {
  path: string;
  to: string;
  stats: BigIntStats;
}

/** Follows links, as long as they stay within `boundary`. `onProblem` may throw; if not, that path is left out. */
export function findOutputs(
  specs: OutputSpec[],
  workspace: string,
  boundary: string,
  onProblem: (error: MigError) => void,
): { files: Found[]; folders: string[] } {
  const files = new Map<string, Found>();
  const folders = new Set<string>();
  const visit = (path: string, to: string, above: bigint[]): void => {
    const problem = (what: string): MigError =>
      new MigError('bad-output', `the output ${relative(workspace, path)} ${what}`);
    let children: string[] = [];
    let inode = 0n;
    try {
      const stats = statSync(path, { bigint: true });
      if (boundary !== '/') requireInside(boundary, path, realpathSync.native(path));
      if (stats.isDirectory()) {
        inode = stats.ino + (stats.dev << 64n);
        if (above.includes(inode)) throw problem('is a link to a folder that holds it');
        children = readdirSync(path).filter((name) => !name.startsWith(STATE_FOLDER_PREFIX));
        if (to) folders.add(to);
      } else if ((files.get(to)?.path ?? path) !== path) throw problem(`and another would both be ${to}`);
      else files.set(to, { path, to, stats });
    } catch (error) {
      const absent = above.length === 0 ? 'was not made' : 'is a broken link, or its name is not UTF-8';
      onProblem(
        error instanceof MigError
          ? error
          : problem(codeOf(error) === 'ENOENT' ? absent : `cannot be read: ${messageOf(error)}`),
      );
    }
    for (const child of children) visit(join(path, child), joinHome(to, child), [...above, inode]);
  };
  for (const { name, to } of specs) visit(join(workspace, name), to, []);
  return { files: [...files.values()], folders: [...folders] };
}
