import { closeSync, openSync, readSync } from 'node:fs';

const PART_BYTES = 64 * 1024;

async function readPiped(most: number): Promise<Buffer> {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const part of process.stdin) {
    parts.push(part);
    size += part.length;
    if (size > most) break;
  }
  return Buffer.concat(parts);
}

/** Stops once there is more than `most`, so that a data file named by mistake costs little. */
export function readStartOfFile(path: string, most: number): Buffer {
  const parts: Buffer[] = [];
  const fd = openSync(path, 'r');
  try {
    for (let size = 0; size <= most; ) {
      const part = Buffer.allocUnsafe(PART_BYTES);
      const length = readSync(fd, part);
      if (length === 0) break;
      parts.push(part.subarray(0, length));
      size += length;
    }
  } catch (error) {
    throw Object.assign(error as Error, { path });
  } finally {
    closeSync(fd);
  }
  return Buffer.concat(parts);
}

/** `-` is standard input. */
export async function readStart(file: string, most: number): Promise<Buffer> {
  return file === '-' ? readPiped(most) : readStartOfFile(file, most);
}
