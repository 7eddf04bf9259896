import { dirname, join } from 'node:path';
import { MigError } from '../../protocol/errors.ts';
import type { Entry } from '../../protocol/files.ts';
import { type Home, joinHome } from '../../protocol/home.ts';
import type { Address } from '../../protocol/http/address.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { isStrong } from '../../protocol/remote-file.ts';
import { formatSize } from '../../protocol/units.ts';
import { MAX_FILE_BYTES, STATE_FOLDER_PREFIX } from '../layout.ts';
import type { Source } from '../pager/input.ts';
import { type ProbeOptions, probe } from './probe.ts';

export const MAX_INPUTS = 1_000_000;
const LOOKUPS_AT_ONCE = 16;

/** `name` is relative to the workspace. `from` is a path in the home, or a URL. */
export interface InputSpec {
  name: string;
  from: string | Address;
  /** What `from` is in the home, where that is known already. A folder is then laid empty. */
  entry?: Entry;
  /** For a URL. */
  executable?: boolean;
}

export interface Sources {
  files: Source[];
  /** Every folder to lay, with its time if it is known. */
  folders: Map<string, number | undefined>;
  bytesFetched: number;
}

export interface SourceOptions extends Omit<ProbeOptions, 'spare'> {
  home: () => Home;
  stateFolder: string;
  /** How many first blocks are worth keeping. */
  seeds: number;
}

/** Finds out what each input is, and fixes its version for the whole run. */
export async function findSources(specs: InputSpec[], options: SourceOptions): Promise<Sources> {
  const found: Source[][] = specs.map(() => []);
  const sources: Sources = { files: [], folders: new Map(), bytesFetched: 0 };
  const warned = new Set<string>();

  const fromHome = async (name: string, path: string, into: Source[], known?: Entry): Promise<void> => {
    const home = options.home();
    for (const entry of known ? [known] : await home.list(path, 'tree')) {
      const homePath = joinHome(path, entry.path);
      if (entry.type === 'unavailable')
        throw new MigError('unavailable', `the input ${homePath} cannot be read: ${entry.reason}`);
      if (entry.type === 'folder') sources.folders.set(join(name, entry.path), entry.mtimeMs);
      else
        into.push({
          name: join(name, entry.path),
          homePath,
          remote: home.file(homePath, entry),
          mtimeMs: entry.mtimeMs,
          executable: entry.executable,
        });
    }
  };
  const fromUrl = async (name: string, address: Address, index: number): Promise<Source> => {
    const { bytesFetched, firstBlock, ...probed } = await probe(address, {
      ...options,
      spare: join(options.stateFolder, `download-${index}`),
    });
    const { size, etag, lastModified } = probed.remote.version;
    sources.bytesFetched += bytesFetched;
    if (size > bytesFetched && !isStrong(etag) && !warned.has(address.origin)) {
      warned.add(address.origin);
      const clues = ['size', etag && 'weak tag', lastModified && 'date'].filter(Boolean).join(' or ');
      options.notify(
        `${address.label} has no strong ETag, so only a change of its ${clues} would be noticed during the run`,
      );
    }
    return { ...probed, name, executable: false, firstBlock: index < options.seeds ? firstBlock : undefined };
  };
  const [first] = specs;
  if (first) options.client.origin(typeof first.from === 'string' ? options.home().server : first.from).warmUp();
  await inParallel(specs.entries(), LOOKUPS_AT_ONCE, async ([index, { name, from, entry, executable = false }]) => {
    if (typeof from === 'string') await fromHome(name, from, found[index] as Source[], entry);
    else found[index]?.push({ ...(await fromUrl(name, from, index)), executable });
  });

  sources.files = withoutRepeats(found.flat());
  for (const name of [...sources.folders.keys(), ...sources.files.map((file) => file.name)]) {
    for (let parent = dirname(name); parent !== '.' && !sources.folders.has(parent); parent = dirname(parent)) {
      sources.folders.set(parent, undefined);
    }
  }
  sources.folders.delete('.');
  check(sources);
  return sources;
}

function withoutRepeats(files: Source[]): Source[] {
  const byName = new Map<string, Source>();
  for (const file of files) {
    const other = byName.get(file.name)?.remote;
    if (
      other &&
      (other.address.origin !== file.remote.address.origin || other.address.target !== file.remote.address.target)
    ) {
      throw new MigError(
        'usage',
        `${other.label} and ${file.remote.label} would both be ${file.name}. Name one differently with -i NAME=REMOTE`,
      );
    }
    byName.set(file.name, file);
  }
  return [...byName.values()];
}

function check({ files, folders }: Sources): void {
  if (files.length > MAX_INPUTS)
    throw new MigError('limit', `a run can have ${MAX_INPUTS} input files, and this has ${files.length}`);
  for (const { name, remote } of files) {
    if (name === '.' || folders.has(name))
      throw new MigError('usage', `the input ${remote.label} is a file, but ${name} is a folder`);
    if (`/${name}`.includes(`/${STATE_FOLDER_PREFIX}`))
      throw new MigError('usage', `${name}: names that start with ${STATE_FOLDER_PREFIX} are reserved`);
    if (remote.version.size > MAX_FILE_BYTES)
      throw new MigError('limit', `${remote.label} is larger than the limit of ${formatSize(MAX_FILE_BYTES)}`);
  }
}
