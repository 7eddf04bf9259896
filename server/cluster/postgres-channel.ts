/** News by LISTEN and NOTIFY, on a connection of its own. */
import type { Client } from 'pg';
import type { Logger } from 'pino';
import { messageOf } from '../../protocol/errors.ts';
import { newClient } from '../db/postgres.ts';
import type { Channel } from './peers.ts';

/** A payload must be under 8,000 bytes. Those of one transaction arrive together and in order. */
const PIECE_LETTERS = 7900;
const SESSION_NAME = 'mig news';
const RECONNECT_MS = 250;
/** Heartbeats go out each second, so this finds a connection that has died in silence. */
const SILENCE_MS = 15_000;

export class PostgresChannel implements Channel {
  readonly #url: string;
  readonly #log: Logger;
  #client?: Client;
  #hear: (text: string) => void = () => {};
  #rejoined = (): void => {};
  #retry?: NodeJS.Timeout;
  #isClosed = false;

  constructor(url: string, log: Logger) {
    this.#url = url;
    this.#log = log;
  }

  get isConnected(): boolean {
    return this.#client !== undefined;
  }

  open(hear: (text: string) => void, rejoined: () => void): Promise<void> {
    [this.#hear, this.#rejoined] = [hear, rejoined];
    return this.#connect();
  }

  async send(text: string): Promise<void> {
    const client = this.#client;
    if (!client) throw new Error('the database is away');
    const letters = Buffer.from(text).toString('base64');
    const pieces: string[] = [];
    // Each says how many follow. That also keeps equal ones apart, which PostgreSQL would fold into one.
    for (let left = Math.ceil(letters.length / PIECE_LETTERS), at = 0; left-- > 0; at += PIECE_LETTERS) {
      pieces.push(`${left} ${letters.slice(at, at + PIECE_LETTERS)}`);
    }
    try {
      await client.query({ name: 'tell', text: "select pg_notify('mig', unnest($1::text[]))", values: [pieces] });
    } catch (error) {
      this.#lose(client, error);
      throw error;
    }
  }

  async hasCompany(): Promise<boolean> {
    const others = await this.#client?.query(
      'select from pg_stat_activity where datname = current_database() and application_name = $1 and pid <> pg_backend_pid()',
      [SESSION_NAME],
    );
    return Boolean(others?.rowCount);
  }

  async close(): Promise<void> {
    const client = this.#client;
    [this.#isClosed, this.#client] = [true, undefined];
    clearTimeout(this.#retry);
    await client?.end();
  }

  async #connect(): Promise<void> {
    const client = newClient(this.#url, SILENCE_MS);
    let letters = '';
    client.on('error', (error) => this.#lose(client, error));
    client.on('notification', ({ payload = '' }) => {
      const [left, piece] = payload.split(' ');
      letters += piece;
      if (left !== '0') return;
      const text = Buffer.from(letters, 'base64').toString();
      letters = '';
      this.#hear(text);
    });
    try {
      await client.connect();
      await client.query(`set application_name = '${SESSION_NAME}'; set synchronous_commit = off; listen mig`);
      if (this.#isClosed) throw new Error('the server is stopping');
    } catch (error) {
      void client.end();
      throw error;
    }
    this.#client = client;
  }

  #lose(client: Client, error: unknown): void {
    if (client !== this.#client) return;
    this.#client = undefined;
    this.#log.warn({ cause: messageOf(error) }, 'lost the database; files are still served');
    void client.end();
    this.#reconnectSoon();
  }

  #reconnectSoon(): void {
    if (this.#isClosed) return;
    this.#retry = setTimeout(() => {
      this.#connect().then(
        () => {
          this.#log.info('the database is back');
          this.#rejoined();
        },
        () => this.#reconnectSoon(),
      );
    }, RECONNECT_MS);
  }
}
