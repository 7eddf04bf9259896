/** Pilots that speak the real protocol over HTTPS and run nothing, so that the server is what is measured. */
import { randomUUID } from 'node:crypto';
import { type ClientOptions, HttpClient } from '../../protocol/http/client.ts';
import {
  type Assignment,
  type Finish,
  type Offer,
  PILOT_PROTOCOL,
  type Poll,
  type PollReply,
} from '../../protocol/jobs/pilot.ts';
import type { Profile } from '../../protocol/profile.ts';
import { post } from '../../resource/server-link.ts';

const WAIT_MS = 20_000;
const SUCCESS: Finish = { ending: 'succeeded', exitCodes: [0], logs: [] };

/** It has one slot. */
export class SimulatedPilot {
  private readonly id = randomUUID();
  private readonly connection: ClientOptions & { profile: Profile };
  private readonly client: HttpClient;
  private readonly offer: Offer;
  private sequence = 0;

  constructor({ url, identity }: Profile, token: string, signal: AbortSignal) {
    const profile = { url, token, identity: identity && { ca: identity.ca } };
    this.connection = { profile, patienceMs: 0, pools: new Map(), signal, notify: () => {} };
    this.client = new HttpClient(this.connection);
    const ordinary = { architecture: 'x86_64', deadline: false, environments: {}, mixUsers: false, confined: true };
    this.offer = { node: this.id, capacity: { cpus: 1 }, ...ordinary };
  }

  /** Connects, and takes a job only if one is waiting. */
  async ask(waitMs = 0): Promise<Assignment | undefined> {
    const { id: pilot, offer, client, connection } = this;
    const poll: Poll = {
      protocol: PILOT_PROTOCOL,
      pilot,
      sequence: ++this.sequence,
      offer,
      holding: [],
      obeyed: [],
      waitMs,
    };
    return (await post<PollReply>(client, `${connection.profile.url}/pilot/poll`, poll, 2 * WAIT_MS)).assignments[0];
  }

  async claim(): Promise<Assignment> {
    return (await this.ask(WAIT_MS)) ?? this.claim();
  }

  async complete({ attempt, token }: Assignment): Promise<void> {
    const { profile } = this.connection;
    const client = new HttpClient({ ...this.connection, profile: { ...profile, token }, signal: undefined });
    await post(client, `${profile.url}/pilot/attempts/${attempt}/finish`, SUCCESS, WAIT_MS).finally(() =>
      client.close(),
    );
  }
}
