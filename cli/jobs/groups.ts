import { MigError } from '../../protocol/errors.ts';
import type { Group } from '../../protocol/jobs/api.ts';
import type { JobSession, Work } from './session.ts';

/** Empty if there is none. The server ignores letter case in names, so we must too, or we would replace the members. */
async function groupCalled({ api }: JobSession, name: string): Promise<Group> {
  return (await api.groups()).find((group) => group.name.toUpperCase() === name.toUpperCase()) ?? { name, members: [] };
}

async function save(session: JobSession, group: Group): Promise<void> {
  await session.api.putGroup(group);
  session.print([group], () => [[`${group.name} has ${group.members.join(', ') || 'no members'}.`]]);
}

export const add: Work = async (session, [typed = '', ...users]) => {
  const { name, members } = await groupCalled(session, typed);
  await save(session, { name, members: [...new Set([...members, ...users])] });
};

export const drop: Work = async (session, [typed = '', ...users]) => {
  const { name, members } = await groupCalled(session, typed);
  const stranger = users.find((user) => !members.includes(user));
  if (stranger !== undefined)
    throw new MigError('not-found', `${stranger} is not in a group ${name}; see mig group list`);
  await save(session, { name, members: members.filter((member) => !users.includes(member)) });
};

export const list: Work = async (session) => {
  const groups = await session.api.groups();
  session.print(groups, () => [['NAME', 'MEMBERS'], ...groups.map(({ name, members }) => [name, members.join(', ')])]);
};

export const remove: Work = async (session, [name = '']) => {
  await session.api.remove('groups', name);
  session.print([{ removed: name }], () => [[`Removed ${name}.`]]);
};
