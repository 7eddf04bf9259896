/** The part of a JDL submission that is on this machine: the files of its nodes, and its input sandboxes. */
import { readdirSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { MigError } from '../../protocol/errors.ts';
import { LOCAL, MAX_JDL_BYTES, readJdl } from '../../protocol/jobs/jdl/read.ts';
import { jobsIn, type LocalInput, type Reading } from '../../protocol/jobs/reading.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { hasWildcard, nameMatcher } from '../../protocol/jobs/wildcard.ts';
import { quoted } from '../files/text.ts';
import { readStartOfFile } from './local-bytes.ts';

const statOf = (path: string) => statSync(path, { throwIfNoEntry: false });

/** As in a shell, a wildcard passes over hidden names. */
function matchesIn(folder: string, pattern: string): string[] {
  if (!statOf(folder)?.isDirectory()) return [];
  if (!hasWildcard(pattern)) return [join(folder, pattern)];
  const visible = readdirSync(folder).filter((name) => pattern.startsWith('.') || !name.startsWith('.'));
  return visible
    .filter(nameMatcher(pattern))
    .sort()
    .map((name) => join(folder, name));
}

/** Finds paths from the working folder, as gLite does, and otherwise beside the JDL file. */
class LocalFiles {
  private readonly folders: string[];
  private readonly found = new Map<string, string[]>();

  constructor(jdlFile: string) {
    this.folders = [...new Set([resolve(), resolve(dirname(jdlFile))])];
  }

  /** At least one. */
  find(typed: string): string[] {
    const paths = this.found.get(typed) ?? this.search(typed);
    this.found.set(typed, paths);
    return paths;
  }

  private search(typed: string): string[] {
    const names = typed.split('/');
    const starts = names[0] === '' ? ['/'] : names[0] === '~' ? [homedir()] : this.folders;
    if (names[0] === '~') names.shift();
    for (const start of starts) {
      const paths = names.reduce((folders, name) => folders.flatMap((folder) => matchesIn(folder, name)), [start]);
      const files = paths.filter((path) => statOf(path)?.isFile());
      if (files.length > 0) return files;
      if (!hasWildcard(typed) && paths.some(statOf)) {
        throw new MigError('usage', `${quoted(typed)} is not a file. For what a folder holds, write ${typed}/*`);
      }
    }
    const where = starts.length > 1 ? ', in the working folder or beside the JDL file' : '';
    throw new MigError('not-found', `there is no local file ${quoted(typed)}${where}`);
  }
}

/** Puts the files that a wildcard matches in its place. */
function localInputsOf(job: JobSpec, files: LocalFiles): LocalInput[] {
  const byName = new Map<string, LocalInput>();
  const remote = job.inputs.filter(({ from }) => !from.startsWith(LOCAL));
  for (const { from, name, executable } of job.inputs.filter((input) => input.from.startsWith(LOCAL))) {
    for (const path of files.find(from.slice(LOCAL.length))) {
      const place = name === undefined || name === '.' ? basename(path) : name;
      const twin = byName.get(place);
      if (twin && twin.path !== path) {
        throw new MigError(
          'bad-job',
          `InputSandbox: ${quoted(twin.path)} and ${quoted(path)} would arrive under one name`,
        );
      }
      const input = { from: LOCAL + path, name: place, executable: executable || twin?.input.executable };
      byName.set(place, { path, input });
    }
  }
  const locals = [...byName.values()];
  job.inputs = [...remote, ...locals.map(({ input }) => input)];
  return locals;
}

export function readJdlFile(bytes: Uint8Array, file: string): Reading {
  const files = new LocalFiles(file);
  const reading = readJdl(bytes, (path) => {
    const [only = '', ...more] = files.find(path);
    if (more.length > 0) throw new MigError('usage', 'it matches several files, and a node has one');
    return readStartOfFile(only, MAX_JDL_BYTES);
  });
  return { ...reading, localInputs: () => jobsIn(reading).flatMap((job) => localInputsOf(job, files)) };
}
