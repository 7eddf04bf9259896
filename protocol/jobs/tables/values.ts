/** The values of one variable, as they are typed: a range, a list with commas, or a wildcard. */
import { MigError } from '../../errors.ts';
import type { Values } from '../campaign/model.ts';
import { quote } from '../mrsl/findings.ts';
import { hasWildcard } from '../wildcard.ts';

const RANGE = /^(-?\d{1,15}) *\.\. *(-?\d{1,15})(?: *\.\. *(\d{1,15}))?$/;
/** As a single value, any of these would quietly make one job where many were meant. */
const MISTYPED_RANGE = /^[{[]?-?[\w.]+ *(\.\.+|…) *-?[\w.]+[}\]]?$|^\d+ *[-:] *\d+$/;

export function isRange(text: string): boolean {
  return RANGE.test(text);
}

export function readValues(typed: string): Values {
  const text = typed.trim();
  const [, from, to = '', step = '1'] = RANGE.exec(text) ?? [];
  if (from !== undefined) {
    if (Number(step) === 0) throw new MigError('usage', `${quote(text)} has a step of 0`);
    const digits = [from, to].map((end) => end.replace('-', ''));
    const width = digits.some((end) => /^0\d/.test(end)) ? Math.max(...digits.map(({ length }) => length)) : undefined;
    return { from: Number(from), to: Number(to), step: Number(step), width };
  }
  const items = text.split(',').map((item) => item.trim());
  if (items.length === 1 ? MISTYPED_RANGE.test(text) : items.some(isRange)) {
    throw new MigError(
      'usage',
      `${quote(text)} is not a range. Write one of whole numbers, as 1..100 or 0..100..5, or list the values with commas`,
    );
  }
  if (items.length === 1 && hasWildcard(text)) return { files: text };
  if (items.length > 1 && items.at(-1) === '') items.pop();
  if (items.includes('')) throw new MigError('usage', `${quote(text)} has an empty value`);
  return items;
}
