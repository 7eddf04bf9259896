import { MigError } from '../../protocol/errors.ts';

export interface Link {
  name: string;
  /** Bytes a second each way, over all connections. Infinite where nothing is emulated. */
  bandwidth: number;
  /** Seconds. */
  roundTrip: number;
}

const MBIT = 1e6 / 8;

export const LINKS = {
  lan: { name: 'lan', bandwidth: 100 * MBIT, roundTrip: 0.0005 },
  wan: { name: 'wan', bandwidth: 1000 * MBIT, roundTrip: 0.02 },
  far: { name: 'far', bandwidth: 100 * MBIT, roundTrip: 0.1 },
  loopback: { name: 'loopback', bandwidth: Number.POSITIVE_INFINITY, roundTrip: 0 },
} satisfies Record<string, Link>;

export const isEmulated = (link: Link): boolean => Number.isFinite(link.bandwidth);

/** A preset's name, or a rate and a round trip such as `250Mbit,40ms`. */
export function parseLink(text: string): Link {
  const preset = Object.values(LINKS).find(({ name }) => name === text);
  if (preset) return preset;
  const [, rate, prefix, delay] = /^(\d+(?:\.\d+)?) *([mg])bit(?:\/s)?, *(\d+(?:\.\d+)?) *ms$/i.exec(text) ?? [];
  const bandwidth = Number(rate) * (prefix?.toLowerCase() === 'g' ? 1000 : 1) * MBIT;
  if (bandwidth > 0) return { name: text, bandwidth, roundTrip: Number(delay) / 1000 };
  const presets = Object.keys(LINKS).join(', ');
  throw new MigError('usage', `"${text}" is not a link. Choose ${presets}, or write it as 250Mbit,40ms`);
}

export function describeLink(link: Link): string {
  if (!isEmulated(link)) return link.name;
  const megabits = link.bandwidth / MBIT;
  return `${megabits >= 1000 ? `${megabits / 1000} Gbit/s` : `${megabits} Mbit/s`} at ${link.roundTrip * 1000} ms`;
}

/** The least time in which a link can answer one request for this much. */
export const transferSeconds = (link: Link, bytes: number): number => link.roundTrip + bytes / link.bandwidth;
