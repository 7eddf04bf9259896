/** Users of the job API, and pilots that say exactly what a test tells them to. */
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { JobDetail, NewResource, ResourceKey, Submitted } from '../../protocol/jobs/api.ts';
import {
  type Assignment,
  type Finish,
  type Offer,
  PILOT_PROTOCOL,
  type Poll,
  type PollReply,
} from '../../protocol/jobs/pilot.ts';
import type { JobSpecInput } from '../../protocol/jobs/spec.ts';
import type { ServerOptions } from '../../server/serve.ts';
import { addClient, Client, type Reply, type Site, serve } from './harness.ts';

export const PATIENTLY = { timeout: 30_000, interval: 20 };

export function bodyOf<T>(reply: Reply): T {
  if (reply.status >= 300) throw new Error(`${reply.status} ${reply.text}`);
  return JSON.parse(reply.text || 'null');
}

export class User {
  readonly client: Client;

  constructor(client: Client) {
    this.client = client;
  }

  send(method: string, path: string, body?: unknown): Promise<Reply> {
    return this.client.send(method, `/api/${path}`, {}, body === undefined ? undefined : JSON.stringify(body));
  }

  async call<T>(method: string, path: string, body?: unknown): Promise<T> {
    return bodyOf(await this.send(method, path, body));
  }

  offer(spec: Partial<JobSpecInput> = {}, count = 1): Promise<Reply> {
    return this.send('POST', 'jobs', { jobs: Array(count).fill({ commands: ['true'], ...spec }) });
  }

  /** Gives the id of the first. */
  async submit(spec: Partial<JobSpecInput> = {}, count = 1): Promise<string> {
    return bodyOf<Submitted>(await this.offer(spec, count)).jobs[0]?.id ?? '';
  }

  job(id: string): Promise<JobDetail> {
    return this.call('GET', `jobs/${id}`);
  }

  ended(id: string): Promise<JobDetail> {
    return this.call('GET', `jobs/${id}?wait=30`);
  }

  async reaches(id: string, state: string): Promise<void> {
    await expect.poll(async () => (await this.job(id)).state, PATIENTLY).toBe(state);
  }

  async why(id: string): Promise<string> {
    return (await this.send('GET', `jobs/${id}/why`)).text;
  }
}

export class ScriptedPilot {
  readonly holding = new Set<string>();
  readonly token: string;
  readonly offer: Offer;
  /** Replace it to follow a server that has restarted. */
  site: Site;
  readonly #id = randomUUID();
  readonly #clients = new Map<string, Client>();
  #sequence = 0;

  constructor(site: Site, token: string, offer: Partial<Offer> = {}) {
    this.site = site;
    this.token = token;
    const ordinary = { architecture: 'x86_64', deadline: false, environments: {}, mixUsers: false, confined: true };
    this.offer = { node: 'node', capacity: { cpus: 1 }, ...ordinary, ...offer };
  }

  /** A client with this token and no certificate. */
  as({ token }: { token: string }): Client {
    const { client, data } = this.site;
    const key = `${client.url} ${token}`;
    const ca = readFileSync(join(data.authority, 'cert.pem'));
    if (!this.#clients.has(key)) this.#clients.set(key, new Client(client.url, { token, ca }));
    return this.#clients.get(key) as Client;
  }

  sendPoll(rest: Partial<Poll> = {}): Promise<Reply> {
    const identity = { protocol: PILOT_PROTOCOL, pilot: this.#id, sequence: ++this.#sequence };
    const poll: Poll = { ...identity, offer: this.offer, holding: [...this.holding], obeyed: [], waitMs: 0, ...rest };
    return this.as(this).send('POST', '/pilot/poll', {}, JSON.stringify(poll));
  }

  async poll(rest: Partial<Poll> = {}): Promise<PollReply> {
    const reply = bodyOf<PollReply>(await this.sendPoll(rest));
    for (const { attempt } of reply.assignments) this.holding.add(attempt);
    return reply;
  }

  async takeAll(count: number): Promise<Assignment[]> {
    const taken: Assignment[] = [];
    while (taken.length < count) taken.push(...(await this.poll({ waitMs: 5000 })).assignments);
    expect(taken).toHaveLength(count);
    return taken;
  }

  async take(): Promise<Assignment> {
    return (await this.takeAll(1))[0] as Assignment;
  }

  async expectNoWork(): Promise<void> {
    expect((await this.poll()).assignments).toEqual([]);
  }

  report(assignment: Assignment, action: string, body: unknown, headers = {}): Promise<Reply> {
    return this.as(assignment).send(
      'POST',
      `/pilot/attempts/${assignment.attempt}/${action}`,
      headers,
      JSON.stringify(body),
    );
  }

  print(assignment: Assignment, text: string, offset = 0): Promise<Reply> {
    return this.report(assignment, 'progress', { logs: [logChunk(text, offset)] });
  }

  async finish(assignment: Assignment, rest: Partial<Finish> = {}, headers = {}): Promise<Reply> {
    const reply = await this.report(
      assignment,
      'finish',
      { ending: 'succeeded', exitCodes: [0], logs: [], ...rest },
      headers,
    );
    if (reply.status === 200) this.holding.delete(assignment.attempt);
    return reply;
  }

  async run(rest: Partial<Finish> = {}): Promise<Assignment> {
    const assignment = await this.take();
    bodyOf(await this.finish(assignment, rest));
    return assignment;
  }

  async stage(
    assignment: Assignment,
    files: Record<string, string>,
    folders: string[] = [],
  ): Promise<Pick<Finish, 'commit'>> {
    const staged = Object.entries(files).map(([path, text]) => this.as(assignment).stageFile(path, text));
    return { commit: { key: randomUUID(), files: await Promise.all(staged), folders } };
  }
}

export function logChunk(text: string, offset = 0, stream: 'stdout' | 'stderr' = 'stdout'): Finish['logs'][number] {
  return { stream, offset, base64: Buffer.from(text).toString('base64') };
}

export function gridAt<Server extends Site>(site: Server) {
  const admin = new User(site.client);
  return {
    ...site,
    admin,
    read: (path: string, user = 'admin'): string => readFileSync(join(site.data.home(user), path), 'utf8'),
    addUser: async (name: string, quotaBytes?: number) => new User(await addClient(site.data, { name, quotaBytes })),
    async addPilot(
      offer: Partial<Offer> = {},
      resource: Partial<NewResource> = {},
      by = admin,
    ): Promise<ScriptedPilot> {
      const { token } = await by.call<ResourceKey>('POST', 'resources', { name: `r${randomUUID()}`, ...resource });
      return new ScriptedPilot(site, token, offer);
    },
  };
}

export async function startGrid(options: Partial<ServerOptions> = {}) {
  return gridAt(await serve(options));
}
