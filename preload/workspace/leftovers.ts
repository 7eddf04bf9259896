import { mkdtempSync, renameSync, writeFileSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { messageOf } from '../../protocol/errors.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { formatSize } from '../../protocol/units.ts';
import type { Input } from '../pager/input.ts';
import type { Overlay } from '../pager/overlay.ts';
import { missingBytesOf, type RealFiles } from '../pager/real-files.ts';
import { inspect, type StandIns } from './stand-ins.ts';

const FILES_AT_ONCE = 16;
const NAMES_SHOWN = 5;
/** Fetching less than this is not worth a line of its own. */
const NOTABLE_BYTES = 64 * 1024 * 1024;

export interface LeftoverParts {
  workspace: string;
  inputs: Input[];
  standIns: StandIns;
  realFiles: RealFiles;
  notify: (message: string) => void;
}

/** The stand-in's names, if the job has changed or moved it. */
export function placesToKeep(input: Input, standIns: StandIns, places = standIns.placesOf(input.id)): string[] {
  if (!input.real) input.overlay?.findUnseenChanges();
  return places.some((place) => input.overlay?.changed || place !== standIns.pathOf(input.id)) ? places : [];
}

/**
 * Leaves each input that the job changed or moved, and that was not published, as a complete local file, as a copy would
 * be. Gives a message for each that could not be completed.
 */
export async function keepLeftovers({
  workspace,
  inputs,
  standIns,
  realFiles,
  notify,
}: LeftoverParts): Promise<string[]> {
  const shown = (path: string): string => (path.startsWith(`${workspace}/`) ? relative(workspace, path) : path);
  const kept = new Set([...standIns.completedElsewhere].filter((path) => inspect(path)));
  const failures: string[] = [];
  const incomplete = new Map<Input, string[]>();
  for (const input of inputs) {
    const laid = standIns.pathOf(input.id);
    const places = standIns.placesOf(input.id);
    if (placesToKeep(input, standIns, places).length > 0) incomplete.set(input, places);
    if (!input.real && places.length === 0 && standIns.isAstray(input.id, places)) {
      const saved = input.overlay?.changed
        ? `. The changes are kept in ${saveChanges(input, input.overlay, join(workspace, basename(laid)))}`
        : '';
      failures.push(`${shown(laid)} was moved to where it cannot be found, and is no file there${saved}`);
    }
    if (!places.includes(laid) && inspect(laid)?.isFile() && !standIns.isUntouchedCopy(laid)) kept.add(laid);
  }

  const missing = missingBytesOf([...incomplete.keys()]);
  if (missing > NOTABLE_BYTES) {
    notify(
      `fetching ${formatSize(missing)} to complete the inputs that were changed or moved. Interrupt to keep only the changes`,
    );
  }
  await inParallel(incomplete, FILES_AT_ONCE, async ([input, places]) => {
    const place = places[0] as string;
    try {
      await realFiles.realize(input);
      for (const path of places) kept.add(path);
    } catch (error) {
      const saved = input.overlay?.changed
        ? `The changes are kept in ${saveChanges(input, input.overlay, place)}`
        : 'It was only moved, and is not kept';
      failures.push(`${shown(place)} could not be completed: ${messageOf(error)}. ${saved}`);
    }
  });

  const names = [...kept].slice(0, NAMES_SHOWN).map(shown).join(', ');
  const more = kept.size > NAMES_SHOWN ? ` and ${kept.size - NAMES_SHOWN} more` : '';
  if (kept.size > 0) notify(`changed or moved, not published, and kept here in full: ${names}${more}`);
  return failures;
}

/** A sparse file would pass for the whole, so it goes in a folder with the means to apply it. */
export function saveChanges({ source }: Input, overlay: Overlay, place: string): string {
  const folder = mkdtempSync(`${place}.changes-`);
  const ranges = Array.from(overlay.spansOf(overlay.dirty), ({ offset, length }) => `${offset} ${length}\n`);
  writeFileSync(join(folder, 'ranges'), ranges.join(''));
  writeFileSync(join(folder, 'source'), `${JSON.stringify({ file: source.remote.label, ...source.remote.version })}\n`);
  writeFileSync(
    join(folder, 'apply.sh'),
    `#!/bin/sh
# Usage: sh apply.sh COPY
# Makes a job's changes in COPY, which should be the version of the file that "source" names.
# "bytes" is valid only at the offsets and lengths in "ranges".
set -e
here=$(dirname "$0")
truncate -s ${overlay.kept} "\${1:?name a copy of the original file}"
truncate -s ${overlay.size} "$1"
while read -r offset length; do
  dd if="$here/bytes" of="$1" skip="$offset" seek="$offset" count="$length" bs=1M \\
    iflag=skip_bytes,count_bytes oflag=seek_bytes conv=notrunc status=none
done <"$here/ranges"
`,
  );
  renameSync(overlay.path, join(folder, 'bytes'));
  return folder;
}
