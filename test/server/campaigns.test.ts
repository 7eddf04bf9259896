import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { bodyOf, gridAt, logChunk, PATIENTLY, startGrid } from './grid-harness.ts';
import { serve, writeFiles } from './harness.ts';

const job = (line: string, rest = {}) => ({ commands: [line], ...rest });
const sweep = (to: number, rest = {}) => job('run {n}', { each: { n: { from: 1, to } }, ...rest });
const exit = (code: number, stdout = '') => ({
  ending: code ? 'failed' : 'succeeded',
  exitCodes: [code],
  logs: [logChunk(stdout)],
});

function campaignsAt(grid) {
  const { admin } = grid;
  const get = (id: string) => admin.call('GET', `campaigns/${id}`);
  return {
    ...grid,
    get,
    start: async (steps, rest = {}) => (await admin.call('POST', 'campaigns', { campaign: { steps, ...rest } })).id,
    act: (id: string, action: string, body?) => admin.call('POST', `campaigns/${id}/${action}`, body),
    states: async (id: string) => Object.fromEntries((await get(id)).steps.map(({ name, state }) => [name, state])),
    /** Runs jobs until the campaign has ended, and gives their lines. */
    async drive(id: string, pilot, outcome = (_line: string) => exit(0)) {
      const lines: string[] = [];
      while (!(await get(id)).endedAt) {
        for (const assignment of (await pilot.poll({ waitMs: 20 })).assignments) {
          lines.push(assignment.commands[0]);
          bodyOf(await pilot.finish(assignment, outcome(assignment.commands[0])));
        }
      }
      return lines;
    },
  };
}

const begin = async (options = {}) => campaignsAt(await startGrid(options));

describe('a sweep', () => {
  test('keeps a window of its jobs in the queue, and another user does not wait behind it', async () => {
    const { start, get, act, addPilot, addUser } = await begin();
    const id = await start({ s: sweep(30_000) });
    expect(await get(id)).toMatchObject({ state: 'QUEUED', total: 30_000, counts: { QUEUED: 1000, WAITING: 29_000 } });
    const pilot = await addPilot();
    const first = await pilot.take();
    const single = await (await addUser('bo')).submit();
    await pilot.finish(first);
    expect((await pilot.run()).job).toBe(single);
    expect((await get(id)).secondsLeft).toBeGreaterThan(0);
    expect(await act(id, 'cancel')).toMatchObject({ state: 'CANCELED', counts: { FINISHED: 1, CANCELED: 29_999 } });
  });

  test('runs no more at once than it allows, and says so', async () => {
    const { start, addPilot, admin } = await begin();
    const id = await start({ a: sweep(5, { atOnce: 2 }), b: sweep(5) }, { atOnce: 3 });
    const pilot = await addPilot({ capacity: { cpus: 8 } });
    const [first] = await pilot.takeAll(3);
    await pilot.expectNoWork();
    expect((await admin.call('GET', `campaigns/${id}/why`)).summary).toContain('the most that it allows');
    await pilot.finish(first);
    await pilot.take();
    await pilot.expectNoWork();
  });

  test('runs only its failed jobs again, also while it is under way', async () => {
    const { start, get, act, drive, addPilot, admin } = await begin();
    const [id, pilot] = [await start({ s: sweep(6, { atOnce: 1 }) }), await addPilot()];
    await pilot.run(exit(1));
    expect(await act(id, 'resubmit', { failed: true })).toMatchObject({ id, jobs: 1 });
    const lines = await drive(id, pilot, (line) => exit(Number(/[35]/.test(line))));
    expect(lines.sort()).toEqual([1, 2, 3, 4, 5, 6].map((n) => `run ${n}`));
    expect(await get(id)).toMatchObject({ state: 'FAILED', reason: '2 of 6 jobs did not finish' });
    expect((await admin.call('GET', `jobs?campaign=${id}&state=failed`)).jobs).toHaveLength(2);

    for (const _ of [1, 2]) expect((await act(id, 'resubmit', { failed: true, key: 'k' })).jobs).toBe(2);
    expect(await drive(id, pilot)).toEqual(['run 3', 'run 5']);
    expect(await get(id)).toMatchObject({ state: 'FINISHED', total: 6, counts: { FINISHED: 6 } });
    expect((await admin.call('GET', `jobs?campaign=${id}`)).jobs).toHaveLength(6);
    await expect(act(id, 'resubmit', { failed: true })).rejects.toThrow('nothing in campaign');
    expect((await act(id, 'resubmit', {})).id).not.toBe(id);
  });

  test('is refused whole for a missing input, a collision or a full queue', async () => {
    const { start, home, admin } = await begin({ maxPendingPerUser: 10 });
    writeFiles(home, { 'in/1': '', 'in/2': '' });
    await expect(start({ s: sweep(3, { inputs: [{ from: 'in/{n}' }] }) })).rejects.toThrow(
      /job 3 of 3: the input .*in\/3/,
    );
    await expect(start({ s: sweep(3, { outputs: [{ name: 'out' }] }) })).rejects.toThrow('both write');
    await expect(start({ s: job('x', { each: { f: { files: 'no/*' } } }) })).rejects.toThrow(
      'nothing in the home matches',
    );
    await expect(start({ s: job('x') }, { after: ['9'] })).rejects.toThrow('no job or campaign 9');
    expect((await admin.call('GET', 'campaigns')).campaigns).toEqual([]);
    const id = await start({ s: sweep(8, { atOnce: 1 }) });
    await expect(start({ s: sweep(3) })).rejects.toThrow('429');
    await admin.call('POST', `campaigns/${id}/cancel`);
    await start({ s: sweep(10) });
  });

  test('is closed to other users', async () => {
    const { start, addUser } = await begin();
    const [id, other] = [await start({ s: sweep(2) }), await addUser('bo')];
    const requests = [
      ['GET', `campaigns/${id}`],
      ['GET', `campaigns/${id}/why`],
      ['GET', `jobs?campaign=${id}`],
      ['POST', `campaigns/${id}/cancel`],
      ['POST', `campaigns/${id}/resubmit`],
      ['GET', 'last'],
    ];
    for (const [method, path] of requests) expect((await other.send(method, path)).status, path).toBe(404);
    expect((await other.send('POST', 'campaigns', { campaign: { after: [id], steps: { s: job('x') } } })).status).toBe(
      400,
    );
  });
});

describe('a workflow', () => {
  const branches = {
    a: job('a'),
    good: job('good', { after: ['a'] }),
    bad: job('bad', { after: [{ step: 'a', on: 'failure' }] }),
    three: job('three', { when: 'a.exitCode == 3' }),
    later: job('later', { after: ['good'] }),
    always: job('always', { after: [{ step: 'later', on: 'either' }] }),
  };

  test.each([
    [0, false, 'FINISHED', 'a always good later'],
    [1, false, 'FAILED', 'a always bad'],
    [3, false, 'FAILED', 'a always bad three'],
    [1, true, 'FINISHED', 'a always bad good later'],
  ])('whose first step gives %i, with mayFail %s, is %s after %s', async (code, mayFail, state, ran) => {
    const { start, get, drive, addPilot } = await begin();
    const id = await start({ ...branches, a: job('a', { mayFail }) });
    const lines = await drive(id, await addPilot(), (line) => exit(line === 'a' ? code : 0));
    expect([(await get(id)).state, lines.sort().join(' ')]).toEqual([state, ran]);
  });

  test('resumes from where it failed', async () => {
    const { start, states, act, drive, addPilot } = await begin();
    const [id, pilot] = [await start(branches), await addPilot()];
    await drive(id, pilot, (line) => exit(Number(line === 'good')));
    await act(id, 'resubmit', { failed: true });
    expect(await drive(id, pilot)).toEqual(['good', 'later', 'always']);
    expect(await states(id)).toMatchObject({ a: 'FINISHED', bad: 'SKIPPED', always: 'FINISHED' });
  });

  test.each([
    ['real(output) < 0.3', [0, 0, 0, 0], 'FINISHED', 4],
    ['exitCode == 0', [1, 1, 0], 'FINISHED', 3],
    ['loop.exitCode == 3', [0, 3], 'FINISHED', 2],
    ['round == 3', [0, 1], 'FAILED', 2],
    ['false', [0, 0, 0, 0, 0], 'FAILED', 5],
  ])('repeats until %s', async (until, codes, state, round) => {
    const { start, get, drive, addPilot } = await begin();
    const id = await start({ loop: job('{round}', { repeat: { until, atMost: 5 } }) });
    const lines = await drive(id, await addPilot(), (line) =>
      exit(codes[Number(line) - 1], `log\n${1 / Number(line)}\n`),
    );
    expect(lines).toHaveLength(round);
    expect(await get(id)).toMatchObject({ state, steps: [{ round }] });
  });

  test('does not take a job that failed with exit code 0 for a success', async () => {
    const { start, get, drive, addPilot } = await begin();
    const id = await start({ fit: job('fit', { repeat: { until: 'exitCode == 0', atMost: 2 } }) });
    await drive(id, await addPilot(), () => ({ ...exit(0), ending: 'failed' }));
    expect(await get(id)).toMatchObject({ state: 'FAILED', steps: [{ round: 2 }] });
  });

  test("lets no job replace another's result through a wildcard, unless it follows that job", async () => {
    const { start, addPilot, read } = await begin();
    const outputs = [{ name: 'part*' }];
    await start({ a: sweep(2, { outputs }), b: job('b', { outputs, after: [{ step: 'a', on: 'either' }] }) });
    const pilot = await addPilot();
    for (const [text, outcome] of [
      ['one', '200'],
      ['two', '409 exists'],
      ['later', '200'],
    ]) {
      const assignment = await pilot.take();
      expect((await pilot.finish(assignment, await pilot.stage(assignment, { part1: text }))).outcome).toBe(outcome);
      if (outcome !== '200') await pilot.finish(assignment, exit(1));
      expect(read('part1')).toBe(text === 'two' ? 'one' : text);
    }
  });

  test('sweeps over the files that an earlier step made', async () => {
    const { start, get, addPilot } = await begin();
    const id = await start({
      split: job('split', { outputs: [{ name: 'parts', to: '+CAMPAIGNID+' }] }),
      each: job('read {f:base}', { after: ['split'], each: { f: { files: 'c1/*' } }, inputs: [{ from: '{f}' }] }),
    });
    const pilot = await addPilot({ capacity: { cpus: 2 } });
    const split = await pilot.take();
    bodyOf(await pilot.finish(split, await pilot.stage(split, { 'c1/a b': '1', 'c1/c*': '2' })));
    const readers = (await pilot.takeAll(2)).map(
      ({ commands, inputs }) => `${commands} ${inputs.map(({ path }) => path)}`,
    );
    expect(readers.sort()).toEqual(["read 'a b' c1/a b", "read 'c*' c1/c*"]);
    expect((await get(id)).total).toBe(3);
  });

  test('is frozen, thawed and cancelled as a whole', async () => {
    const { start, act, get, addPilot, drive } = await begin();
    const [id, pilot] = [await start({ a: sweep(2), b: job('b', { after: ['a'] }) }), await addPilot()];
    const running = await pilot.take();
    expect(await act(id, 'freeze')).toMatchObject({ state: 'FROZEN', counts: { EXECUTING: 1, FROZEN: 1, WAITING: 1 } });
    await pilot.finish(running, { ending: 'preempted', exitCodes: [] });
    await pilot.expectNoWork();
    expect((await act(id, 'thaw')).state).toBe('EXECUTING');
    await pilot.run();
    const last = await pilot.take();
    expect(await act(id, 'cancel')).toMatchObject({ state: 'CANCELED', counts: { FINISHED: 1, CANCELED: 2 } });
    expect((await pilot.poll()).revoked).toEqual([last.attempt]);
    pilot.holding.clear();
    await act(id, 'resubmit', { failed: true });
    expect(await drive(id, pilot)).toEqual([last.commands[0], 'b']);
    expect((await get(id)).state).toBe('FINISHED');
  });

  test('expires', async () => {
    const { start, admin } = await begin();
    const id = await start({ a: sweep(2) }, { expires: new Date(Date.now() + 1500).toISOString() });
    expect(await admin.call('GET', `campaigns/${id}?wait=30`)).toMatchObject({
      state: 'EXPIRED',
      counts: { CANCELED: 2 },
    });
  });

  test('waits for other jobs and campaigns, and fails with them', async () => {
    const { start, get, act, admin, addPilot, drive } = await begin();
    const first = await start({ s: job('first') }, { after: [await admin.submit()] });
    const second = await start({ s: job('second') }, { after: [first] });
    expect(await admin.call('GET', 'last')).toEqual({ id: second });
    const pilot = await addPilot({ capacity: { cpus: 4 } });
    expect(await drive(second, pilot, (line) => exit(Number(line === 'first')))).toEqual(['true', 'first']);
    expect(await get(second)).toMatchObject({
      state: 'FAILED',
      reason: `it waited for ${first}, which ended as FAILED`,
    });
    await expect(act(second, 'resubmit', { failed: true })).rejects.toThrow(`resubmit --failed ${first}`);
    for (const id of [first, second]) await act(id, 'resubmit', { failed: true });
    expect(await drive(second, pilot)).toEqual(['first', 'second']);
  });

  test('runs each job to its end once and in order, whatever is done to it and to the server', async () => {
    let grid = await begin();
    const pilot = await grid.addPilot({ capacity: { cpus: 3 } });
    const deeds = fc.array(
      fc.constantFrom('finish', 'finish', 'finish', 'fail', 'freeze', 'thaw', 'cancel', 'resume', 'restart'),
      { minLength: 25, maxLength: 25 },
    );
    for (const plan of fc.sample(deeds, { seed: 3, numRuns: 5 })) {
      const step = (name: string, rest = {}) => sweep(4, { commands: [`${name} {n}`], ...rest });
      const id = await grid.start({
        a: step('a', { atOnce: 2 }),
        b: step('b', { after: ['a'] }),
        c: step('c', { after: ['b'] }),
      });
      const [finished, held] = [[] as string[], []];
      const end = async (code: number) => {
        const { assignments, revoked } = await pilot.poll({ waitMs: 10 });
        for (const attempt of revoked) pilot.holding.delete(attempt);
        held.push(...assignments);
        const assignment = held.shift();
        if (assignment && (await pilot.finish(assignment, exit(code))).status === 200 && !code)
          finished.push(assignment.commands[0]);
      };
      const ask = (action: string, body?) => grid.admin.send('POST', `campaigns/${id}/${action}`, body);
      for (const deed of [...plan, 'thaw', 'resume']) {
        if (deed === 'finish' || deed === 'fail') await end(Number(deed === 'fail'));
        else if (deed === 'restart') {
          await grid.close();
          pilot.site = await serve({ data: grid.data.root });
          grid = campaignsAt(gridAt(pilot.site));
        } else
          expect([200, 409]).toContain(
            (await (deed === 'resume' ? ask('resubmit', { failed: true }) : ask(deed))).status,
          );
        expect((await grid.get(id)).total).toBe(12);
      }
      await expect.poll(async () => end(0).then(async () => (await grid.get(id)).state), PATIENTLY).toBe('FINISHED');
      expect(finished.map((line) => line[0]).join(''), plan.join()).toBe('aaaabbbbcccc');
      expect(new Set(finished).size).toBe(12);
    }
  });
});

test('an ended campaign is forgotten with its jobs, and one under way keeps all of its own', async () => {
  const { start, admin, addPilot } = await begin({ keepJobsMs: 100 });
  const pilot = await addPilot();
  await start({ s: sweep(2) });
  const kept = await pilot.run();
  await pilot.poll();
  const gone = await start({ s: job('x') });
  await admin.call('POST', `campaigns/${gone}/cancel`);
  await expect.poll(async () => (await admin.call('GET', 'jobs')).jobs.length, PATIENTLY).toBe(2);
  expect((await admin.send('GET', `campaigns/${gone}`)).status).toBe(404);
  expect((await admin.job(kept.job)).state).toBe('FINISHED');
});
