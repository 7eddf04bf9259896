import type { Lab } from '../lab/lab.ts';
import { Absent, type Process } from '../lab/processes.ts';
import { type Sample, sampleOf } from '../lab/setups.ts';
import type { Route } from '../link/emulator.ts';
import type { Link } from '../link/links.ts';
import type { Workload } from '../workloads/workload.ts';

/** Another way to read remote files. It throws Absent where it cannot run, or takes longer than `patience` seconds. */
export interface Peer {
  name: string;
  run(lab: Lab, link: Link, workload: Workload, patience: number): Promise<Sample>;
}

/** Leaves out, with a note, what this machine cannot do. */
export async function unlessAbsent<T>(lab: Lab, what: string, work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Absent)) throw error;
    lab.notes.add(`Not measured: ${what} (${error.message}).`);
    return undefined;
  }
}

/** A peer's bytes are counted on the link, so they include its protocol's. */
export async function samplePeer(route: Route, patience: number, start: () => Process): Promise<Sample> {
  const before = await route.bytesDown();
  let timer: NodeJS.Timeout | undefined;
  let gaveUp = false;
  try {
    const sample = await sampleOf(() => {
      const program = start();
      timer = setTimeout(() => (gaveUp = program.child.kill('SIGKILL')), patience * 1000);
      return program;
    });
    const after = await route.bytesDown();
    return { ...sample, bytesMoved: after === undefined ? undefined : after - (before ?? 0) };
  } catch (error) {
    throw gaveUp ? new Absent(`stopped after ${patience} s`) : error;
  } finally {
    clearTimeout(timer);
  }
}
