/** The streams of each attempt, as files that only grow. They lie outside the homes, where no user can change them. */

import { createReadStream, mkdirSync, rmSync, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Progress } from '../../protocol/jobs/pilot.ts';
import { formatSize } from '../../protocol/units.ts';
import { Refusal } from '../errors.ts';
import { syncPaths } from '../system/durable.ts';

export const STREAMS = ['stdout', 'stderr'] as const;
export type Stream = (typeof STREAMS)[number];

const JOBS_PER_FOLDER = 1000;

export interface Log {
  path: string;
  /** 0 if there is no such file. */
  size: number;
  isCut: boolean;
}

export async function tailOf({ path, size }: Log, bytes: number): Promise<string> {
  return size === 0 ? '' : text(createReadStream(path, { start: Math.max(0, size - bytes) }));
}

export class Logs {
  readonly #root: string;
  readonly #mostBytes: number;

  constructor(root: string, mostBytes: number) {
    this.#root = root;
    this.#mostBytes = mostBytes;
  }

  find(job: number, attempt: number, stream: Stream): Log {
    const path = join(this.#root, String(Math.floor(job / JOBS_PER_FOLDER)), `${job}.${attempt}.${stream}`);
    const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    return { path, size, isCut: size > this.#mostBytes };
  }

  /** Durably, since the pilot will not send these bytes again. Callers for one job take turns. */
  async append(job: number, attempt: number, chunks: Progress['logs']): Promise<void> {
    for (const { stream, offset, base64 } of chunks) {
      const { path, size, isCut } = this.find(job, attempt, stream);
      if (isCut) continue;
      if (offset > size) throw new Refusal('log-gap', `the server has ${size} bytes of ${stream}; send it from there`);
      let fresh = Buffer.from(base64, 'base64').subarray(size - offset);
      if (fresh.length === 0) continue;
      if (size + fresh.length > this.#mostBytes) {
        const mark = `\n[mig: ${stream} was cut here, at the server's limit of ${formatSize(this.#mostBytes)}]\n`;
        fresh = Buffer.concat([fresh.subarray(0, this.#mostBytes - size), Buffer.from(mark)]);
      }
      const isNewFolder = size === 0 && mkdirSync(dirname(path), { recursive: true }) !== undefined;
      const file = await open(path, 'a');
      try {
        await file.appendFile(fresh);
        await Promise.all([
          file.datasync(),
          syncPaths([...(size === 0 ? [dirname(path)] : []), ...(isNewFolder ? [this.#root] : [])]),
        ]);
      } finally {
        await file.close();
      }
    }
  }

  remove(job: number, attempt: number): void {
    for (const stream of STREAMS) {
      const { path, size } = this.find(job, attempt, stream);
      if (size > 0) rmSync(path, { force: true });
    }
  }
}
