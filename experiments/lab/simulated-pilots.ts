/** Pilots that speak the real protocol over HTTPS and run nothing, so that the server is what is measured. */
import { randomUUID } from 'node:crypto';
import { type ClientOptions, HttpClient } from '../../protocol/http/client.ts';
import {
  type Assignment,
  type Finish,
  FOOTPRINT_CELLS,
  type Offer,
  PILOT_PROTOCOL,
  type Poll,
  type PollReply,
  type Progress,
} from '../../protocol/jobs/pilot.ts';
import type { Profile } from '../../protocol/profile.ts';
import { post } from '../../resource/server-link.ts';

const WAIT_MS = 20_000;
const SUCCESS: Finish = { ending: 'succeeded', exitCodes: [0], logs: [] };

const FOOTPRINT = { name: 'input', size: 1, bytesFetched: 1, cells: '2'.repeat(FOOTPRINT_CELLS) };
const PROGRESS: Progress = {
  logs: [],
  statistics: {
    inputs: 1,
    inputBytes: 1,
    bytesFetched: 1,
    bytesRead: 1,
    bytesSent: 0,
    requests: 1,
    diskBytes: 0,
    footprints: [FOOTPRINT],
  },
};

/** It has one slot. */
export class SimulatedPilot {
  private readonly id = randomUUID();
  private readonly connection: ClientOptions & { profile: Profile };
  private readonly client: HttpClient;
  private readonly offer: Offer;
  private sequence = 0;
  private obeyed: number[] = [];

  constructor({ url, identity }: Profile, token: string, signal: AbortSignal) {
    const profile = { url, token, identity: identity && { ca: identity.ca } };
    this.connection = { profile, patienceMs: 0, pools: new Map(), signal, notify: () => {} };
    this.client = new HttpClient(this.connection);
    const ordinary = { architecture: 'x86_64', deadline: false, environments: {}, mixUsers: false, confined: true };
    this.offer = { node: this.id, capacity: { cpus: 1 }, ...ordinary };
  }

  /** Connects, and takes a job only if one is waiting. */
  async ask(waitMs = 0, holding: string[] = []): Promise<Assignment | undefined> {
    const { id: pilot, offer, client, connection } = this;
    const poll: Poll = {
      protocol: PILOT_PROTOCOL,
      pilot,
      sequence: ++this.sequence,
      offer,
      holding,
      obeyed: this.obeyed,
      waitMs,
    };
    const { assignments, orders } = await post<PollReply>(
      client,
      `${connection.profile.url}/pilot/poll`,
      poll,
      2 * WAIT_MS,
    );
    this.obeyed = orders.map(({ number }) => number);
    return assignments[0];
  }

  async claim(): Promise<Assignment> {
    return (await this.ask(WAIT_MS)) ?? this.claim();
  }

  /** Renews the lease. */
  keep(held: Assignment[]): Promise<unknown> {
    return this.ask(
      0,
      held.map(({ attempt }) => attempt),
    );
  }

  report(assignment: Assignment): Promise<void> {
    return this.tell(assignment, 'progress', PROGRESS);
  }

  complete(assignment: Assignment): Promise<void> {
    return this.tell(assignment, 'finish', SUCCESS);
  }

  private async tell({ attempt, token }: Assignment, action: string, body: object): Promise<void> {
    const { profile } = this.connection;
    const client = new HttpClient({ ...this.connection, profile: { ...profile, token }, signal: undefined });
    await post(client, `${profile.url}/pilot/attempts/${attempt}/${action}`, body, WAIT_MS).finally(() =>
      client.close(),
    );
  }
}
