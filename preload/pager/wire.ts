import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { LAYOUT_VERSION, MAX_PAYLOAD_BYTES, OP, STRUCTS, TOKEN_BYTES } from '../layout.ts';
import { sendDescriptor } from '../libc.ts';

const { request: REQUEST, reply: REPLY } = STRUCTS;
const SOCKET_NAME_BYTES = 107;
const GREETING_MS = 30_000;

export interface ShimRequest {
  operation: number;
  input: number;
  offset: number;
  length: number;
  argument: number;
  payload: Buffer;
}

export interface ShimReply {
  error?: number;
  value?: number;
  payload?: Buffer;
  /** Sent along, and then closed unless `keepOpen`. */
  descriptor?: number;
  keepOpen?: boolean;
}

/** Must not throw. */
export type Answerer = (request: ShimRequest) => Promise<ShimReply>;

/** The socket on which a job's processes reach the pager. Anyone on the machine can connect, but only the job has the token. */
export class Wire {
  private readonly name = `mig-${randomBytes(14).toString('hex')}`;
  private readonly token = Buffer.from(randomBytes(TOKEN_BYTES / 2).toString('hex'));
  private readonly server = createServer((socket) => this.converse(socket));
  private readonly sockets = new Set<Socket>();
  private readonly answering = new Set<Promise<void>>();
  private readonly answer: Answerer;

  constructor(answer: Answerer) {
    this.answer = answer;
  }

  /** The value of MIG_PAGER. */
  get address(): string {
    return this.name + this.token.toString();
  }

  async listen(): Promise<void> {
    await once(
      this.server.listen({ path: `\0${this.name.padEnd(SOCKET_NAME_BYTES, '.')}`, backlog: 4096 }),
      'listening',
    );
  }

  /** Takes no more requests. */
  close(): void {
    this.server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  async settled(): Promise<void> {
    await Promise.all(this.answering);
  }

  private converse(socket: Socket): void {
    let chunks: Buffer[] = [];
    let held = 0;
    let needed: number = REQUEST.bytes;
    let greeted = false;
    let busy = false;

    const proceed = (): void => {
      while (!busy && held >= needed && !socket.destroyed) {
        const bytes = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
        const payloadBytes = bytes.readUInt32LE(REQUEST.payload_bytes);
        chunks = [bytes];
        needed = REQUEST.bytes + payloadBytes;
        if (payloadBytes > (greeted ? MAX_PAYLOAD_BYTES : TOKEN_BYTES)) socket.destroy();
        if (held < needed || socket.destroyed) return;

        const request = decode(bytes.subarray(0, needed));
        held -= needed;
        chunks = held > 0 ? [bytes.subarray(needed)] : [];
        needed = REQUEST.bytes;
        if (greeted) {
          busy = true;
          const answering = this.respond(socket, request).then(() => {
            this.answering.delete(answering);
            busy = false;
            socket.resume();
            proceed();
          });
          this.answering.add(answering);
        } else if (this.isGreeting(request)) {
          greeted = true;
          socket.setTimeout(0);
        } else socket.destroy();
      }
    };

    this.sockets.add(socket);
    socket
      .setTimeout(GREETING_MS, () => socket.destroy())
      .on('error', () => {}) // the process has died, which is its own business
      .on('close', () => this.sockets.delete(socket))
      .on('data', (chunk: Buffer) => {
        chunks.push(chunk);
        held += chunk.length;
        if (busy) socket.pause();
        proceed();
      });
  }

  private isGreeting({ operation, argument, payload }: ShimRequest): boolean {
    return (
      operation === OP.HELLO &&
      argument === LAYOUT_VERSION &&
      payload.length === TOKEN_BYTES &&
      timingSafeEqual(payload, this.token)
    );
  }

  private async respond(socket: Socket, request: ShimRequest): Promise<void> {
    const { error = 0, value = 0, payload, descriptor, keepOpen } = await this.answer(request);
    if (request.operation === OP.WAKE) return;
    const reply = Buffer.allocUnsafe(REPLY.bytes + (payload?.length ?? 0));
    reply.writeUInt32LE(error, REPLY.error);
    reply.writeUInt32LE(payload?.length ?? 0, REPLY.payload_bytes);
    reply.writeBigUInt64LE(BigInt(value), REPLY.value);
    payload?.copy(reply, REPLY.bytes);
    try {
      // The shim reads each reply before it asks again.
      if (socket.destroyed || socket.writableLength > 0) socket.destroy();
      else if (descriptor === undefined) socket.write(reply);
      else sendDescriptor((socket as unknown as { _handle: { fd: number } })._handle.fd, reply, descriptor);
    } catch {
      socket.destroy(); // the shim, if it is still there, notes the lost call
    } finally {
      if (descriptor !== undefined && !keepOpen) closeSync(descriptor);
    }
  }
}

function decode(bytes: Buffer): ShimRequest {
  return {
    operation: bytes.readUInt32LE(REQUEST.operation),
    input: bytes.readUInt32LE(REQUEST.input),
    offset: Number(bytes.readBigUInt64LE(REQUEST.offset)),
    length: Number(bytes.readBigUInt64LE(REQUEST.length)),
    argument: bytes.readUInt32LE(REQUEST.argument),
    payload: bytes.subarray(REQUEST.bytes),
  };
}
