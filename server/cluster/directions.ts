/** Tells clients which other servers there are, and sends some of them on when this one is the busiest. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { LRUCache } from 'lru-cache';
import { MOST_SERVERS, MOVE_HEADER, SERVERS_HEADER } from '../../protocol/http/route.ts';
import type { Roster } from './roster.ts';

/** A server that is being restarted stays on the list. */
const REMEMBER_MS = 3_600_000;
const [OVERLOADED, HAS_ROOM] = [0.9, 0.6];
/** Few, since loads are a second old, and a herd would only take the overload along. */
const MOVES_A_BEAT = 4;

export class Directions {
  readonly #roster: Roster;
  readonly #urls = new LRUCache<string, true>({ max: MOST_SERVERS, ttl: REMEMBER_MS });
  #list?: string;
  #relief?: { url: string; moves: number };

  constructor(roster: Roster) {
    this.#roster = roster;
    roster.onBeat(({ url }) => url && !this.#urls.has(url) && this.#relist());
  }

  /** After each beat. */
  update(): void {
    this.#relist();
    const { own, others } = this.#roster;
    const [idlest] = others.filter(({ url }) => url && url !== own.url).sort((a, b) => a.load - b.load);
    const canRelieve = own.load > OVERLOADED && idlest?.url && idlest.load < HAS_ROOM;
    this.#relief = canRelieve ? { url: idlest.url as string, moves: MOVES_A_BEAT } : undefined;
  }

  addTo({ headers }: IncomingMessage, response: ServerResponse): void {
    if (!this.#list || headers['user-agent'] !== 'mig') return;
    response.setHeader(SERVERS_HEADER, this.#list);
    if (this.#relief && this.#relief.moves-- > 0) response.setHeader(MOVE_HEADER, this.#relief.url);
  }

  #relist(): void {
    const { own, others } = this.#roster;
    for (const { url } of [...others, own]) if (url) this.#urls.set(url, true);
    const urls = [...this.#urls.keys()].sort();
    this.#list = urls.length > 1 ? urls.join(' ') : undefined;
  }
}
