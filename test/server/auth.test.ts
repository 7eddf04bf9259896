import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import * as x509 from '@peculiar/x509';
import { expect, test } from 'vitest';
import { loadProfile } from '../../protocol/profile.ts';
import { Address } from '../../server/address.ts';
import { Authority } from '../../server/auth/authority.ts';
import { addUser, removeUser, renewUser } from '../../server/auth/users.ts';
import { addClient, Client, responseTo, type Site, scratchFolder, serve, writeFiles } from './harness.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

interface Issued {
  subject: string;
  cert: string;
  key: string;
  signingKey: webcrypto.CryptoKey;
}

async function issue(
  subject: string,
  { by, isCa = false, days = 1 }: { by?: Issued; isCa?: boolean; days?: number },
): Promise<Issued> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: by?.subject ?? subject,
    publicKey: keys.publicKey,
    signingKey: by?.signingKey ?? keys.privateKey,
    signingAlgorithm: ALGORITHM,
    notBefore: new Date('2020-01-01'),
    notAfter: new Date(Date.now() + days * 86_400_000),
    extensions: [new x509.BasicConstraintsExtension(isCa, undefined, true)],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { subject, cert: `${certificate.toString('pem')}\n`, key, signingKey: keys.privateKey };
}

function clientWith({ client, data }: Site, { cert, key }: { cert?: string; key?: string }, url = client.url): Client {
  return new Client(url, { ca: readFileSync(join(data.authority, 'cert.pem')), cert, key });
}

const access = (client: Client): Promise<string> => client.outcome('GET', '?list=self');

test('without a certificate only the health check and local metrics answer', async () => {
  const site = await serve();
  const stranger = clientWith(site, {});
  expect(await access(stranger)).toBe('401 unauthenticated');
  expect((await stranger.commit([])).outcome).toBe('401 unauthenticated');
  expect((await stranger.send('GET', '/healthz')).text).toBe('{"status":"ok"}');
  await site.client.put('f', 'abc');
  await site.client.get('f');
  const { text } = await stranger.send('GET', '/metrics');
  expect(text).toContain('mig_sent_bytes_total 3\n');
  expect(text).toContain('mig_request_duration_seconds_count{method="PUT",status="201"} 1\n');
});

test('a name in a certificate proves nothing; a foreign one counts by its CA and subject', async () => {
  const folder = scratchFolder();
  const root = await issue('CN=Root', { isCa: true });
  const campus = await issue('CN=Campus', { isCa: true, by: root });
  const other = await issue('CN=Other', { isCa: true });
  const bob = await issue('O=Lab, CN=Bob', { by: campus });
  const untidyBundle = `\uFEFF# Our CAs\n\n${root.cert}${campus.cert}\n\n  ${other.cert}`.replaceAll('\n', '\r\n');
  writeFiles(folder, { 'cas.pem': untidyBundle, 'bob.pem': bob.cert, 'campus.pem': campus.cert });
  const site = await serve({ trustCa: [join(folder, 'cas.pem')] });
  await addUser(site.data, { name: 'bob', certificateFile: join(folder, 'bob.pem') });
  writeFiles(site.data.home('bob'), { f: 'his' });

  expect((await clientWith(site, bob).get('f')).text).toBe('his');
  expect((await clientWith(site, await issue(bob.subject, { by: campus })).get('f')).text).toBe('his');
  const namesake = await issue('CN=Campus', { isCa: true, by: other });
  const viaNamesake = await issue(bob.subject, { by: namesake });
  const impostors = {
    'admin by a trusted CA': await issue('CN=admin', { by: campus }),
    'admin by our CA, but never enrolled': await (await Authority.load(site.data)).issueForUser('admin'),
    'bob by another trusted CA': await issue(bob.subject, { by: other }),
    'bob by an intermediate named like his CA': { ...viaNamesake, cert: viaNamesake.cert + namesake.cert },
    'bob by himself': await issue(bob.subject, {}),
    'bob, expired': await issue(bob.subject, { by: campus, days: -1 }),
  };
  for (const [who, identity] of Object.entries(impostors)) {
    expect(await access(clientWith(site, identity)), who).toBe('401 unauthenticated');
  }
  await expect(addUser(site.data, { name: 'twin', certificateFile: join(folder, 'bob.pem') })).rejects.toThrow(
    'belongs to the user bob',
  );
  await expect(serve({ trustCa: [join(folder, 'bob.pem')] })).rejects.toThrow("not a CA's certificate");
  await expect(serve({ trustCa: [join(folder, 'campus.pem')] })).rejects.toThrow('add the certificate of "CN=Root"');
});

test.each([false, true])('revoking hits open connections and downloads (plain HTTP: %s)', async (plainHttp) => {
  const { data } = await serve({ plainHttp });
  const original = await addClient(data, { name: 'alice' });
  expect(await access(original)).toBe('200');
  await renewUser(data, 'alice');
  expect(await access(original)).toBe('401 unauthenticated');

  const renewed = Client.fromProfile(data.profile('alice'));
  writeFiles(data.home('alice'), { endless: '' });
  truncateSync(join(data.home('alice'), 'endless'), 1e12);
  const download = await responseTo(renewed.open('GET', '/files/endless').end());
  await removeUser(data, 'alice');
  await addUser(data, { name: 'alice' });
  expect(await access(renewed)).toBe('401 unauthenticated');
  await expect(finished(download.resume())).rejects.toThrow('aborted');
});

test('nobody gets in while the accounts file is damaged', async () => {
  const { client, data } = await serve();
  const intact = readFileSync(data.accounts, 'utf8');
  writeFileSync(data.accounts, '{');
  expect(await access(client)).toBe('500 internal');
  writeFileSync(data.accounts, `\uFEFF${intact.replaceAll('\n', '\r\n')}`);
  expect(await access(client)).toBe('200');
});

test("another site's page cannot use a browser's certificate", async () => {
  const { client, home } = await serve();
  for (const headers of [
    { 'sec-fetch-site': 'cross-site' },
    { 'sec-fetch-site': 'same-site' },
    { origin: 'https://example.org' },
    { origin: 'null' },
  ]) {
    expect(await client.outcome('POST', 'd?mkdir', headers)).toBe('403 cross-site');
  }
  expect(readdirSync(home)).toEqual([]);
  for (const headers of [{ 'sec-fetch-site': 'same-origin' }, { 'sec-fetch-site': 'none' }, { origin: client.url }]) {
    expect(await client.outcome('POST', 'd?mkdir', headers)).toBe('204');
  }
});

test('a public URL keeps the CA and the certificates, and closes the metrics', async () => {
  const first = await serve();
  const { data } = first;
  const read = (user: string, name: string): string => readFileSync(join(data.profile(user), name), 'utf8');
  await addUser(data, { name: 'alice' });
  const [admin, alice] = ['admin', 'alice'].map((user) => ({
    cert: read(user, 'cert.pem'),
    key: read(user, 'key.pem'),
  }));
  const ca = read('admin', 'ca.pem');
  await first.close();

  const { url } = first.client;
  await serve({ data: data.root, port: Number(new URL(url).port), url: 'https://files.example.org' });
  expect(JSON.parse(read('alice', 'profile.json'))).toEqual({ url: 'https://files.example.org', user: 'alice' });
  const metrics = async (identity = {}) =>
    (await new Client(url, { ca, servername: 'files.example.org', ...identity }).send('GET', '/metrics')).outcome;
  expect([await metrics(), await metrics(alice), await metrics(admin)]).toEqual([
    '401 unauthenticated',
    '403 forbidden',
    '200',
  ]);
});

test('secrets are private, and plain HTTP has a token in place of the certificate', async () => {
  const first = await serve();
  const { data } = first;
  for (const path of [
    '.',
    'ca/key.pem',
    'accounts.json',
    'profiles/admin/key.pem',
    'profiles/admin/admin.migprofile',
  ]) {
    expect(statSync(join(data.root, path)).mode & 0o077, path).toBe(0);
  }
  await first.close();
  const { client } = await serve({ data: data.root, plainHttp: true });
  expect(await access(client)).toBe('200');
  expect(existsSync(join(data.profile('admin'), 'key.pem'))).toBe(false);
  const { token } = loadProfile(data.profile('admin'));
  expect(readFileSync(data.accounts, 'utf8')).not.toContain(token);
  expect(await access(new Client(client.url, { token: 'guess' }))).toBe('401 unauthenticated');
});

test('an address that clients could not use is refused', () => {
  expect(new Address({ listen: '::1' }).url(1)).toBe('https://[::1]:1');
  expect(new Address({ listen: '0.0.0.0', url: 'https://localhost:1/' }).isLocal).toBe(false);
  expect(() => new Address({ listen: '::' })).toThrow('say how clients reach it');
  expect(() => new Address({ listen: 'host:80' })).toThrow('the port is --port');
  for (const url of ['host:1', 'http://host', 'https://host/path'])
    expect(() => new Address({ url })).toThrow('--url must');
});
