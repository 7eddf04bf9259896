/** The ways to a file: redirects, signed links, proxies and TLS. */
import { describe, expect, test } from 'vitest';
import { parseAddress } from '../../protocol/http/address.ts';
import { proxyFor } from '../../protocol/http/proxy.ts';
import { type Behaviour, certificateFor, mock, rawMock, reader, sendFile, siteProxy, verify } from './mocks.ts';

const redirectTo =
  (location: () => string, status = 302): Behaviour =>
  (_, reply) =>
    reply.writeHead(status, { location: location() }).end('moved');

describe('redirects', () => {
  test.each([301, 302, 303, 307, 308])('a %i keeps the range and sheds the credentials', async (status) => {
    const mirror = await mock();
    const { origin, url, seen } = await mock(redirectTo(() => mirror.url, status));
    const headers = new Map([[origin, { 'x-key': 'secret' }]]);
    await verify(await reader({ headers, profile: { url: origin, token: 'secret' } }).open(url));
    await verify(await reader().open(url.replace('//', '//me:p%40ss@')));
    expect(seen.map(({ headers }) => [headers.authorization, headers['x-key']])).toEqual([
      ['Bearer secret', 'secret'],
      [`Basic ${btoa('me:p@ss')}`, undefined],
    ]);
    for (const { headers } of mirror.seen) {
      expect(headers.range).toBeDefined();
      expect([headers.authorization, headers['x-key']]).toEqual([undefined, undefined]);
    }
  });

  test('credentials are kept within an origin', async () => {
    const { url } = await mock((request, reply, nth) => {
      if (!request.headers.authorization) return reply.writeHead(401).end();
      return request.url === '/file' ? redirectTo(() => 'moved/file')(request, reply, nth) : sendFile(request, reply);
    });
    await verify(await reader().open(url.replace('//', '//me:pass@')));
  });

  test('a target goes out as it was typed or sent', async () => {
    const signed = '/a/../b%2Fc//d?sig=x%2Fy%2b&q="\'{}';
    const { origin, seen } = await mock();
    await reader().open(origin + signed);
    for (const location of [origin + signed, origin.slice('http:'.length) + signed, `${origin}/caf\xc3\xa9`]) {
      await reader().open(await rawMock(() => `HTTP/1.1 302 \r\nlocation: ${location}\r\n\r\n`));
    }
    expect(seen.map(({ url }) => url)).toEqual([signed, signed, signed, '/caf%C3%A9']);
  });

  test.each<[string, Behaviour]>([
    ['403', (_, reply) => reply.writeHead(403).end()],
    ['404', (_, reply) => reply.writeHead(404).end()],
    ['a login page', (_, reply) => reply.end('<html>Please log in')],
    ['a closed connection', ({ socket }) => socket.destroy()],
  ])('a signed link that expires with %s is fetched anew', async (_, expired) => {
    let signature = 0;
    const store = await mock((request, reply, nth) =>
      request.url === `/file?sig=${signature}` ? sendFile(request, reply) : expired(request, reply, nth),
    );
    const { url, seen } = await mock(redirectTo(() => `${store.url}?sig=${signature}`));
    const file = await reader().open(url);
    await verify(file);
    signature++;
    await verify(file);
    await verify(file);
    expect(seen).toHaveLength(2);
  });

  test.each([
    ['/file', /redirects more than 10 times/],
    ['ftp://me:secret@127.0.0.1/x?secret', /redirects, but ftp:\/\/127.0.0.1\/x is not a valid/],
  ])('a redirect to %s fails by name', async (location, complaint) => {
    await expect(reader().open((await mock(redirectTo(() => location))).url)).rejects.toThrow(complaint);
  });

  test('a redirect may not drop the encryption', async () => {
    const [plain, identity] = await Promise.all([mock(), certificateFor('127.0.0.1')]);
    const { url, origin } = await mock(
      redirectTo(() => plain.url),
      identity,
    );
    await expect(reader({ profile: { url: origin, identity } }).open(url)).rejects.toThrow('not encrypted');
    expect(plain.seen).toEqual([]);
  });
});

describe('TLS', () => {
  test('an unknown authority is refused, with the way to trust it', async () => {
    const { url } = await mock(undefined, await certificateFor('127.0.0.1'));
    await expect(reader().open(url)).rejects.toThrow('NODE_EXTRA_CA_CERTS');
  });

  test.each([false, true])('a certificate for another name is refused (tunnelled: %s)', async (tunnelled) => {
    const identity = await certificateFor('other.invalid');
    const { url, origin } = await mock(undefined, identity);
    const env = { https_proxy: tunnelled ? (await siteProxy()).origin : '' };
    await expect(reader({ env, profile: { url: origin, identity } }).open(url)).rejects.toThrow(/not in the cert/);
  });
});

describe('proxies', () => {
  test('http_proxy gets the whole URL and its own login, unless no_proxy says not', async () => {
    const [{ url }, proxy] = await Promise.all([mock(), siteProxy({ login: 'me:p@ss' })]);
    const http_proxy = `me:p%40ss@127.0.0.1:${proxy.port}`;
    await verify(await reader({ env: { http_proxy } }).open(url));
    await verify(await reader({ env: { http_proxy, no_proxy: '127.0.0.1' } }).open(url));
    expect(proxy.seen.map((request) => request.url)).toEqual([url, url]);
    await expect(reader({ env: { http_proxy: proxy.origin } }).open(url)).rejects.toThrow(/407.*http_proxy/);
  });

  test('https_proxy gets a CONNECT, and sees no header of the request', async () => {
    const identity = await certificateFor('127.0.0.1');
    const [{ url, origin, port, seen }, proxy] = await Promise.all([
      mock(undefined, identity),
      siteProxy({ login: 'a:b' }),
    ]);
    const options = { profile: { url: origin, identity }, headers: new Map([[origin, { 'x-key': 'secret' }]]) };
    await verify(await reader({ ...options, env: { https_proxy: `a:b@127.0.0.1:${proxy.port}` } }).open(url));
    expect(proxy.seen.map(({ url, headers }) => [url, headers['x-key']])).toEqual([[`127.0.0.1:${port}`, undefined]]);
    expect(seen.map(({ headers }) => headers['proxy-authorization'])).toEqual([undefined, undefined]);
    await expect(
      reader({ ...options, env: { https_proxy: `a:wrong@127.0.0.1:${proxy.port}` } }).open(url),
    ).rejects.toThrow(`the proxy ${proxy.origin} answered 407`);
  });

  test('a proxy that cannot reach the server is waited for, and named', async () => {
    const [gone, proxy] = await Promise.all([mock(), siteProxy()]);
    gone.server.close();
    const { open } = reader({ patienceMs: 50, env: { https_proxy: proxy.origin } });
    await expect(open(gone.url.replace('http', 'https'))).rejects.toThrow(/gave up .* the proxy .* answered 502/);
  });

  test.each([
    ['*', 'http://a.test', true],
    ['b.test, a.test', 'http://a.test', true],
    ['a.test', 'http://data.a.test', true],
    ['.a.test', 'http://a.test', true],
    ['*.A.test', 'http://data.a.test.', true],
    ['a.test', 'http://data.test', false],
    ['a.test:81', 'http://a.test', false],
    ['a.test:80', 'http://a.test', true],
    ['127.0.0.0/8', 'http://127.1.2.3', true],
    ['127.0.0.0/24', 'http://127.1.2.3', false],
    ['127.0.0.0/99,0.0.1,', 'http://127.0.0.1', false],
    ['::1', 'http://[::1]:81', true],
    ['[::1]:81', 'http://[::1]:81', true],
  ])('no_proxy=%s exempts %s: %s', (NO_PROXY, url, exempt) => {
    expect(proxyFor(parseAddress(url), { ALL_PROXY: '127.0.0.1:3128', NO_PROXY }) === undefined).toBe(exempt);
  });

  test('a proxy that we cannot use is named without its password', () => {
    expect(() => proxyFor(parseAddress('https://a.test'), { all_proxy: 'socks5://me:secret@127.0.0.1:1080' })).toThrow(
      'all_proxy cannot be used: socks5://127.0.0.1:1080 is not a valid http(s) address',
    );
  });
});
