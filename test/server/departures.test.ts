import { expect, test } from 'vitest';
import { addUser, removeUser } from '../../server/auth/users.ts';
import { gridAt, startGrid, User } from './grid-harness.ts';
import { Client, serve } from './harness.ts';

test.each(['runs', 'is down'])('a namesake gets nothing of a user who is removed while the server %s', async (when) => {
  let grid = await startGrid();
  const { data } = grid;
  const bob = await grid.addUser('bob');
  await grid.admin.call('PUT', 'groups/lab', { members: ['admin', 'bob'] });
  const pilot = await grid.addPilot({}, { personal: true }, bob);
  await bob.submit({}, 3);
  await pilot.run();
  await pilot.take();

  if (when === 'is down') await grid.close();
  await removeUser(data, 'bob');
  await addUser(data, { name: 'bob' });
  if (when === 'is down') pilot.site = grid = gridAt(await serve({ data: data.root }));

  expect((await pilot.sendPoll()).status).toBe(401);
  const namesake = new User(Client.fromProfile(data.profile('bob')));
  for (const kind of ['jobs', 'groups', 'resources']) expect(await namesake.call('GET', kind)).toEqual({ [kind]: [] });
  expect((await namesake.send('GET', 'jobs/1/logs/stdout')).status).toBe(404);
  expect(await Promise.all(['1', '2', '3'].map((id) => grid.admin.job(id)))).toMatchObject(
    ['FINISHED', 'CANCELED', 'FAILED'].map((state) => ({ state, user: 'bob (removed)' })),
  );

  const id = await namesake.submit();
  await grid.close();
  const { admin } = gridAt(await serve({ data: data.root }));
  expect(await admin.call('PUT', 'groups/lab', { members: ['bob'] })).toMatchObject({ members: ['bob'] });
  expect(await admin.job(id)).toMatchObject({ state: 'QUEUED', user: 'bob' });
});
