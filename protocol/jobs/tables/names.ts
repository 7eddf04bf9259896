/** How the headings of columns become the names of placeholders. */
import type { Row } from './rows.ts';
import { LineError } from './text.ts';

/** "Sample ID" gives `sample_id`. A heading without letters or digits gives nothing. */
export function nameOf(heading: string): string {
  const plain = heading.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase();
  const name = plain.match(/\w+/g)?.join('_') ?? '';
  return name.replace(/^\d/, '_$&').slice(0, 64);
}

/** `{sample_id}` also finds "SampleID". -1 if there is none. */
export function columnOf(names: string[], wanted: string): number {
  if (names.includes(wanted)) return names.indexOf(wanted);
  const bare = (name: string) => name.replaceAll('_', '');
  return names.findIndex((name) => name !== '' && bare(name) === bare(wanted));
}

export function namesOf({ line, cells }: Row): string[] {
  const names = cells.map(nameOf);
  const seen = new Map<string, number>();
  for (const [index, name] of names.entries()) {
    const earlier = seen.get(name);
    if (name && earlier !== undefined) {
      throw new LineError(line, `columns ${earlier + 1} and ${index + 1} would both be {${name}}. Rename one`);
    }
    seen.set(name, index);
  }
  return names;
}
