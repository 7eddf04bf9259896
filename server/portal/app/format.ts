import { messageOf } from '../../../protocol/errors.ts';

export { formatSize } from '../../../protocol/units.ts';

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
const NUMBER = new Intl.NumberFormat(undefined, { maximumFractionDigits: 2 });

export const formatMoment = (time: string | number): string => MOMENT.format(new Date(time));
export const formatNumber = (number: number): string => NUMBER.format(number);

export function formatSeconds(seconds: number): string {
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 1 ? 2 : seconds < 10 ? 1 : 0))} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function counted(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function capitalised(text: string): string {
  return text.replace(/^[a-z](?=[a-z]*\b(?![./_-]\w))/, (letter) => letter.toUpperCase());
}

/** The server's messages start in lower case, to follow a program's name. */
export function sentenceOf(error: unknown): string {
  return capitalised(messageOf(error)).replace(/[^.?]$/, '$&.');
}

export const linesOf = (text = ''): string[] =>
  text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
export const wordsOf = (text = ''): string[] => text.split(/[\s,]+/).filter(Boolean);
