/** From the inputs that a job names to the files that it gets, each at one version. */
import { posix } from 'node:path';
import { codeOf } from '../../protocol/errors.ts';
import type { Entry } from '../../protocol/files.ts';
import { joinHome } from '../../protocol/home.ts';
import type { AssignedInput } from '../../protocol/jobs/pilot.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { hasWildcard, nameMatcher, PathPattern } from '../../protocol/jobs/wildcard.ts';
import type { Gates } from '../files/gates.ts';
import { LEVELS, Listing } from '../files/listing.ts';
import { type HomePath, parsePath, quoted } from '../files/paths.ts';
import type { View } from '../files/view.ts';
import { limits } from '../limits.ts';
import { paced } from '../system/pace.ts';
import { badJob, destinationOf, looksLikeUrl, parentsOf, tidyPath } from './names.ts';

type Input = JobSpec['inputs'][number];

function urlInput({ from, name, executable = false }: Input): AssignedInput {
  const url = URL.parse(from);
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw badJob(`the input ${quoted(from)} is not an http:// or https:// address; copy the file to your home first`);
  }
  let lastPart = posix.basename(url.pathname);
  try {
    lastPart = decodeURIComponent(lastPart);
  } catch {
    // A stray percent sign stays as it is.
  }
  const place = name === undefined ? tidyPath(lastPart) : destinationOf(lastPart, name);
  if (place === '') throw badJob(`the input ${quoted(from)} ends in no file name; give it one`);
  return { type: 'url', name: place, url: from, executable };
}

function originOf(input: AssignedInput): string {
  if (input.type === 'folder') return 'a folder';
  return quoted(input.type === 'url' ? input.url : input.path);
}

/** The job's folder as it will be laid. A file may be named twice, but no name may mean two things. */
class Layout {
  readonly byName = new Map<string, AssignedInput>();

  add(input: AssignedInput): void {
    if (input.name === '') return;
    const earlier = this.byName.get(input.name);
    if (!earlier) this.byName.set(parsePath(input.name), input);
    else if (originOf(earlier) !== originOf(input)) {
      throw badJob(`${originOf(earlier)} and ${originOf(input)} would both be ${quoted(input.name)}; rename one`);
    } else if (earlier.type !== 'folder' && input.type !== 'folder') earlier.executable ||= input.executable;
    if (this.byName.size > limits.inputsPerJob) {
      throw badJob(`the inputs hold over ${limits.inputsPerJob} files and folders; name fewer, or pack them`);
    }
  }

  async finish(): Promise<AssignedInput[]> {
    for await (const name of paced(this.byName.keys())) {
      for (const parent of parentsOf(name)) {
        const type = this.byName.get(parent)?.type;
        if (type === 'folder') break;
        if (type) throw badJob(`the input ${quoted(parent)} is a file, but ${quoted(name)} needs it as a folder`);
      }
    }
    return [...this.byName.values()];
  }
}

/** It looks at each path once, so the jobs of one submission share the work. */
export class InputLister {
  readonly #view: View;
  readonly #gates: Gates;
  readonly #listings = new Map<string, Entry[]>();

  constructor(view: View, gates: Gates) {
    this.#view = view;
    this.#gates = gates;
  }

  async expand(inputs: Input[]): Promise<AssignedInput[]> {
    const layout = new Layout();
    for await (const input of paced(inputs)) {
      if (looksLikeUrl(input.from)) layout.add(urlInput(input));
      else for (const [path, name] of await this.#places(input)) await this.#lay(layout, path, name, input);
    }
    return layout.finish();
  }

  /** Sorted, and never empty. */
  async matches(wildcard: string): Promise<string[]> {
    const paths = (await this.#places({ from: wildcard })).map(([path]) => path);
    if (!hasWildcard(wildcard)) await this.expand([{ from: wildcard }]);
    return paths;
  }

  /** Empty if nothing is there. */
  async list(path: string, scope: keyof typeof LEVELS): Promise<Entry[]> {
    const key = `${scope}:${path}`;
    const known = this.#listings.get(key);
    if (known) return known;
    const entries: Entry[] = [];
    const collect = async (batch: Entry[]): Promise<void> => void entries.push(...batch);
    try {
      await new Listing(this.#view, this.#gates, collect).run(path as HomePath, LEVELS[scope]);
    } catch (error) {
      if (codeOf(error) !== 'not-found' || entries.length > 0) throw error;
    }
    this.#listings.set(key, entries);
    return entries;
  }

  /** Each path in the home that an input stands for, with its name in the job's folder. */
  async #places({ from, name, literal }: Input): Promise<[path: string, name: string][]> {
    const path = tidyPath(from);
    if (literal || !hasWildcard(path)) return [[path, name === undefined ? path : destinationOf(path, name)]];
    const { base, names } = new PathPattern(path);
    let matches = [''];
    for (const [index, pattern] of names.entries()) {
      matches = await this.#descend(base, matches, pattern, index === names.length - 1);
    }
    if (matches.length === 0) throw badJob(`nothing in the home matches ${quoted(from)}`);
    const folder = name === undefined ? base : tidyPath(name);
    return matches.sort().map((match) => [joinHome(base, match), joinHome(folder, match)]);
  }

  /** As in the shell, a wildcard does not match a leading dot. Nor does it lead into shares. */
  async #descend(base: string, folders: string[], pattern: string, isLast: boolean): Promise<string[]> {
    const isDeep = pattern === '**' && !isLast;
    const matches = nameMatcher(pattern);
    const found = new Set(isDeep ? folders : []);
    for (const folder of isDeep ? found : folders) {
      const parent = joinHome(base, folder);
      for await (const { path: name, type } of paced((await this.list(parent, 'children')).slice(1))) {
        const isHidden = name[0] === '.' || (parent === '' && this.#view.mounts.has(name));
        if ((isHidden && pattern[0] !== name[0]) || (!isLast && type !== 'folder')) continue;
        if (matches(name)) found.add(joinHome(folder, name));
      }
    }
    return [...found];
  }

  async #lay(layout: Layout, root: string, rootName: string, { executable = false }: Input): Promise<void> {
    const entries = await this.list(root, 'tree');
    if (entries.length === 0) throw badJob(`the input ${quoted(root)} does not exist; upload it, or mend its name`);
    for await (const entry of paced(entries)) {
      const path = joinHome(root, entry.path);
      const name = joinHome(rootName, entry.path);
      if (entry.type === 'unavailable') throw badJob(`the input ${quoted(path)} cannot be read: ${entry.reason}`);
      if (entry.type === 'folder') layout.add({ type: 'folder', name, mtimeMs: entry.mtimeMs });
      else if (name === '') throw badJob(`the input ${quoted(path)} needs a name in the job's folder`);
      else layout.add({ ...entry, path, name, executable: entry.executable || executable });
    }
  }
}
