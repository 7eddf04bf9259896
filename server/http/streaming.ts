import type { ServerResponse } from 'node:http';

/** Buffers of one size, reused because allocating fresh ones halves the speed of a download. */
export class BufferPool {
  readonly bufferBytes: number;
  readonly #mostIdle: number;
  readonly #idle: Buffer[] = [];

  constructor(bufferBytes: number, mostIdle: number) {
    this.bufferBytes = bufferBytes;
    this.#mostIdle = mostIdle;
  }

  take(): Buffer {
    return this.#idle.pop() ?? Buffer.allocUnsafeSlow(this.bufferBytes);
  }

  /** Only for a buffer that no read or write still uses. */
  give(buffer: Buffer): void {
    if (this.#idle.length < this.#mostIdle) this.#idle.push(buffer);
  }
}

/** True once the socket is done with `chunk`; false if the client has gone, when the socket may still hold it. */
export function write(response: ServerResponse, chunk: Buffer | string): Promise<boolean> {
  const request = response.req;
  if (request.socket.destroyed) return Promise.resolve(false);
  return new Promise((resolve) => {
    // Node drops the callback of a reply that is queued behind another, but always closes its request.
    const abandon = (): void => resolve(false);
    request.once('close', abandon);
    response.write(chunk, (error) => {
      request.off('close', abandon);
      resolve(!error);
    });
  });
}
