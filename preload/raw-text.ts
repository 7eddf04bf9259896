/**
 * Names, arguments and variables are bytes, and need not be UTF-8. As in Python, each byte of one that is not is held in
 * a string as a lone surrogate, which no valid text has.
 */
import { isUtf8 } from 'node:buffer';

const ESCAPED_BYTE = /[\udc80-\udcff]/u;

export function textOf(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return bytes.toString('latin1').replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(0xdc00 + byte.charCodeAt(0)));
}

/** For a system call. Valid text is given back as it is. */
export function raw(text: string): string | Buffer {
  if (!ESCAPED_BYTE.test(text)) return text;
  return Buffer.concat(
    [...text].map((letter) =>
      Buffer.from(ESCAPED_BYTE.test(letter) ? [letter.charCodeAt(0) - 0xdc00] : Buffer.from(letter)),
    ),
  );
}
