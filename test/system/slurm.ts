/** A Slurm cluster of one node on loopback. */
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { freePort } from '../../server/system/free-port.ts';
import { openFolder, SLOWLY, startDaemon } from './factory-harness.ts';
import { need, needRoot } from './needs.ts';

export async function startSlurm() {
  needRoot();
  need({ munged: 'munge', slurmctld: 'slurmctld', slurmd: 'slurmd', sbatch: 'slurm-client' });
  const folder = openFolder();
  const at = (name: string) => join(folder, name);
  const [host] = hostname().split('.');
  for (const name of ['state', 'spool']) mkdirSync(at(name));
  writeFileSync(at('munge.key'), randomBytes(128), { mode: 0o600 });
  writeFileSync(
    at('slurm.conf'),
    `ClusterName=test
SlurmctldHost=${host}(127.0.0.1)
SlurmctldPort=${await freePort()}
SlurmdPort=${await freePort()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=${at('munge.socket')}
StateSaveLocation=${at('state')}
SlurmdSpoolDir=${at('spool')}
SlurmctldPidFile=${at('slurmctld.pid')}
SlurmdPidFile=${at('slurmd.pid')}
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
NodeName=node NodeHostname=${host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=short Nodes=node Default=YES MaxTime=60 State=UP
PartitionName=closed Nodes=node State=DOWN
`,
  );
  const env = { SLURM_CONF: at('slurm.conf') };
  const run = (program: string, ...args: string[]) =>
    execFileSync(program, args, { env: { ...process.env, ...env }, encoding: 'utf8', stdio: 'pipe' });
  const files = ['key-file=munge.key', 'socket=munge.socket', 'pid-file=munge.pid', 'seed-file=munge.seed'];
  startDaemon(['munged', '--foreground', '--force', ...files.map((file) => `--${file.replace('=', `=${folder}/`)}`)]);
  await expect.poll(() => existsSync(at('munge.socket')), SLOWLY).toBe(true);
  const daemons = [startDaemon(['slurmctld', '-D'], env), startDaemon(['slurmd', '-D', '-N', 'node'], env)];
  const stateOfNode = () => {
    const dead = daemons.find(({ child }) => child.exitCode !== null);
    return dead ? dead.log : run('sinfo', '-h', '-p', 'short', '-o', '%t').trim();
  };
  await expect.poll(stateOfNode, { timeout: 40_000 }).toBe('idle');
  const queue = (...options: string[]) =>
    run('squeue', '-h', '-a', '-o', '%i', ...options)
      .split('\n')
      .filter(Boolean);
  onTestFinished(async () => {
    run('scancel', '--user=nobody');
    await vi.waitUntil(() => queue().length === 0, SLOWLY);
  });
  return { env, run, queue };
}
