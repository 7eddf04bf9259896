/** Deleting and moving. Both act on a symbolic link itself, never on its target. */
import { type BigIntStats, mkdirSync } from 'node:fs';
import { rename, rm, rmdir, unlink } from 'node:fs/promises';
import { dirname } from 'node:path';
import { codeOf } from '../../protocol/errors.ts';
import { Refusal } from '../errors.ts';
import { type Conditions, requireWriteConditions } from '../files/conditions.ts';
import { type HomePath, isWithin, quoted } from '../files/paths.ts';
import { syncPaths } from '../system/durable.ts';
import { type Resolved, Resolver, validatorsOf } from './resolver.ts';
import { chargeOf, type Usage } from './space.ts';

function findExisting(resolver: Resolver, path: HomePath, conditions: Conditions): Resolved & { stats: BigIntStats } {
  if (path === '') throw new Refusal('bad-path', 'the home folder itself cannot be moved or deleted');
  let found: Resolved | undefined;
  try {
    found = resolver.name(path);
  } catch (error) {
    if (codeOf(error) !== 'not-folder') throw error;
  }
  if (!found?.stats) throw new Refusal('not-found', `${quoted(path)} does not exist; list its folder to see what does`);
  requireWriteConditions(conditions, validatorsOf(found.stats), path);
  return { location: found.location, stats: found.stats };
}

export interface Deletion {
  path: HomePath;
  conditions: Conditions;
  recursive: boolean;
}

export async function deleteName(home: string, usage: Usage, { path, conditions, recursive }: Deletion): Promise<void> {
  const { location, stats } = findExisting(new Resolver(home), path, conditions);
  if (!stats.isDirectory()) {
    await unlink(location);
    usage.add(-chargeOf(stats));
  } else if (recursive) {
    await rm(location, { recursive: true }).finally(() => usage.forget());
  } else {
    await rmdir(location);
  }
  await syncPaths([dirname(location)]);
}

export interface Move {
  from: HomePath;
  to: HomePath;
  conditions: Conditions;
  overwrite: boolean;
}

export async function moveName(home: string, usage: Usage, { from, to, conditions, overwrite }: Move): Promise<void> {
  const resolver = new Resolver(home);
  const source = findExisting(resolver, from, conditions);
  const { location, stats: displaced } = resolver.name(to);
  if (isWithin(source.location, location)) {
    throw new Refusal('bad-path', `${quoted(from)} cannot be moved onto or into itself`);
  }
  if (displaced && (displaced.isDirectory() || source.stats.isDirectory())) {
    throw new Refusal('exists', `${quoted(to)} already exists, and only a file can replace a file; delete it first`);
  }
  if (displaced && !overwrite) {
    throw new Refusal('exists', `${quoted(to)} already exists; choose another name, or allow overwriting`);
  }
  for (const folder of resolver.missingFolders) mkdirSync(folder);
  // Between two hard links to one file, rename does nothing at all.
  const isSameFile = displaced?.ino === source.stats.ino && displaced.dev === source.stats.dev;
  await (isSameFile ? unlink(source.location) : rename(source.location, location));
  usage.add(-chargeOf(displaced));
  await syncPaths([source.location, location, ...resolver.missingFolders].map((path) => dirname(path)));
}
