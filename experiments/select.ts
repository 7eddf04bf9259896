import { MigError } from '../protocol/errors.ts';

/** The items that `--only` names, or all. An id also stands for its family: `pass` for `pass-lan` and `pass-wan`. */
export function select<Item extends { id: string }>(items: Item[], only: string[] | undefined): Item[] {
  const matches = ({ id }: Item, wanted: string): boolean => id === wanted || id.startsWith(`${wanted}-`);
  const unknown = only?.find((wanted) => !items.some((item) => matches(item, wanted)));
  if (unknown !== undefined)
    throw new MigError(
      'usage',
      `--only: there is no "${unknown}". Choose from ${items.map(({ id }) => id).join(', ')}`,
    );
  return items.filter((item) => only?.some((wanted) => matches(item, wanted)) ?? true);
}
