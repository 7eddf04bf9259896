/** A job's processes, as /proc shows them. */
import { readdirSync, readFileSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { constants } from 'node:os';
import { attempt } from '../preload/workspace/state-folder.ts';

/** All jobs on this pilot share one look at /proc for this long. */
const SNAPSHOT_MS = 100;

/** No program can act on these, so they are meant for the whole job. */
const FOR_ALL = ['SIGKILL', 'SIGSTOP', 'SIGCONT'];

const read = (pid: number | string, file: string): string =>
  attempt(() => readFileSync(`/proc/${pid}/${file}`, 'latin1')) ?? '';

function kibibytes(text: string, pattern: RegExp): number {
  return 1024 * [...text.matchAll(pattern)].reduce((sum, [, count]) => sum + Number(count), 0);
}

let snapshot = { at: Number.NEGATIVE_INFINITY, children: new Map<number, number[]>() };

/** Parents come before their children. */
export function descendants(root: number, maxAgeMs = SNAPSHOT_MS): number[] {
  if (performance.now() - snapshot.at >= maxAgeMs) {
    snapshot = { at: performance.now(), children: new Map() };
    for (const pid of readdirSync('/proc').filter((name) => /^\d+$/.test(name))) {
      const parent = Number(/^.*\) . (\d+)/s.exec(read(pid, 'stat'))?.[1]);
      if (!snapshot.children.get(parent)?.push(Number(pid))) snapshot.children.set(parent, [Number(pid)]);
    }
  }
  const found = new Set([root]);
  for (const pid of found) for (const child of snapshot.children.get(pid) ?? []) found.add(child);
  return [...found].slice(1);
}

/** Quick. It counts pages that processes share once for each, and leaves out shared memory. */
export function roughMemory(pids: number[]): { own: number; shared: number } {
  const status = pids.map((pid) => read(pid, 'status')).join('');
  return {
    own: kibibytes(status, /^(?:RssAnon|VmSwap):\s+(\d+)/gm),
    shared: kibibytes(status, /^RssShmem:\s+(\d+)/gm),
  };
}

/** Memory in use, with shared pages counted once. Mapped files and our own cache are not the job's. */
export function exactMemory(pids: number[]): number {
  const totals = pids.map((pid) => read(pid, 'smaps_rollup')).join('');
  // Before Linux 5.3 the total is not split by kind.
  const used = totals.includes('Pss_Anon')
    ? /^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)/gm
    : /^(?:Pss|SwapPss):\s+(\d+)/gm;
  const mappings = pids.map((pid) => read(pid, 'smaps')).join('');
  return kibibytes(totals, used) - kibibytes(mappings, /\/memfd:mig-cache .*?^Pss:\s+(\d+)/gms);
}

/** The bytes on one device in files that have no name any more, and that these processes hold open. */
export async function unlinkedBytes(pids: number[], device: number): Promise<number> {
  const byInode = new Map<bigint, number>();
  for (const pid of pids) {
    for (const fd of await readdir(`/proc/${pid}/fd`).catch(() => [])) {
      const stats = await stat(`/proc/${pid}/fd/${fd}`, { bigint: true }).catch(() => undefined);
      if (stats?.nlink === 0n && Number(stats.dev) === device) byInode.set(stats.ino, Number(stats.blocks) * 512);
    }
  }
  return [...byInode.values()].reduce((sum, bytes) => sum + bytes, 0);
}

/** The shell that runs a job's lines is spared unless it traps the signal: it would die of one meant for its program. */
export function signalJob(supervisor: number, script: string, signal: NodeJS.Signals): void {
  const pids = descendants(supervisor, 0);
  const isSpared = (pid: number): boolean => {
    const status = read(pid, 'status');
    const caught = BigInt(`0x${/^SigCgt:\s+(\w+)/m.exec(status)?.[1] ?? 0}`) >> BigInt(constants.signals[signal] - 1);
    return status.includes(`PPid:\t${supervisor}\n`) && read(pid, 'cmdline').includes(script) && (caught & 1n) === 0n;
  };
  const targets = pids.length > 1 && !FOR_ALL.includes(signal) ? pids.filter((pid) => !isSpared(pid)) : pids;
  for (const pid of targets) attempt(() => process.kill(pid, signal));
}

/** How many processes the kernel has killed for lack of memory in our control group, where it has one. */
export function memoryKills(): number {
  const group = /^0::(.*)/m.exec(read('self', 'cgroup'))?.[1];
  return Number(
    /^oom_kill (\d+)/m.exec(attempt(() => readFileSync(`/sys/fs/cgroup${group}/memory.events`, 'latin1')) ?? '')?.[1] ??
      0,
  );
}
