import { formatSize } from '../../protocol/units.ts';
import { spreadOf } from './statistics.ts';

export type Unit = 'seconds' | 'bytes' | 'bytes a second' | 'a second' | 'count' | 'ratio';

export const threeDigits = (value: number): string => Number(value.toPrecision(3)).toLocaleString('en');

/** Empty for a figure that there is not. */
export function format(value: number | undefined, unit: Unit): string {
  if (value === undefined || !Number.isFinite(value)) return '';
  if (unit === 'bytes') return formatSize(Math.round(value));
  if (unit === 'bytes a second') return `${threeDigits((value * 8) / 1e6)} Mbit/s`;
  if (unit === 'a second') return `${threeDigits(value)}/s`;
  if (unit === 'ratio') return `${threeDigits(value)} ×`;
  if (unit === 'count') return Math.round(value).toLocaleString('en');
  return Math.abs(value) < 1 ? `${threeDigits(value * 1000)} ms` : `${threeDigits(value)} s`;
}

/** The median, and half of the range as a share of it. */
export function formatSpread(values: number[], unit: Unit): string {
  const { median, least, most } = spreadOf(values);
  const share = Math.round(Math.abs((50 * (most - least)) / median));
  return format(median, unit) + (share > 0 && Number.isFinite(share) ? ` ±${share}%` : '');
}
