import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { z } from 'zod';
import type { ResourceKey } from '../../protocol/jobs/api.ts';
import { startCommand } from '../../protocol/jobs/bootstrap.ts';
import { Authority } from '../../server/auth/authority.ts';
import { configSchema, readConfig } from '../../server/config.ts';
import { DataFolder } from '../../server/data-folder.ts';
import { withDefaults } from '../../server/jobs/settings.ts';
import { gridAt, startGrid } from './grid-harness.ts';
import { Client, mig, scratchFolder, serve, spawnServer, writeFiles } from './harness.ts';

const manual = (name: string): string => readFileSync(new URL(`../../docs/${name}`, import.meta.url), 'utf8');

function configFile(content: string | Buffer): string {
  const folder = scratchFolder();
  writeFiles(folder, { 'mig.toml': content });
  return join(folder, 'mig.toml');
}

test('the manual lists every setting, and its defaults are the real ones', () => {
  const rows = [...manual('configuration.md').matchAll(/^\| `([a-z.-]+)` +\| (?:`([^`]+)`)?/gm)];
  const { properties = {} } = z.toJSONSchema(configSchema, { io: 'input' });
  const settings = Object.entries(properties).flatMap(([name, schema]) =>
    typeof schema === 'object' && schema.properties
      ? Object.keys(schema.properties).map((key) => `${name}.${key}`)
      : name,
  );
  expect(rows.map(([, name]) => name).sort()).toEqual(settings.sort());
  const defaults = readConfig(
    configFile(rows.map(([, name, value]) => (value ? `${name} = ${value}\n` : '')).join('')),
  );
  expect(withDefaults(defaults)).toEqual(withDefaults({}));
  readConfig(configFile(/```toml\n([^`]+)/.exec(manual('configuration.md'))?.[1] ?? '?'));
});

test('a file saved on Windows means the same, and its paths start from its own folder', () => {
  const path = configFile(
    '\uFEFFdata = "d"\r\nlease = "90 s" # brief\r\nport = "80"\r\nlog-level = "WARN"\r\n[jobs]\r\nmax-log-size = "1 MiB"\r\n',
  );
  expect(readConfig(path)).toEqual({
    data: join(path, '../d'),
    leaseMs: 90_000,
    port: 80,
    logLevel: 'warn',
    logBytes: 1024 ** 2,
  });
});

test.each([
  ['prot = 1', 'has no setting "prot"'],
  ['[jobs]\nlease = "1m"', 'jobs has no setting "lease"'],
  ['lease = 60', 'lease takes a time'],
  ['lease = "60"', 'lease takes a time'],
  ['port = 70000', 'port takes a number from 0 to 65535'],
  ['\nurl = https://x', 'mig.toml:2:'],
  ['[tls]\ncertificate = "c.pem"', 'tls.key is required'],
  ['[webhooks]\nhosts = ["https://example.org/"]', 'webhooks.hosts takes HOST'],
  ['[mail]\nserver = "example.org"\nfrom = "a@b"', 'mail.server takes'],
  [Buffer.from('\uFEFFport = 1', 'utf16le'), 'UTF-8'],
])('the setting %j is refused by name', (content, cause) => {
  expect(() => readConfig(configFile(content))).toThrow(cause);
});

test('mig serve checks and follows its file, and options go before it', async () => {
  const path = configFile('port = 1\ndata = "unused"\n[jobs]\nmax-unfinished = 1\n');
  expect(await mig(['serve', '--config', path, '--check'])).toMatchObject({ status: 0 });
  expect((await mig(['serve', '--check', '--lease', '0s'])).stderr).toContain('--lease takes a time');
  const { admin } = gridAt(await spawnServer(join(scratchFolder(), 'data'), ['--config', path]));
  await admin.submit();
  expect((await admin.offer()).outcome).toBe('429 queue-full');
});

test("with the operator's own certificate, profiles and start commands verify the server by its root", async () => {
  const folder = scratchFolder();
  const campus = await Authority.loadOrCreate(DataFolder.create(join(folder, 'campus')));
  const [right, wrong] = [await campus.issueForServer(['127.0.0.1']), await campus.issueForServer(['example.org'])];
  writeFiles(folder, {
    cert: right.cert,
    key: right.key,
    root: campus.pem,
    'wrong-cert': wrong.cert,
    'wrong-key': wrong.key,
  });
  const tls = (certificate: string, key: string, authority?: string) => ({
    tls: {
      certificate: join(folder, certificate),
      key: join(folder, key),
      authority: authority && join(folder, authority),
    },
  });
  await expect(serve(tls('cert', 'key'))).rejects.toThrow('set tls.authority');
  await expect(serve(tls('cert', 'wrong-key', 'root'))).rejects.toThrow('is not the key');
  await expect(serve(tls('wrong-cert', 'wrong-key', 'root'))).rejects.toThrow('not for 127.0.0.1');

  const first = await serve();
  await first.close();
  const { admin, addUser, data, client } = await startGrid({ data: first.data.root, ...tls('cert', 'key', 'root') });
  await (await addUser('bob')).submit();
  const { token, command } = await admin.call<ResourceKey>('POST', 'resources', { name: 'lab' });
  const trusted = readFileSync(join(data.profile('admin'), 'ca.pem'), 'utf8');
  expect(command).toBe(startCommand(client.url, trusted, token));
  expect((await new Client(client.url, { ca: campus.pem }).send('GET', '/pilot/start.sh')).text).toContain(
    campus.pem.trim(),
  );
});

test('the OpenAPI description needs no credentials, and it and the manual cover the same requests', async () => {
  const { client } = await serve({ plainHttp: true });
  const { openapi, paths } = JSON.parse((await new Client(client.url, {}).send('GET', '/api/openapi.json')).text);
  expect(openapi).toBe('3.1.0');
  expect(paths['/api/jobs'].post.requestBody.content['application/json'].schema.properties.jobs.items.required).toEqual(
    ['commands'],
  );
  const described = Object.entries<object>(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const listed = Array.from(manual('api.md').matchAll(/^\| `([A-Z]+ \/api\/[^`?]+)/gm), ([, request]) => request);
  expect(described.sort()).toEqual(listed.sort());
});
