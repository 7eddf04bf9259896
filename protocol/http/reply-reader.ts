import { HTTPParser } from 'http-parser-js';
import { MigError } from '../errors.ts';
import { Transient } from './transient.ts';

/** For a head with any interim replies before it, and for the lines between two chunks or after the last. */
const MAX_FRAMING_BYTES = 64 * 1024;
/** Makes the library stop at the end of the head. */
const STOP_PARSING = 2;
const LINE_FEED = 0x0a;

// Its default drops each byte's top bit, which makes other characters of them.
HTTPParser.encoding = 'latin1';

export interface Head {
  status: number;
  /** Names are in lower case. Different values under one name are joined by commas. */
  headers: Record<string, string | undefined>;
}

export interface ReplyListener {
  onHead(head: Head): void;
  /** Gets a view of the bytes that were fed, not a copy. */
  onBody(bytes: Buffer): void;
  /** `reusable` says whether the connection can carry another request. */
  onComplete(reusable: boolean): void;
}

type State = 'head' | 'sized' | 'until-close' | 'chunk-size' | 'chunk' | 'chunk-end' | 'trailer' | 'done';

const malformed = (): Transient => new Transient('the reply is not valid HTTP');

/**
 * Reads one reply. The library parses the head only: it takes a damaged chunk size for the end of the body, and counts
 * a body's last bytes against its limit for heads.
 */
export class ReplyReader {
  private readonly listener: ReplyListener;
  private readonly parser = new HTTPParser(HTTPParser.RESPONSE);
  private parsed?: { statusCode?: number; headers: string[]; shouldKeepAlive: boolean };
  private state: State = 'head';
  private keepAlive = false;
  /** Of the body, or of this chunk. */
  private bytesLeft = 0;
  private framingBytes = 0;
  private line = '';

  constructor(listener: ReplyListener) {
    this.listener = listener;
    this.parser[HTTPParser.kOnHeadersComplete] = (info) => {
      this.parsed = info;
      return STOP_PARSING;
    };
  }

  /** Throws if the bytes are not a reply. */
  feed(bytes: Buffer): void {
    let at = 0;
    while (at < bytes.length && this.state !== 'done') {
      if (this.state === 'sized' || this.state === 'chunk' || this.state === 'until-close') {
        at = this.readBody(bytes, at);
        continue;
      }
      const next = this.state === 'head' ? this.readHead(bytes, at) : this.readLine(bytes, at);
      this.framingBytes += next - at;
      if (this.framingBytes > MAX_FRAMING_BYTES) throw malformed();
      at = next;
    }
    if (this.state === 'done') this.listener.onComplete(this.keepAlive && at === bytes.length);
  }

  /** The server has closed the connection in good order. */
  end(): void {
    if (this.state === 'until-close') this.listener.onComplete(false);
  }

  private readBody(bytes: Buffer, at: number): number {
    const end = Math.min(bytes.length, at + this.bytesLeft);
    this.bytesLeft -= end - at;
    this.framingBytes = 0;
    if (this.bytesLeft === 0) this.state = this.state === 'chunk' ? 'chunk-end' : 'done';
    this.listener.onBody(end - at === bytes.length ? bytes : bytes.subarray(at, end));
    return end;
  }

  private readHead(bytes: Buffer, at: number): number {
    const used = this.parser.execute(bytes, at, bytes.length - at);
    if (typeof used !== 'number') throw malformed();
    const { parsed } = this;
    this.parsed = undefined;
    if (!parsed) return at + used;
    const { statusCode: status = 0, headers: pairs, shouldKeepAlive } = parsed;
    if (status < 100 || status === 101) throw malformed();
    if (status >= 200) this.startBody({ status, headers: gather(pairs) }, shouldKeepAlive);
    return at + used;
  }

  private startBody(head: Head, keepAlive: boolean): void {
    const { 'content-length': length, 'transfer-encoding': coding } = head.headers;
    if (!/^\d{1,15}$/.test(length ?? '0') || !/^chunked$/i.test(coding ?? 'chunked')) {
      throw new MigError('bad-reply', 'the server sent a reply whose length cannot be told');
    }
    this.keepAlive = keepAlive;
    this.bytesLeft = Number(length ?? Number.POSITIVE_INFINITY);
    if (head.status === 204 || head.status === 304) this.state = 'done';
    else if (coding) this.state = 'chunk-size';
    else if (length === undefined) this.state = 'until-close';
    else this.state = this.bytesLeft > 0 ? 'sized' : 'done';
    this.listener.onHead(head);
  }

  private readLine(bytes: Buffer, at: number): number {
    const end = bytes.indexOf(LINE_FEED, at) + 1 || bytes.length;
    this.line += bytes.toString('latin1', at, end);
    if (bytes[end - 1] !== LINE_FEED) return end;
    const line = this.line.slice(0, this.line.endsWith('\r\n') ? -2 : -1);
    this.line = '';
    if (this.state === 'chunk-size') {
      const [, digits] = /^0*([\da-f]{1,12})[ \t]*(?:;|$)/i.exec(line) ?? [];
      if (!digits) throw malformed();
      this.bytesLeft = Number.parseInt(digits, 16);
      this.state = this.bytesLeft > 0 ? 'chunk' : 'trailer';
    } else if (line === '') this.state = this.state === 'trailer' ? 'done' : 'chunk-size';
    else if (this.state === 'chunk-end') throw malformed();
    return end;
  }
}

function gather(pairs: string[]): Head['headers'] {
  const headers: Head['headers'] = Object.create(null);
  for (let i = 0; i < pairs.length; i += 2) {
    const [name, value] = [String(pairs[i]).toLowerCase(), pairs[i + 1]];
    headers[name] = (headers[name] ?? value) === value ? value : `${headers[name]}, ${value}`;
  }
  return headers;
}
