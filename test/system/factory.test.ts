import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { freePort } from '../../server/system/free-port.ts';
import { md5 } from '../jobs.ts';
import { mig } from '../server/harness.ts';
import { BIG, commandLines, factorySite, SLOWLY, startDaemon } from './factory-harness.ts';
import { AS_NOBODY, need, needRoot } from './needs.ts';
import { startSlurm } from './slurm.ts';

const LONG_MS = 400_000;
const slurmEntry = (rest = '') =>
  `[entry.short]\nlauncher = "slurm"\ntime = "30m"\ncores = 2\nmemory = "1G"\nidle = "2s"\n${rest}`;

async function expectRightReads(site, ids: string[]) {
  const results = [];
  for (const [index, id] of ids.entries()) {
    const result = await site.result(id);
    const digest = md5(BIG.subarray(index * 300_000, index * 300_000 + 1000));
    expect(result).toMatchObject({ state: 'FINISHED', stdout: `${digest}  -\n` });
    expect(result.statistics.bytesFetched).toBeLessThan(BIG.length / 50);
    results.push(result);
  }
  return results;
}

test(
  '200 jobs on an empty grid run through Slurm, scancel loses none, and the allocations end',
  async () => {
    const slurm = await startSlurm();
    const site = await factorySite(slurm.env);
    const factory = site.start(slurmEntry('partition = "short"\naccount = "physics"\nmax-pilots = 4'));
    await expect.poll(() => factory.log, SLOWLY).toContain('supplying');
    await sleep(2000);
    expect(slurm.queue('-t', 'all')).toEqual([]);

    const ids = await site.submitReaders(200, 0.3);
    await expect
      .poll(async () => (await site.resource()).pilots.filter(({ running }) => running > 0), SLOWLY)
      .toHaveLength(2);
    const [{ capacity }] = (await site.resource()).pilots;
    expect(capacity).toMatchObject({ cpus: 2, memoryBytes: 2 ** 30 });
    expect(capacity.seconds).toBeGreaterThan(20 * 60);
    expect(capacity.seconds).toBeLessThan(30 * 60);
    expect(slurm.queue()).toHaveLength(4);
    const [busy] = slurm.queue('-t', 'running');
    const listing =
      slurm.run('scontrol', 'show', 'job', busy) + slurm.run('scontrol', 'write', 'batch_script', busy, '-');
    expect(listing).toMatch(/UserId=nobody.*Account=physics.*mig_fetch/s);
    expect(listing + commandLines() + factory.log).not.toContain(site.token);
    slurm.run('scancel', busy);

    const results = await expectRightReads(site, ids);
    expect(results.filter(({ attempts }) => attempts > 1).length).toBeGreaterThan(0);
    await expect.poll(() => slurm.queue(), SLOWLY).toEqual([]);
    await expect
      .poll(() => readdirSync(join(site.factoryHome, '.local/state/mig/factory/site/logs')), SLOWLY)
      .toEqual([]);
    expect((await site.resource()).problems).toEqual([]);
    factory.child.kill();
    expect(await factory.exited).toBe(0);
    console.log({
      pilots: slurm.queue('-t', 'all').length,
      runAgain: results.filter(({ attempts }) => attempts > 1).length,
    });
  },
  LONG_MS,
);

test(
  'from cron, it keeps to its bounds, withdraws pilots that are not needed, and backs off from dying ones',
  async () => {
    const slurm = await startSlurm();
    const site = await factorySite(slurm.env);
    const closed = slurmEntry('partition = "closed"\nmax-queued = 3');
    await site.submit('true', { needs: { cpus: 3 } });
    await site.submit('true', { needs: { seconds: 3600 } });
    expect(await site.once(closed)).toEqual({ status: 0, log: '' });

    const ids = await site.submitReaders(20);
    for (let round = 0; round < 2; round++) await site.once(closed);
    expect(slurm.queue()).toHaveLength(3);
    await expect
      .poll(() => site.once(closed).then(site.resource), SLOWLY)
      .toMatchObject({ problems: [expect.stringContaining('PartitionDown')] });
    for (const id of ids) await site.jobs.change(id, 'freeze');
    await site.once(closed);
    expect(slurm.queue()).toEqual([]);
    await site.once(closed);
    expect((await site.resource()).problems).toEqual([]);

    for (const id of ids) await site.jobs.change(id, 'thaw');
    writeFileSync(join(site.factoryHome, 'gpu.sh'), '#!/bin/sh\r\necho "no GPU\'s here"\r\nexit 3\r\n');
    const factory = site.start(slurmEntry('checks = ["gpu.sh"]\nmax-queued = 2'));
    await expect.poll(() => factory.log, SLOWLY).toContain('No pilot is started until');
    await sleep(5000);
    expect(slurm.queue('-t', 'all', '-p', 'short')).toHaveLength(2);
    const { stdout } = await mig(['resource', 'list'], { env: { MIG_PROFILE: site.profile } });
    expect(stdout).toMatch(/no GPU's here.*the check gpu.sh failed on .* with status 3/);
    expect((await site.once(slurmEntry())).log).toContain('another factory');

    factory.child.kill('SIGKILL');
    await factory.exited;
    const refused = await site.once(slurmEntry('partition = "absent"').replace('short', 'other'));
    expect(refused.log).toMatch(/cannot start a pilot: .*invalid partition/i);
  },
  LONG_MS,
);

test(
  'jobs run through ssh on a host whose key is pinned, and not on one whose key has changed',
  async () => {
    needRoot();
    need({ '/usr/sbin/sshd': 'openssh-server', ssh: 'openssh-client' });
    const site = await factorySite();
    const at = (name: string) => join(site.factoryHome, name);
    const [port, deadPort] = [await freePort(), await freePort()];
    for (const key of ['host', 'other', 'my key'])
      execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', at(key)]);
    const pin = (key: string) =>
      writeFileSync(at('known hosts'), `[127.0.0.1]:${port} ${readFileSync(at(`${key}.pub`))}`);
    mkdirSync(at('remote'));
    // Only this sshd sees an account that can log in.
    writeFileSync(at('passwd'), `pilot:NP:65534:65534::${at('remote')}:/bin/sh\n`);
    const settings = [
      'ListenAddress=127.0.0.1',
      `Port=${port}`,
      `HostKey=${at('host')}`,
      `AuthorizedKeysFile="${at('my key.pub')}"`,
      'StrictModes=no',
      'AuthenticationMethods=publickey',
      'PidFile=none',
    ];
    execFileSync('chown', ['-R', 'nobody:', site.factoryHome]);
    const sshd = startDaemon([
      ...['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" /etc/passwd && exec "$@"', at('passwd')],
      ...[
        ...AS_NOBODY,
        '/usr/sbin/sshd',
        '-D',
        '-e',
        '-f',
        '/dev/null',
        ...settings.flatMap((setting) => ['-o', setting]),
      ],
    ]);
    await expect.poll(() => sshd.log, SLOWLY).toContain('Server listening');
    const entry = (name: string) =>
      `[entry.${name}]\nlauncher = "ssh"\nhosts = ["127.0.0.1:${deadPort}", "pilot@127.0.0.1:${port}"]\nknown-hosts = "known hosts"\nidentity = "my key"\nidle = "5s"\nmax-pilots = 1\n`;

    const ids = await site.submitReaders(20);
    pin('other');
    expect((await site.once(entry('changed'))).log).toContain('Host key verification failed');
    expect(existsSync(at('remote/.local'))).toBe(false);

    pin('host');
    expect((await site.once(entry('lab'))).log).toMatch(/pilot@127.0.0.1:\d+: started/);
    await expect.poll(async () => (await site.resource()).pilots, SLOWLY).toHaveLength(1);
    expect(commandLines()).not.toContain(site.token);
    await expectRightReads(site, ids);
    await expect.poll(async () => (await site.once(entry('lab'))).log, SLOWLY).toContain('has ended');
    expect(readdirSync(at('remote/.local/state/mig/pilots'))).toEqual([]);
    expect((await site.resource()).problems).toContainEqual(expect.stringMatching(/^lab 127.*Connection refused/));
  },
  LONG_MS,
);

test(
  'jobs that the pilots turn out not to suit cause no stream of pilots, and hold up no others',
  async () => {
    const slurm = await startSlurm();
    const site = await factorySite(slurm.env);
    const started = () => slurm.queue('-t', 'all').length;
    await site.submit('true', { needs: { diskBytes: 2 ** 50 } });
    const factory = site.start(`state = "odd %j"\n${slurmEntry()}`);
    await expect.poll(() => factory.log, SLOWLY).toContain('has ended');
    await sleep(3000);
    expect(started()).toBe(1);

    // The factory expects a little less time than a real pilot has.
    await site.submit('true', { requirements: 'other.MaxTime < 1500' });
    await expect.poll(() => factory.log, SLOWLY).toContain('took none of the waiting jobs');
    await sleep(3000);
    expect(started()).toBe(2);
    await expectRightReads(site, await site.submitReaders(1));
  },
  LONG_MS,
);
