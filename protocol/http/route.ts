/** Which server the requests for one origin go to. Only the user's own grid can have several. */
import { MigError } from '../errors.ts';
import { type Profile, rememberServers } from '../profile.ts';
import { type Address, parseAddress } from './address.ts';
import { Dialer } from './dial.ts';
import type { Head } from './reply-reader.ts';
import { Transient } from './transient.ts';

/** The origins of all the grid's servers, with spaces between. */
export const SERVERS_HEADER = 'mig-servers';
/** The one of them that has more room than the server that answers. */
export const MOVE_HEADER = 'mig-move-to';
export const MOST_SERVERS = 64;

/** The server is away, stopping or overloaded. */
const ELSEWHERE_STATUSES = new Set([502, 503, 504]);

export class Route {
  current: Dialer;
  private readonly first: Dialer;
  private readonly profile?: Profile;
  private dialers: Dialer[];
  private heard?: string;
  /** Those whose last failure was of a kind that does not pass. */
  private readonly hopeless = new Set<Dialer>();

  /** `profile` is given if the address is its own. */
  constructor(address: Address, profile?: Profile) {
    this.profile = profile;
    this.first = new Dialer(address, profile?.identity);
    this.dialers = [this.first];
    this.learn(profile?.servers ?? []);
    this.current = this.dialers[0] as Dialer;
  }

  get hasChoice(): boolean {
    return this.dialers.length > 1;
  }

  /** Moves on from a server that has failed. Gives the error to throw, which may pass while another is worth a try. */
  blame(dialer: Dialer, error: unknown): unknown {
    const isLasting = error instanceof MigError && error.code === 'unreachable';
    if (!this.hasChoice || !(isLasting || error instanceof Transient)) return error;
    this.hopeless[isLasting ? 'add' : 'delete'](dialer);
    this.leave(dialer);
    return isLasting && this.dialers.some((other) => !this.hopeless.has(other)) ? new Transient(error.message) : error;
  }

  /** False if the connection should not be used again: behind a balancer, a new one may reach a better server. */
  hear(dialer: Dialer, { status, headers }: Head): boolean {
    if (!this.profile) return true;
    const [listed, advised] = [headers[SERVERS_HEADER] ?? this.profile.servers?.join(' '), headers[MOVE_HEADER]];
    const said = `${dialer.address.origin} ${listed}`;
    if (listed && status < 400 && dialer === this.current && said !== this.heard) {
      this.heard = said;
      this.learn(said.split(' '));
      rememberServers(
        this.profile,
        this.dialers.map(({ address }) => address.origin),
      );
    }
    if (ELSEWHERE_STATUSES.has(status)) this.leave(dialer);
    else if (advised) this.current = this.dialers.find(({ address }) => address.origin === advised) ?? this.current;
    return !ELSEWHERE_STATUSES.has(status);
  }

  private leave(dialer: Dialer): void {
    if (dialer !== this.current) return;
    this.current = this.dialers[(this.dialers.indexOf(dialer) + 1) % this.dialers.length] as Dialer;
  }

  /** Credentials never go from HTTPS to plain HTTP, and each server must be certified by the profile's authority. */
  private learn(origins: string[]): void {
    const own = this.first.address;
    const fitting = origins.filter(
      (text) => URL.parse(text)?.origin === text && text.startsWith(own.secure ? 'https:' : 'http:'),
    );
    this.dialers = Array.from(
      new Set([...fitting.slice(0, MOST_SERVERS + 1), own.origin]),
      (origin) =>
        this.dialers.find(({ address }) => address.origin === origin) ??
        new Dialer(parseAddress(origin), this.profile?.identity),
    );
  }
}
