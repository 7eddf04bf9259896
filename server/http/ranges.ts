/** The Range and Content-Range headers, RFC 9110 section 14. */
import rangeParser from 'range-parser';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import type { Extent } from '../store/extents.ts';

/** The extents to send, clipped and merged; none if all lie past the end; undefined for a unit other than bytes. */
export function parseRange(header: string, size: number): Extent[] | undefined {
  if (!/^bytes=/i.test(header)) return undefined;
  const specs = header
    .slice('bytes='.length)
    .split(',')
    .map((spec) => spec.trim())
    .filter(Boolean);
  if (specs.length > limits.rangesPerRequest) {
    throw new Refusal(
      'too-many-ranges',
      `${specs.length} ranges are over the limit of ${limits.rangesPerRequest}; split the request`,
    );
  }
  // range-parser drops a suffix that is longer than the file, where the RFC means the whole file.
  const clipped = specs.map((spec) => (/^-\d+$/.test(spec) && -Number(spec) > size ? '0-' : spec));
  const ranges = rangeParser(size, `bytes=${clipped.join(',')}`, { combine: specs.length > 1 });
  if (ranges === -2) throw new Refusal('bad-range', 'the Range header is malformed; write it as bytes=FIRST-LAST');
  return ranges === -1 ? [] : ranges.map(({ start, end }) => ({ offset: start, length: end - start + 1 }));
}

export function formatContentRange({ offset, length }: Extent, size: number): string {
  return `bytes ${offset}-${offset + length - 1}/${size}`;
}

export function parseContentRange(header: string | undefined): Extent & { total?: number } {
  // Fifteen digits stay exact in a double.
  const match = /^bytes (\d{1,15})-(\d{1,15})\/(?:\*|(\d{1,15}))$/i.exec(header ?? '');
  const first = Number(match?.[1]);
  const last = Number(match?.[2]);
  const total = match?.[3] === undefined ? undefined : Number(match[3]);
  if (!match || last < first || (total !== undefined && last >= total)) {
    throw new Refusal(
      'bad-range',
      'Content-Range must be "bytes FIRST-LAST/*" or "bytes FIRST-LAST/TOTAL", with FIRST <= LAST < TOTAL',
    );
  }
  return { offset: first, length: last - first + 1, total };
}
