/** Keeps as many pilots coming as the waiting jobs need, within each entry's bounds. */
import { setTimeout as sleep } from 'node:timers/promises';
import { describeMachine } from '../../preload/machine.ts';
import { codeOf, messageOf } from '../../protocol/errors.ts';
import { parseAddress } from '../../protocol/http/address.ts';
import { HttpClient } from '../../protocol/http/client.ts';
import type { Demand, Enquiry } from '../../protocol/jobs/factory.ts';
import type { Machine } from '../../protocol/jobs/pilot.ts';
import { inParallel } from '../../protocol/parallel.ts';
import type { Profile } from '../../protocol/profile.ts';
import type { Log } from '../pilot.ts';
import { postPatiently } from '../server-link.ts';
import type { Config, Entry } from './config.ts';
import { expectedOffer } from './offer.ts';
import { Place } from './place.ts';
import { pilotScript } from './script.ts';
import { Slurm } from './slurm.ts';
import { Ssh } from './ssh.ts';
import { State } from './state.ts';

const PATIENCE_MS = 20_000;
const HOSTS_AT_ONCE = 16;

interface Site {
  entry: Entry;
  places: { place: Place; node: string }[];
}

export class Factory {
  private readonly config: Config;
  private readonly log: Log;
  private readonly state: State;
  private readonly profile: Profile;
  private readonly client: HttpClient;
  private readonly sites: Site[];
  private machine?: Machine;

  constructor(config: Config, log: Log) {
    const { url, ca, token } = config.key;
    const state = new State(config.state, token);
    [this.config, this.log, this.state] = [config, log, state];
    const servers = state.servers.includes(url) ? state.servers : [];
    this.profile = { url, token, servers, identity: ca ? { ca } : undefined };
    this.client = new HttpClient({ profile: this.profile, patienceMs: PATIENCE_MS, notify: () => {} });
    this.sites = Object.entries(config.entry).map(([name, entry]) => ({ entry, places: this.placesOf(name, entry) }));
    state.places = Object.fromEntries(this.places.map(({ name, record }) => [name, record]));
  }

  /** Why some places start no pilots. */
  get problems(): string[] {
    return this.places.flatMap(({ name, problem }) => (problem ? `${name}: ${problem}` : []));
  }

  /** A revoked key ends it. Any other trouble with the server may pass. */
  async run(stop: AbortSignal): Promise<void> {
    let lastTrouble: string | undefined;
    while (!stop.aborted) {
      try {
        await this.round();
        lastTrouble = undefined;
      } catch (error) {
        if (codeOf(error) === 'unauthenticated') throw error;
        if (messageOf(error) !== lastTrouble) this.log.warn(messageOf(error));
        lastTrouble = messageOf(error);
      }
      await sleep(this.config.interval, undefined, { signal: stop }).catch(() => {});
    }
  }

  async round(): Promise<void> {
    const reported = this.problems.join();
    const demand = await this.enquire();
    const wanted = new Map(this.places.map((place, index) => [place, demand.places[index]?.pilots ?? 0]));
    const connected = new Map(demand.pilots.map((offer) => [offer.label ?? '', offer]));
    try {
      await inParallel(this.places, HOSTS_AT_ONCE, (place) => place.review(connected));
      for (const site of this.sites) await this.supply(site, wanted);
    } finally {
      this.state.servers = this.profile.servers ?? [];
      this.state.save();
    }
    if (this.problems.join() !== reported) await this.enquire();
  }

  close(): void {
    this.client.close();
    this.state.close();
  }

  private get places(): Place[] {
    return this.sites.flatMap(({ places }) => places.map(({ place }) => place));
  }

  private placesOf(entryName: string, entry: Entry): Site['places'] {
    const { state, log, config } = this;
    const place = (name: string, launcher: Place['launcher'], mostPilots: number): Place => {
      const record = Object.hasOwn(state.places, name) ? state.places[name] : undefined;
      return new Place({
        name,
        entry: entryName,
        launcher,
        mostPilots,
        record: record ?? { launches: [] },
        log,
        save: () => state.save(),
      });
    };
    if (entry.launcher === 'slurm') {
      return [
        {
          place: place(entryName, new Slurm(entry, state.logs, state.tokenFile), entry['max-pilots']),
          node: entryName,
        },
      ];
    }
    return [...new Map(entry.hosts.map((host) => [host.typed, host])).values()].map((host) => ({
      place: place(`${entryName} ${host.typed}`, new Ssh(entry, host, config.key.token), 1),
      node: host.name,
    }));
  }

  private async enquire(): Promise<Demand> {
    this.machine ??= await describeMachine(this.state.logs);
    const { machine } = this;
    const places: Enquiry['places'] = this.sites.flatMap(({ entry, places }) =>
      places.map(({ place: { name, record, problem }, node }) => ({
        name,
        problem,
        offer: expectedOffer(entry, node, record, machine),
      })),
    );
    return (await postPatiently(this.client, `${this.profile.url}/pilot/demand`, { places })) as Demand;
  }

  /** Jobs that wait are those that the connected pilots have no room for, so only the pilots on their way count. */
  private async supply({ entry, places }: Site, wanted: Map<Place, number>): Promise<void> {
    const sum = (count: (place: Place) => number): number =>
      places.reduce((total, { place }) => total + count(place), 0);
    const mostComing = entry.launcher === 'slurm' ? entry['max-queued'] : Infinity;
    const url = this.client.origin(parseAddress(this.profile.url)).serverInUse;
    await inParallel(places, HOSTS_AT_ONCE, async ({ place }) => {
      const lacking = (): number => Math.min(wanted.get(place) ?? 0, mostComing) - sum(({ coming }) => coming.length);
      if (lacking() < 0) await place.withdraw(-lacking());
      while (lacking() > 0 && place.hasRoom && sum(({ record }) => record.launches.length) < entry['max-pilots']) {
        await place.start((label) => pilotScript(this.config, entry, url, place.launcher.tokenCode, label));
      }
    });
  }
}
