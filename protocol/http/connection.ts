import type { Socket } from 'node:net';
import { HTTPParser } from 'http-parser-js';
import { MigError } from '../errors.ts';
import type { Address } from './address.ts';
import type { Dialer } from './dial.ts';
import { Transient } from './transient.ts';

export interface Request {
  method: string;
  address: Address;
  headers: Record<string, string>;
  body?: Uint8Array;
  /** How long the server may be silent. */
  stallMs: number;
  /** Called once there is a connection, as the request goes out. */
  onSent?: () => void;
}

export interface Head {
  status: number;
  /** Names are in lower case. */
  headers: Record<string, string | undefined>;
}

/** Gets each part of a body, in a buffer that is reused. Returns false to drop the rest, and throws to fail. */
export type BodySink = (bytes: Buffer) => unknown;
export type Receiver = (head: Head) => BodySink;

interface Exchange {
  receiver: Receiver;
  sink?: BodySink;
  keepAlive: boolean;
  settle: (error?: unknown) => void;
}

/** One HTTP/1.1 connection. Node's client copies every chunk into a fresh Buffer, which is what limits its speed. */
export class Connection {
  /** False if the latest request met a connection that was already dead. */
  heardOrStalled = false;
  private socket!: Socket;
  private readonly dialer: Dialer;
  private readonly parser = new HTTPParser(HTTPParser.RESPONSE);
  private exchange?: Exchange;

  private constructor(dialer: Dialer) {
    this.dialer = dialer;
    this.parser[HTTPParser.kOnHeadersComplete] = (info) =>
      this.onHead(info.statusCode, info.headers, info.shouldKeepAlive);
    this.parser[HTTPParser.kOnBody] = (chunk, start, length) => {
      if (this.exchange?.sink?.(chunk.subarray(start, start + length)) === false) this.close();
    };
    this.parser[HTTPParser.kOnMessageComplete] = () => {
      if (!this.exchange?.sink) return; // an interim reply
      if (this.exchange.keepAlive) this.exchange.settle();
      else this.close();
    };
  }

  static async open(dialer: Dialer, signal: AbortSignal): Promise<Connection> {
    const connection = new Connection(dialer);
    connection.socket = (await dialer.dial((bytes) => connection.onBytes(bytes), signal))
      .on('error', (error) => connection.close(dialer.explain(error)))
      .on('timeout', () => connection.onStall())
      .on('end', () => connection.onEnd())
      .on('close', () => connection.close(new Transient('connection closed')));
    return connection;
  }

  get isOpen(): boolean {
    return !this.socket.destroyed;
  }

  send({ method, address, headers, body, stallMs, onSent }: Request, receiver: Receiver): Promise<void> {
    const proxy = address.secure ? undefined : this.dialer.proxy;
    let head = `${method} ${proxy ? `http://${address.host}` : ''}${address.target} HTTP/1.1\r\nhost: ${address.host}\r\n`;
    if (proxy?.authorization) head += `proxy-authorization: ${proxy.authorization}\r\n`;
    if (method !== 'GET') head += `content-length: ${body?.length ?? 0}\r\n`;
    for (const [name, value] of Object.entries(headers)) head += `${name}: ${value}\r\n`;

    return new Promise((resolve, reject) => {
      const settle = (error?: unknown): void => {
        this.exchange = undefined;
        // A reply that came before the whole body was sent leaves the connection in an unknown state.
        if (body && this.socket.writableLength > 0) this.socket.destroy();
        this.socket.setTimeout(0).unref();
        if (error) reject(error);
        else resolve();
      };
      this.exchange = { receiver, keepAlive: false, settle };
      this.heardOrStalled = false;
      this.socket.ref().setTimeout(stallMs).cork();
      this.socket.write(`${head}\r\n`);
      if (body) this.socket.write(body);
      this.socket.uncork();
      onSent?.();
    });
  }

  /** Without an error, the exchange under way counts as complete. */
  close(error?: unknown): void {
    this.socket.destroy();
    this.exchange?.settle(error);
  }

  private onBytes(bytes: Buffer): void {
    this.heardOrStalled = true;
    try {
      const outcome = this.exchange ? this.parser.execute(bytes) : new Error('unasked');
      if (outcome instanceof Error) throw new Transient('the reply is not valid HTTP');
    } catch (error) {
      if (this.socket) this.close(error);
    }
  }

  private onHead(status: number, pairs: string[], keepAlive: boolean): void {
    if (!this.exchange || this.exchange.sink) throw new Transient('the server sent a reply too many');
    if (status < 200) return;
    const headers: Head['headers'] = Object.create(null);
    for (let i = 0; i < pairs.length; i += 2) headers[String(pairs[i]).toLowerCase()] = pairs[i + 1];
    if (
      !/^\d{1,15}$/.test(headers['content-length'] ?? '0') ||
      !/^chunked$/i.test(headers['transfer-encoding'] ?? 'chunked')
    ) {
      throw new MigError('bad-reply', 'the server sent a reply whose length cannot be told');
    }
    this.exchange.keepAlive = keepAlive;
    this.exchange.sink = this.exchange.receiver({ status, headers });
  }

  private onStall(): void {
    this.heardOrStalled = true;
    this.close(new Transient('the server went silent'));
  }

  private onEnd(): void {
    this.parser.finish(); // completes a body that has no stated length
    this.close(new Transient(this.heardOrStalled ? 'the reply was cut short' : 'connection closed'));
  }
}
