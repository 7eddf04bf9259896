/** What a pilot factory and the server say to each other. */
import type { Offer } from './pilot.ts';

export const MOST_PLACES = 2000;

/** POST /pilot/demand, with the resource's token. */
export interface Enquiry {
  /** Wherever the factory can start a pilot: what such a one would offer, and why none can be started now. */
  places: { name: string; offer: Offer; problem?: string }[];
}

export interface Demand {
  /** For each place, the waiting jobs that it could run, and how many pilots would start them all at once. */
  places: { jobs: number; pilots: number }[];
  /** The resource's pilots that a factory has started. */
  pilots: Offer[];
}

/** What `mig resource add --key-file` writes. */
export interface FactoryKey {
  version: 1;
  name: string;
  url: string;
  ca?: string;
  token: string;
}
