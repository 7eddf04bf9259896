import { fstatSync, writeFileSync } from 'node:fs';

/** Writes bytes as they are, and resolves once they may be reused. The session ends the process if the stream fails. */
export function writeBytes(stream: typeof process.stdout | typeof process.stderr, bytes: Buffer): Promise<void> {
  return new Promise((resolve) => {
    // Node's stream for a file overlooks the short write that a full disk gives.
    if (fstatSync(stream.fd).isFile()) resolve(writeFileSync(stream.fd, bytes));
    else stream.write(bytes, (error) => error || resolve());
  });
}
