import type { Socket } from 'node:net';
import type { Address } from './address.ts';
import type { Dialer } from './dial.ts';
import { type Head, ReplyReader } from './reply-reader.ts';
import { Transient } from './transient.ts';

export type { Head };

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

/** A slow uplink is silent for as long as such a body lies in buffers on the way. */
export const hasLargeBody = ({ body }: Pick<Request, 'body'>): boolean => (body?.length ?? 0) > 64 * 1024;

/** Gets each part of a body, in a buffer that is reused. Returns false to drop the rest, and throws to fail. */
export type BodySink = (bytes: Buffer) => unknown;
export type Receiver = (head: Head) => BodySink;

interface Exchange {
  reader: ReplyReader;
  settle: (error?: unknown) => void;
}

/** One HTTP/1.1 connection. Node's client copies every chunk into a fresh Buffer, which is what limits its speed. */
export class Connection {
  hasServed = false;
  hasStalled = false;
  /** Since the latest request. */
  private hasHeard = false;
  private socket!: Socket;
  readonly dialer: Dialer;
  private exchange?: Exchange;

  private constructor(dialer: Dialer) {
    this.dialer = dialer;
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

  /** While it is idle, it does not keep the process alive. */
  rest(): this {
    this.socket.unref();
    return this;
  }

  /** False if the latest request met a connection that was already dead. */
  get heardOrStalled(): boolean {
    return this.hasHeard || this.hasStalled;
  }

  get isOpen(): boolean {
    return !this.socket.destroyed;
  }

  send({ method, address, headers, body, stallMs, onSent }: Request, receiver: Receiver): Promise<void> {
    const proxy = address.secure ? undefined : this.dialer.proxy;
    // The request may have been routed to another of the grid's servers.
    const { host } = this.dialer.address.origin === address.origin ? address : this.dialer.address;
    let head = `${method} ${proxy ? `http://${host}` : ''}${address.target} HTTP/1.1\r\nhost: ${host}\r\n`;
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
      if (body) this.socket.cork();
      this.socket.write(`${head}\r\n`);
      if (body) {
        this.socket.write(body);
        this.socket.uncork();
      }
      onSent?.();
      // The rest is done while the request travels.
      this.exchange = { reader: this.readerFor(receiver), settle };
      this.hasHeard = false;
      this.hasServed = true;
      this.socket.ref().setTimeout(stallMs);
    });
  }

  /** Without an error, the exchange under way counts as complete. */
  close(error?: unknown): void {
    this.socket.destroy();
    this.exchange?.settle(error);
  }

  private readerFor(receiver: Receiver): ReplyReader {
    let sink: BodySink;
    return new ReplyReader({
      onHead: (head) => {
        sink = receiver(head);
      },
      onBody: (bytes) => {
        if (this.exchange && sink(bytes) === false) this.close();
      },
      onComplete: (reusable) => (reusable ? this.exchange?.settle() : this.close()),
    });
  }

  private onBytes(bytes: Buffer): void {
    this.hasHeard = true;
    try {
      // Bytes that nobody asked for must not pass for the next reply.
      if (this.exchange) this.exchange.reader.feed(bytes);
      else this.socket?.destroy();
    } catch (error) {
      this.close(error);
    }
  }

  private onStall(): void {
    this.hasStalled = true;
    this.close(new Transient('the server went silent'));
  }

  private onEnd(): void {
    this.exchange?.reader.end();
    this.close(new Transient(this.heardOrStalled ? 'the reply was cut short' : 'connection closed'));
  }
}
