/** Moments and days as they are typed. Only the year-first order is read, as any other is ambiguous. */
import { MigError } from '../errors.ts';
import { parseDuration } from '../units.ts';

const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:\d\d)?)?$/i;
/** A bare number could be a year as well as seconds. */
const DURATION = /^[\d.]{1,8} ?[a-z]+$/i;

/** Date would take 30 February for a day in March. */
const isDay = (text: string): boolean => new Date(text).toJSON()?.slice(0, 10) === text;

/** In this machine's zone unless it states one, or so long from now. */
export function readExpiry(typed: string): string {
  const [, day = '', time = '00:00', zone = ''] = MOMENT.exec(typed) ?? [];
  const moment = isDay(day) ? `${day}T${time}${zone.toUpperCase()}` : Number.NaN;
  const expiry = new Date(DURATION.test(typed) ? Date.now() + parseDuration(typed) : moment);
  if (!/^\d{4}-/.test(expiry.toJSON() ?? '')) {
    throw new MigError('usage', `"${typed}" is not a time to expire. Write it as 12h, 3d or 2030-01-31 18:00`);
  }
  if (expiry.getTime() <= Date.now()) throw new MigError('usage', `the time to expire, ${typed}, has passed`);
  return expiry.toJSON();
}

/** A day in UTC, or the one that was so long ago. */
export function readDay(typed: string): string {
  const day = DURATION.test(typed) ? new Date(Date.now() - parseDuration(typed)).toJSON()?.slice(0, 10) : typed;
  if (isDay(day ?? '')) return day;
  throw new MigError('usage', `"${typed}" is not a day. Write it as 2030-01-31, or as 7d for a week ago`);
}
