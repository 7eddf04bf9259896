import { randomUUID } from 'node:crypto';
import { MigError } from '../errors.ts';
import { type Address, parseAddress } from '../http/address.ts';
import type { HttpClient } from '../http/client.ts';
import type { Head } from '../http/connection.ts';
import { Transient } from '../http/transient.ts';
import type { Link } from '../portal.ts';
import {
  type Explanation,
  FINAL_STATES,
  type Group,
  type JobDetail,
  type JobList,
  type JobSummary,
  LOG_HEADERS,
  type NewResource,
  type Peek,
  type ResourceInfo,
  type ResourceKey,
  type RuntimeEnvironment,
  type Submission,
  type Submitted,
} from './api.ts';
import type { CampaignDetail, CampaignList, CampaignSubmitted, CampaignSummary, UsageRow } from './campaign/api.ts';
import type { CampaignInput } from './campaign/model.ts';

/** How long the server is asked to hold a reply. Proxies tend to cut a connection that is silent for a minute. */
const HOLD_SECONDS = 25;
/** For replies that are held, wait for a pilot, or follow a large transaction. */
const SLOW_REPLY_MS = 2 * HOLD_SECONDS * 1000;
const PAGE_JOBS = 500;
/** A long log is taken in parts, so that it need not fit in memory. */
const LOG_PART_BYTES = 4 * 1024 * 1024;

export type Stream = 'stdout' | 'stderr';
export type JobFilter = Partial<
  Record<'state' | 'name' | 'project' | 'resource' | 'user' | 'campaign' | 'step', string>
>;
export type ResourceChange = Partial<Pick<ResourceInfo, 'groups' | 'sandbox' | 'minPrice' | 'paused'>>;

export interface LogChunk {
  bytes: Buffer;
  /** The stream ends with these bytes. */
  complete: boolean;
}

interface ApiCall {
  query?: Record<string, string | number | undefined>;
  body?: object;
  slow?: boolean;
  /** The rest of a longer reply is dropped. */
  enoughBytes?: number;
  /** A repeat would do the thing twice, so it is made only if the request never went out. */
  once?: boolean;
}

export function hasEnded({ state }: Pick<JobSummary, 'state'>): boolean {
  return (FINAL_STATES as readonly string[]).includes(state);
}

/** The JSON API of one server. Requests are repeated through an outage for as long as the client's patience lasts. */
export class JobClient {
  private readonly client: HttpClient;
  private readonly server: Address;

  constructor(client: HttpClient, url: string) {
    this.client = client;
    this.server = parseAddress(url);
  }

  async submit(submission: Required<Submission>): Promise<Submitted['jobs']> {
    return (await this.json<Submitted>('POST', ['jobs'], { body: submission, slow: true })).jobs;
  }

  async resubmit(id: string): Promise<Submitted['jobs']> {
    return (await this.json<Submitted>('POST', ['jobs', id, 'resubmit'], { body: { key: randomUUID() }, slow: true }))
      .jobs;
  }

  job(id: string): Promise<JobDetail> {
    return this.json('GET', ['jobs', id]);
  }

  /** Gives the job once it has ended. */
  async ended(id: string): Promise<JobDetail> {
    // Once `last` has been looked up, it must stay the same job.
    for (let wanted = id, wait = id === 'last' ? undefined : HOLD_SECONDS; ; wait = HOLD_SECONDS) {
      const job = await this.json<JobDetail>('GET', ['jobs', wanted], { query: { wait }, slow: true });
      if (hasEnded(job)) return job;
      wanted = job.id;
    }
  }

  /** Newest first. `more` says whether the limit left any out. */
  async jobs(filter: JobFilter, limit = Number.POSITIVE_INFINITY): Promise<{ jobs: JobSummary[]; more: boolean }> {
    const jobs: JobSummary[] = [];
    let before: string | undefined;
    do {
      const query = { ...filter, before, limit: Math.min(PAGE_JOBS, limit - jobs.length) };
      const page: JobList = await this.json('GET', ['jobs'], { query });
      jobs.push(...page.jobs);
      before = page.next;
    } while (before && jobs.length < limit);
    return { jobs, more: Boolean(before) };
  }

  change(id: string, action: 'cancel' | 'freeze' | 'thaw'): Promise<JobSummary> {
    return this.json('POST', ['jobs', id, action]);
  }

  async signal(id: string, signal: string): Promise<void> {
    await this.call('POST', ['jobs', id, 'signal'], { body: { signal }, once: true });
  }

  why(id: string): Promise<Explanation> {
    return this.json('GET', ['jobs', id, 'why']);
  }

  peek(id: string, query: { path: string; offset: number; length: number }): Promise<Peek> {
    return this.json('GET', ['jobs', id, 'peek'], { query, slow: true });
  }

  /** Of the latest attempt by default. With `hold`, the reply waits a while for bytes to come. */
  async log(id: string, stream: Stream, from: { offset: number; attempt?: number }, hold: boolean): Promise<LogChunk> {
    const query = { ...from, wait: hold ? HOLD_SECONDS : undefined };
    const { headers, bytes } = await this.call('GET', ['jobs', id, 'logs', stream], {
      query,
      slow: true,
      enoughBytes: LOG_PART_BYTES,
    });
    return { bytes, complete: headers[LOG_HEADERS.complete] === 'true' && bytes.length < LOG_PART_BYTES };
  }

  /** The id of the job or campaign that the user submitted last. */
  async last(): Promise<string> {
    return (await this.json<{ id: string }>('GET', ['last'])).id;
  }

  /** The paths in the home that a wildcard matches, sorted. */
  async matches(wildcard: string): Promise<string[]> {
    return (await this.json<{ paths: string[] }>('GET', ['matches'], { query: { wildcard }, slow: true })).paths;
  }

  submitCampaign(campaign: CampaignInput, key: string): Promise<CampaignSubmitted> {
    return this.json('POST', ['campaigns'], { body: { key, campaign }, slow: true });
  }

  /** With `failed`, it goes on under the same id, and only what did not finish is run. */
  resubmitCampaign(id: string, failed: boolean): Promise<CampaignSubmitted> {
    return this.json('POST', ['campaigns', id, 'resubmit'], { body: { key: randomUUID(), failed }, slow: true });
  }

  /** Waits up to `wait` seconds for it to end. */
  campaign(id: string, wait = 0): Promise<CampaignDetail> {
    return this.json('GET', ['campaigns', id], { query: { wait: Math.min(wait, HOLD_SECONDS) }, slow: true });
  }

  /** Newest first. */
  async campaigns(
    filter: Omit<JobFilter, 'resource' | 'campaign' | 'step'>,
    limit: number,
  ): Promise<CampaignSummary[]> {
    const campaigns: CampaignSummary[] = [];
    let before: string | undefined;
    do {
      const query = { ...filter, before, limit: Math.min(PAGE_JOBS, limit - campaigns.length) };
      const page: CampaignList = await this.json('GET', ['campaigns'], { query });
      campaigns.push(...page.campaigns);
      before = page.next;
    } while (before && campaigns.length < limit);
    return campaigns;
  }

  changeCampaign(id: string, action: 'cancel' | 'freeze' | 'thaw'): Promise<CampaignDetail> {
    return this.json('POST', ['campaigns', id, action], { slow: true });
  }

  /** Reaches the jobs that are running now. */
  signalCampaign(id: string, signal: string): Promise<CampaignDetail> {
    return this.json('POST', ['campaigns', id, 'signal'], { body: { signal }, once: true });
  }

  whyCampaign(id: string): Promise<Explanation> {
    return this.json('GET', ['campaigns', id, 'why']);
  }

  async usage(
    query: Partial<Record<'by' | 'since' | 'until' | 'user' | 'project' | 'resource', string>>,
  ): Promise<UsageRow[]> {
    return (await this.json<{ usage: UsageRow[] }>('GET', ['usage'], { query })).usage;
  }

  /** A link that signs a browser in, once. An operator can have one for another user. */
  link(user?: string): Promise<Link> {
    return this.json('POST', ['links'], { body: { user } });
  }

  /** The user's profile, with a new certificate. */
  freshProfile(): Promise<unknown> {
    return this.json('POST', ['profile'], { body: { fresh: true } });
  }

  async resources(): Promise<ResourceInfo[]> {
    return (await this.json<{ resources: ResourceInfo[] }>('GET', ['resources'])).resources;
  }

  addResource(resource: NewResource): Promise<ResourceKey> {
    return this.json('POST', ['resources'], { body: resource, once: true });
  }

  renewResource(name: string): Promise<ResourceKey> {
    return this.json('POST', ['resources', name, 'renew']);
  }

  async changeResource(name: string, change: ResourceChange): Promise<void> {
    await this.call('PATCH', ['resources', name], { body: change });
  }

  async environments(): Promise<RuntimeEnvironment[]> {
    return (await this.json<{ environments: RuntimeEnvironment[] }>('GET', ['environments'])).environments;
  }

  async putEnvironment(environment: RuntimeEnvironment): Promise<void> {
    await this.call('PUT', ['environments', environment.name], { body: environment });
  }

  async groups(): Promise<Group[]> {
    return (await this.json<{ groups: Group[] }>('GET', ['groups'])).groups;
  }

  async putGroup(group: Group): Promise<void> {
    await this.call('PUT', ['groups', group.name], { body: group });
  }

  async remove(kind: 'resources' | 'environments' | 'groups', name: string): Promise<void> {
    await this.call('DELETE', [kind, name]);
  }

  private async json<Reply>(method: string, path: string[], call?: ApiCall): Promise<Reply> {
    return JSON.parse((await this.call(method, path, call)).bytes.toString());
  }

  private call(method: string, path: string[], { query = {}, body, slow, once, enoughBytes = Infinity }: ApiCall = {}) {
    const misleading = path.find((part) => /^\.{0,2}$/.test(part));
    if (misleading !== undefined) throw new MigError('usage', `"${misleading}" is not an id or a name`);
    const stated = Object.entries(query).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${encodeURIComponent(value)}`,
    );
    const target = `/api/${path.map(encodeURIComponent).join('/')}${stated.length > 0 ? '?' : ''}${stated.join('&')}`;
    const request = {
      method,
      address: { ...this.server, target, label: this.server.origin },
      stallMs: slow || once ? SLOW_REPLY_MS : undefined,
      ...(body && { headers: { 'content-type': 'application/json' }, body: Buffer.from(JSON.stringify(body)) }),
    };
    return this.client.origin(this.server).persist(async (progressed) => {
      const parts: Buffer[] = [];
      let headers: Head['headers'] = {};
      let [sentAt, size] = [0, 0];
      try {
        await this.client.send({ ...request, onSent: () => (sentAt = performance.now()) }, (head) => {
          headers = head.headers;
          return (bytes) => {
            parts.push(Buffer.from(bytes));
            size += bytes.length;
            return size < enoughBytes;
          };
        });
      } catch (error) {
        // A server that held a wait for a while was there. Many such in a row are not one long outage.
        const heldSeconds = sentAt && (performance.now() - sentAt) / 1000;
        if (heldSeconds > 1 && heldSeconds < Number(query.wait) && error instanceof Transient && !error.status)
          progressed();
        if (!once || !sentAt || !(error instanceof Transient)) throw error;
        throw new MigError(
          'unconfirmed',
          `the server did not confirm this (${error.message}). See whether it was done before you repeat it`,
        );
      }
      return { headers, bytes: Buffer.concat(parts) };
    });
  }
}
