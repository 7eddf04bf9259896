/** Numbers as a job states them, in a file or on the command line. */
import { parseDuration, parseSize } from '../../units.ts';
import { malformed, quote } from './findings.ts';

/** `1.024` is a thousand times more in some countries than in others. */
const AMBIGUOUS = /^[1-9]\d{0,2}\.\d{3}(?!\d)/;

function measure(text: string, parse: () => number, advice: string): number {
  try {
    const amount = Math.ceil(parse());
    if (Number.isSafeInteger(amount) && !AMBIGUOUS.test(text)) return amount;
  } catch {
    // The advice here knows the default unit.
  }
  throw malformed(`${quote(text)} is not ${advice}`);
}

export function readCount(text: string, most = 1_000_000): number {
  if (!/^\d+$/.test(text) || Number(text) > most)
    throw malformed(`${quote(text)} is not a whole number from 0 to ${most}`);
  return Number(text);
}

export function readBytes(text: string, unit: 'MB' | 'GB'): number {
  const advice = `a size. Write a number of ${unit} without separators, or add a unit, as in 512M or 1.5G`;
  return measure(text, () => parseSize(/^[\d.]+$/.test(text) ? text + unit : text), advice);
}

export function readSeconds(text: string): number {
  const [, hours, minutes, seconds] = /^(\d+):([0-5]\d):([0-5]\d)$/.exec(text) ?? [];
  if (hours && hours.length < 9) return Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds);
  const advice = 'a length of time. Write a number of seconds without separators, or 90m, 1.5h, 2d or 1:30:00';
  return measure(text, () => parseDuration(text.replace(/\s+/g, ' ')) / 1000, advice);
}
