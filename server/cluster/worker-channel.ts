/** News between the workers of one server on SQLite. Their parent passes it on. */
import type { Channel } from './peers.ts';

export class WorkerChannel implements Channel {
  readonly isConnected = true;

  async open(hear: (text: string) => void): Promise<void> {
    process.on('message', (message) => typeof message === 'string' && hear(message));
  }

  send(text: string): Promise<void> {
    return new Promise((resolve, reject) => process.send?.(text, (error) => (error ? reject(error) : resolve())));
  }

  async close(): Promise<void> {}
}
