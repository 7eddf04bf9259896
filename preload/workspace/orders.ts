import { opendirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt } from './state-folder.ts';

function unsortedNames(folder: string): string[] {
  const names: string[] = [];
  const listing = opendirSync(folder, { bufferSize: 1024 });
  for (let entry = listing.readSync(); entry; entry = listing.readSync()) names.push(entry.name);
  listing.closeSync();
  return names;
}

/** The orders in which programs go through a workspace's inputs, each as a list of their numbers. */
export function commonOrders(workspace: string, names: string[]): number[][] {
  const ids = new Map(names.map((name, id) => [name, id]));
  const folders = new Set(['.']);
  for (const name of names) for (let up = dirname(name); !folders.has(up); up = dirname(up)) folders.add(up);
  const walk = (folder: string): number[] =>
    (attempt(() => unsortedNames(join(workspace, folder))) ?? []).flatMap((child) => {
      const path = join(folder, child);
      return folders.has(path) ? walk(path) : (ids.get(path) ?? []);
    });
  const sortedBy = (key: (name: string) => string): number[] => {
    const keys = names.map(key);
    return [...keys.keys()].sort((a, b) => ((keys[a] as string) < (keys[b] as string) ? -1 : 1));
  };
  return [
    walk('.'), // tar, find, os.walk
    sortedBy((name) => name), // wildcards, sorted()
    sortedBy((name) => name.replace(/\d+/g, (digits) => digits.padStart(20, '0'))), // counting loops
    [...names.keys()], // as the user or the server listed them
  ];
}
