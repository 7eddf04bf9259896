/** What a pilot factory and the server say to each other. */
import type { Offer } from './pilot.ts';

export const MOST_PLACES = 2000;

/** POST /pilot/demand, with the resource's token. */
export interface Enquiry {
  /** Wherever the factory can start a pilot: what such a one would offer, and why none can be started now. */
  places: { name: string; offer: Offer; problem?: string }[];
}

/** The waiting jobs that one place could run. */
export interface Waiting {
  jobs: number;
  /** How many would start them all at once. */
  pilots: number;
  longestMs: number;
}

export interface Connected {
  offer: Offer;
  silentMs: number;
}

export interface Demand {
  places: Waiting[];
  /** The resource's pilots that a factory has started. */
  pilots: Connected[];
}

/** What `mig resource add --key-file` writes. */
export interface FactoryKey {
  version: 1;
  name: string;
  url: string;
  ca?: string;
  token: string;
}
