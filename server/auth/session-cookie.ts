import type { IncomingMessage } from 'node:http';
import { TLSSocket } from 'node:tls';
import { parse, serialize } from 'cookie';

/** Cookies know no ports, so the port in the name keeps two grids on one host apart. It is the browser's, not ours. */
function cookieName({ socket, headers }: IncomingMessage): string {
  const [port = ''] = /(?<=:)\d+$/.exec(headers.host ?? '') ?? [];
  return `${socket instanceof TLSSocket ? '__Host-' : ''}mig-${port}`;
}

export function sessionIn(request: IncomingMessage): string | undefined {
  return request.headers.cookie && parse(request.headers.cookie)[cookieName(request)];
}

export function sessionCookie(request: IncomingMessage, secret: string, lifeMs: number): string {
  const secure = request.socket instanceof TLSSocket;
  return serialize(cookieName(request), secret, {
    path: '/',
    httpOnly: true,
    secure,
    sameSite: 'strict',
    maxAge: lifeMs / 1000,
  });
}
