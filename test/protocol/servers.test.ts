/** Moving between the servers of one grid. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { HttpClient } from '../../protocol/http/client.ts';
import { JobClient } from '../../protocol/jobs/client.ts';
import { Directions } from '../../server/cluster/directions.ts';

async function server(answer = (_request, _response) => {}) {
  const mock = { url: '', requests: 0, answer };
  const listener = createServer((request, response) => {
    mock.requests++;
    mock.answer(request, response);
    response.end('{"id":"1"}');
  }).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  onTestFinished(() => void listener.close().closeAllConnections());
  return Object.assign(mock, { url: `http://127.0.0.1:${listener.address().port}` });
}

function clientOf(url: string) {
  const profile = { url, token: 't', servers: [] };
  const client = new HttpClient({ profile, patienceMs: 20_000, notify: () => {} });
  onTestFinished(() => client.close());
  return { profile, ask: () => new JobClient(client, url).last() };
}

test('an overloaded server sends a few clients to one with room', async () => {
  const [busy, idle] = [await server(), await server()];
  const roster = { own: { url: busy.url, load: 0.5 }, others: [{ url: idle.url, load: 0.1 }], onBeat: () => {} };
  const directions = new Directions(roster);
  busy.answer = (request, response) => directions.addTo(request, response);
  const clients = Array.from({ length: 10 }, () => clientOf(busy.url));
  for (const load of [0.5, 1, 0.5]) {
    roster.own.load = load;
    directions.update();
    for (const { ask } of clients) await ask();
  }
  expect([busy.requests, idle.requests]).toEqual([26, 4]);
});

test('a client leaves a server that answers 503, and learns only origins of its own scheme', async () => {
  const other = await server();
  const first = await server((_, response) =>
    response.setHeader('mig-servers', `${other.url} https://a.invalid ${other.url}/x`),
  );
  const { ask, profile } = clientOf(first.url);
  await ask();
  expect(profile.servers).toEqual([first.url, other.url]);
  first.answer = (_, response) => (response.statusCode = 503);
  await ask();
  expect(profile.servers).toEqual([other.url, first.url]);
});

test('behind one address, a connection that answers 503 is not used again', async () => {
  let ailing: unknown;
  const balancer = await server(({ socket }, response) => {
    ailing ??= socket;
    if (socket === ailing) response.statusCode = 503;
  });
  await clientOf(balancer.url).ask();
  expect(balancer.requests).toBe(2);
});
