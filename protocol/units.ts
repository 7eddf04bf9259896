import bytes from 'bytes';
import ms from 'ms';
import { MigError } from './errors.ts';

/** `4M`, `1.5 GiB`, `512kb` or `1000`. Every unit is a power of 1024. */
export function parseSize(text: string): number {
  const [, number, unit] = /^\s*(\d+(?:\.\d+)?)\s*(?:([kmgtp])i?)?b?\s*$/i.exec(text) ?? [];
  const size = number ? (bytes.parse(`${number}${unit ?? ''}b`) ?? Number.NaN) : Number.NaN;
  if (!Number.isSafeInteger(size))
    throw new MigError('bad-size', `"${text}" is not a size. Write it as 512K, 4M or 1.5G`);
  return size;
}

export function formatSize(count: number): string {
  return (bytes.format(count, { decimalPlaces: 1, unitSeparator: ' ' }) ?? '').replace(/([KMGTP])B/, '$1iB');
}

/** `30s`, `5 min` or `2h`, in milliseconds. A bare number is seconds. */
export function parseDuration(text: string): number {
  const typed = text.trim().replace(/^[\d.]+$/, '$&s');
  const duration = /^[\d.]/.test(typed) ? ms(typed as ms.StringValue) : undefined;
  if (duration === undefined || !Number.isFinite(duration)) {
    throw new MigError('bad-duration', `"${text}" is not a length of time. Write it as 30s, 5m or 2h`);
  }
  return duration;
}

/** The library would round 90 seconds to `2m`. */
export function formatDuration(durationMs: number): string {
  const rounded = ms(durationMs);
  return ms(rounded as ms.StringValue) === durationMs ? rounded : `${durationMs / 1000}s`;
}
