import { accessSync, constants, linkSync, mkdtempSync, rmSync, statfsSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { WHY_BYPASSING } from '../preload/bypass.ts';
import { BYPASS, STATE_FOLDER_PREFIX } from '../preload/layout.ts';
import { makeSocketInode } from '../preload/libc.ts';
import { describeMachine, examineProgram } from '../preload/machine.ts';
import { attempt } from '../preload/workspace/state-folder.ts';
import { codeOf, messageOf } from '../protocol/errors.ts';
import { Home } from '../protocol/home.ts';
import { HttpClient } from '../protocol/http/client.ts';
import type { Machine } from '../protocol/jobs/pilot.ts';
import { loadProfile } from '../protocol/profile.ts';
import { formatSize } from '../protocol/units.ts';
import { printColumns } from './columns.ts';
import { printable } from './files/text.ts';

const ROUND_TRIPS = 5;

interface Finding {
  subject: string;
  /** `limited` costs speed or safety, and `broken` stops jobs. */
  state: 'ok' | 'limited' | 'broken';
  detail: string;
}

function aboutMachine({ linux, glibc, listener, landlock }: Machine): Finding[] {
  const why =
    process.env.MIG_LISTENER === 'off'
      ? 'MIG_LISTENER is off'
      : 'it needs Linux 5.19, and a container that allows seccomp and ptrace calls';
  const kept = landlock >= 6 ? 'files and signals' : 'files; signals need Linux 6.12';
  return [
    {
      subject: 'system',
      state: Number(glibc.split('.')[1]) >= 28 ? 'ok' : 'broken',
      detail: `Linux ${linux}, glibc ${glibc} (2.28 is needed)`,
    },
    listener
      ? { subject: 'listener', state: 'ok', detail: 'static and Go programs read on demand' }
      : {
          subject: 'listener',
          state: 'limited',
          detail: `inputs are fetched whole for static and Go programs: ${why}`,
        },
    landlock >= 2
      ? {
          subject: 'Landlock',
          state: landlock >= 6 ? 'ok' : 'limited',
          detail: `version ${landlock}: a pilot confines jobs' ${kept}`,
        }
      : {
          subject: 'Landlock',
          state: 'limited',
          detail: 'a pilot cannot confine jobs: it needs Linux 5.19 with Landlock enabled',
        },
  ];
}

function aboutFolder(subject: string, folder: string): Finding {
  let trial: string | undefined;
  try {
    trial = mkdtempSync(join(folder, STATE_FOLDER_PREFIX));
    makeSocketInode(join(trial, 'a'), 0o600);
    linkSync(join(trial, 'a'), join(trial, 'b'));
    const { bavail, bsize } = statfsSync(folder);
    return { subject, state: 'ok', detail: `${folder} can hold inputs, and has ${formatSize(bavail * bsize)} free` };
  } catch (error) {
    return {
      subject,
      state: subject === 'here' ? 'limited' : 'broken',
      detail: `${folder} cannot hold inputs (${codeOf(error)})`,
    };
  } finally {
    if (trial) rmSync(trial, { recursive: true });
  }
}

async function aboutServer(): Promise<Finding> {
  const subject = 'server';
  try {
    const profile = loadProfile();
    const client = new HttpClient({ profile, patienceMs: 2000, notify: () => {} });
    const home = new Home(client, profile.url);
    const times: number[] = [];
    for (let trip = 0; trip < ROUND_TRIPS; trip++) {
      const began = performance.now();
      await home.list('', 'self');
      times.push(performance.now() - began);
    }
    client.close();
    return {
      subject,
      state: 'ok',
      detail: `${profile.url} accepts your profile; a round trip takes ${Math.min(...times).toFixed(1)} ms`,
    };
  } catch (error) {
    return { subject, state: codeOf(error) === 'no-profile' ? 'limited' : 'broken', detail: messageOf(error) };
  }
}

async function aboutProgram(name: string, { listener }: Machine): Promise<Finding> {
  const candidates = name.includes('/')
    ? [name]
    : (process.env.PATH ?? '').split(':').map((folder) => join(folder, name));
  const path = candidates.find((file) => attempt(() => accessSync(file, constants.X_OK) ?? statSync(file).isFile()));
  if (!path) return { subject: name, state: 'broken', detail: 'there is no such program, or it is not executable' };
  const verdict = await examineProgram(path);
  if (verdict === BYPASS.NONE)
    return { subject: name, state: 'ok', detail: `${path} loads the shim, and reads on demand` };
  const reason = `${path} ${WHY_BYPASSING[verdict]}`;
  return listener && verdict < BYPASS.FOREIGN
    ? {
        subject: name,
        state: 'ok',
        detail: `${reason}, so it reads on demand through the listener; what it maps is fetched whole`,
      }
    : { subject: name, state: 'limited', detail: `${reason}, so all inputs are fetched before it starts` };
}

export async function doctor(programs: string[], { json }: { json?: boolean }): Promise<void> {
  const machine = await describeMachine();
  const findings = [
    ...aboutMachine(machine),
    aboutFolder('here', process.cwd()),
    aboutFolder('scratch', tmpdir()),
    await aboutServer(),
  ];
  for (const program of programs)
    findings.push(
      await aboutProgram(program, machine).catch((error) => ({
        subject: program,
        state: 'broken' as const,
        detail: messageOf(error),
      })),
    );
  if (json) console.log(JSON.stringify({ machine, findings }));
  else printColumns(findings.map(({ subject, state, detail }) => [subject, state, detail].map(printable)));
  if (findings.some(({ state }) => state === 'broken')) process.exitCode = 1;
}
