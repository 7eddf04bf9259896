import { existsSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { MigError, messageOf } from '../../protocol/errors.ts';
import type { ResourceInfo, ResourceKey } from '../../protocol/jobs/api.ts';
import type { ResourceChange } from '../../protocol/jobs/client.ts';
import type { FactoryKey } from '../../protocol/jobs/factory.ts';
import { describeNeeds, localTime } from './render.ts';
import type { JobSession, Work } from './session.ts';

interface ResourceOptions {
  personal?: boolean;
  group?: string[];
  everyone?: boolean;
  sandbox?: boolean;
  minPrice?: string;
  keyFile?: string;
}

function printKey(session: JobSession, key: ResourceKey): void {
  session.print([key], () => [[key.command]]);
  if (process.stdout.isTTY && !session.json) {
    session.notify(`run that on each node of ${key.name}. Keep it secret; mig resource renew ${key.name} replaces it`);
  }
}

/** A token is shown once, so the file must be known to be writable before it is asked for. */
async function deliverKey(
  session: JobSession,
  file: string | undefined,
  issue: () => Promise<ResourceKey>,
): Promise<void> {
  if (file === undefined) return printKey(session, await issue());
  const draft = `${file}.${process.pid}`;
  try {
    if (statSync(file, { throwIfNoEntry: false })?.isFile() === false) throw new Error('it is not a file');
    writeFileSync(draft, '', { mode: 0o600, flag: 'wx' });
  } catch (error) {
    throw new MigError('bad-file', `cannot write the key to ${file}: ${messageOf(error)}`);
  }
  try {
    const { name, url, ca, token } = await issue();
    writeFileSync(draft, `${JSON.stringify({ version: 1, name, url, ca, token } satisfies FactoryKey, null, 2)}\n`);
    renameSync(draft, file);
    session.print([{ name, keyFile: file }], () => [[`Wrote the key of ${name} to ${file}. Keep it secret.`]]);
  } finally {
    rmSync(draft, { force: true });
  }
}

export const add: Work<ResourceOptions> = async (
  session,
  [name = ''],
  { personal, group, sandbox, minPrice, keyFile },
) => {
  if (keyFile !== undefined && existsSync(keyFile))
    throw new MigError('exists', `${keyFile} exists; choose another name`);
  await deliverKey(session, keyFile, () =>
    session.api.addResource({ name, personal, groups: group, sandbox, minPrice }),
  );
};

export const renew: Work<ResourceOptions> = (session, [name = ''], { keyFile }) =>
  deliverKey(session, keyFile, () => session.api.renewResource(name));

function pilotState({ bannedUntil, problem, draining, confined, machine }: ResourceInfo['pilots'][number]): string {
  const marks = [bannedUntil && `banned until ${localTime(bannedUntil)}`, problem ?? (draining && 'draining')];
  return (
    (marks.filter(Boolean).join(': ') || 'ready') +
    (confined ? '' : ', unconfined') +
    (machine?.listener === false ? ', no listener' : '')
  );
}

function resourceRows({ name, owner, groups, sandbox, minPrice, paused, pilots, problems }: ResourceInfo): string[][] {
  const serves =
    (owner ? `only ${owner}` : groups.map((group) => (group === 'Generic' ? 'everyone' : group)).join(', ')) +
    (sandbox ? ' (sandbox)' : '') +
    (minPrice && minPrice !== '0' ? `, at the price ${minPrice}` : '');
  const pause = paused ? 'paused, ' : '';
  const troubles = problems.map((problem) => [name, serves, '', '', '', `${pause}factory: ${problem}`]);
  if (pilots.length + troubles.length === 0) return [[name, serves, '', '', '', `${pause}no pilot`]];
  const rows = pilots.map((pilot) => [
    name,
    serves,
    pilot.node,
    describeNeeds(pilot.capacity),
    String(pilot.running),
    pause + pilotState(pilot),
  ]);
  return [...rows, ...troubles];
}

export const list: Work = async (session) => {
  const resources = await session.api.resources();
  session.print(resources, () => [
    ['NAME', 'SERVES', 'NODE', 'OFFERS', 'JOBS', 'STATE'],
    ...resources.flatMap(resourceRows),
  ]);
};

async function change(session: JobSession, name: string, changes: ResourceChange, said: string): Promise<void> {
  await session.api.changeResource(name, changes);
  session.print([{ name, ...changes }], () => [[said]]);
}

export const set: Work<ResourceOptions> = (session, [name = ''], { group, everyone, sandbox, minPrice }) => {
  if (group && everyone) throw new MigError('usage', 'give --group or --everyone, not both');
  const groups = everyone ? [] : group;
  if (!groups && sandbox === undefined && minPrice === undefined)
    throw new MigError('usage', 'say what to change: --group, --everyone, --sandbox, --no-sandbox or --min-price');
  return change(session, name, { groups, sandbox, minPrice }, `Changed ${name}.`);
};

export const pause: Work = (session, [name = '']) =>
  change(session, name, { paused: true }, `${name} gets no new jobs.`);

export const resume: Work = (session, [name = '']) =>
  change(session, name, { paused: false }, `${name} gets jobs again.`);

export const remove: Work = async (session, [name = '']) => {
  await session.api.remove('resources', name);
  session.print([{ removed: name }], () => [[`Removed ${name}.`]]);
};
