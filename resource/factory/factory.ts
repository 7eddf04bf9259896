/** Keeps as many pilots coming as the waiting jobs need, within each entry's bounds. */
import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { describeMachine } from '../../preload/machine.ts';
import { codeOf, messageOf } from '../../protocol/errors.ts';
import { parseAddress } from '../../protocol/http/address.ts';
import { HttpClient } from '../../protocol/http/client.ts';
import type { Demand, Enquiry, Waiting } from '../../protocol/jobs/factory.ts';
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
    for (const [name, { launches }] of Object.entries(state.places)) {
      if (launches.length === 0 || this.places.some((place) => place.name === name)) continue;
      log.warn(
        `${name} is gone from the settings, and its pilots are left to end when idle: ${launches.map(({ label }) => label).join(' ')}`,
      );
    }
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
    const connected = new Map(demand.pilots.map((pilot) => [pilot.offer.label ?? '', pilot]));
    try {
      await inParallel(this.places.entries(), HOSTS_AT_ONCE, ([index, place]) =>
        place.review(connected, demand.places[index] as Waiting),
      );
      // A start that fails leaves room for another host.
      for (const site of this.sites) while (await this.supply(site));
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
    const digest = hash('sha256', JSON.stringify({ ...entry, hosts: undefined, pilot: entry.pilot.words }));
    const place = (name: string, launcher: Place['launcher'], mostPilots: number): Place => {
      const stored = Object.hasOwn(state.places, name) ? state.places[name] : undefined;
      const record = stored?.digest === digest ? stored : { launches: stored?.launches ?? [], digest };
      return new Place({
        name,
        entry: entryName,
        launcher,
        mostPilots,
        record,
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

  /**
   * Jobs that wait are those that the connected pilots have no room for, so only the pilots on their way count. True if it
   * has tried to start one.
   */
  private async supply({ entry, places }: Site): Promise<boolean> {
    let hasTried = false;
    const sum = (count: (place: Place) => number): number =>
      places.reduce((total, { place }) => total + count(place), 0);
    const mostComing = entry.launcher === 'slurm' ? entry['max-queued'] : Infinity;
    const url = this.client.origin(parseAddress(this.profile.url)).serverInUse;
    // Taking hosts in turn keeps one that is always busy from standing in the others' way.
    const inTurn = places.toSorted((a, b) => (a.place.record.usedAt ?? 0) - (b.place.record.usedAt ?? 0));
    await inParallel(inTurn, HOSTS_AT_ONCE, async ({ place }) => {
      const lacking = (): number => Math.min(place.waiting.pilots, mostComing) - sum(({ coming }) => coming.length);
      if (lacking() < 0) await place.withdraw(-lacking());
      while (lacking() > 0 && place.hasRoom && sum(({ present }) => present.length) < entry['max-pilots']) {
        hasTried = true;
        await place.start((label) => pilotScript(this.config, entry, url, place.launcher.tokenCode, label));
      }
    });
    return hasTried;
  }
}
