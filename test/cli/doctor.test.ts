import { expect, test } from 'vitest';
import { mig, serve } from '../server/harness.ts';

test('it says what the machine allows, whether the server answers, and how programs are served', async () => {
  const { data, close } = await serve();
  const env = { MIG_PROFILE: data.profile('admin'), MIG_LISTENER: 'off' };
  const { status, stdout } = await mig(['doctor', '--json', 'cat'], { env });
  const states = Object.fromEntries(JSON.parse(stdout).findings.map(({ subject, state }) => [subject, state]));
  expect({ status, ...states }).toMatchObject({
    status: 0,
    system: 'ok',
    listener: 'limited',
    scratch: 'ok',
    server: 'ok',
    cat: 'ok',
  });

  await close();
  const broken = await mig(['doctor', 'no-such-program'], { env });
  expect(broken).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/^server +broken .*refused\nno-such-program +broken/m),
  });
});
