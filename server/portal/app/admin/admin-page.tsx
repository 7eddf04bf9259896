import { KeyRound, Link2 } from 'lucide-preact';
import type { JSX } from 'preact';
import { MigError } from '../../../../protocol/errors.ts';
import type { Group, RuntimeEnvironment } from '../../../../protocol/jobs/api.ts';
import type { Me } from '../../../../protocol/portal.ts';
import { parseSize } from '../../../../protocol/units.ts';
import { showLink } from '../account.tsx';
import { send } from '../api.ts';
import { formatSize, linesOf, wordsOf } from '../format.ts';
import { Button } from '../parts/controls.tsx';
import { confirmRemoval } from '../parts/dialog.tsx';
import { Failure, Page } from '../parts/layout.tsx';
import { tell } from '../parts/notices.tsx';
import type { PageProps } from '../shell.tsx';
import { type Kind, Shelf } from './shelf.tsx';

const quotaOf = (user?: Me): string => (user?.quotaBytes === undefined ? '' : formatSize(user.quotaBytes));

function pairsOf(text: string | undefined, form: string): [string, string][] {
  return linesOf(text).map((line) => {
    const [, name, value] = /^([^=]+?)\s*=\s*(.*)$/.exec(line) ?? [];
    if (name === undefined || value === undefined) throw new MigError('usage', `write "${line}" as ${form}`);
    return [name, value];
  });
}

const USERS: Kind<Me> = {
  path: 'users',
  title: 'Users',
  noun: 'user',
  removal: 'Their jobs are ended, and their credentials stop working. Their files stay on the server.',
  columns: [
    { title: 'Role', kind: 'wide', cell: ({ operator }) => (operator ? 'Operator' : 'User') },
    { title: 'Quota', kind: 'number extra', cell: (user) => quotaOf(user) || 'None' },
  ],
  fields: (user) => [
    { name: 'quota', label: 'Quota', value: quotaOf(user), hint: 'Such as 50G. Empty is no limit.' },
    { name: 'operator', label: 'Operator', kind: 'check', value: user?.operator ? 'on' : '' },
  ],
  async save(name, { quota = '', operator }, before) {
    if (/^\s*[\d.]+\s*$/.test(quota)) throw new MigError('usage', `give the quota a unit, as in ${quota.trim()}G`);
    // The quota was shown rounded.
    const quotaBytes = quota === quotaOf(before) ? undefined : quota.trim() ? parseSize(quota) : null;
    const settings = { operator: Boolean(operator), quotaBytes };
    if (before) return send('PATCH', `users/${name}`, settings);
    const { hadHome } = await send<{ hadHome: boolean }>('POST', 'users', { name, ...settings });
    if (hadHome) tell(`An earlier user had the name ${name}, and the new one gets their files`);
    return showLink(name);
  },
  tools({ name }) {
    const text =
      'All of their certificates, tokens, links and signed-in browsers stop working. Invite them again to let them back in.';
    const revoke = (): void =>
      confirmRemoval('Revoke', `the credentials of ${name}`, text, () => send('POST', `users/${name}/renew`));
    return (
      <>
        <Button kind="quiet" icon={Link2} label={`Invite ${name}`} onClick={() => showLink(name)} />
        <Button kind="quiet" icon={KeyRound} label={`Revoke the credentials of ${name}`} onClick={revoke} />
      </>
    );
  },
};

const GROUPS: Kind<Group> = {
  path: 'groups',
  title: 'Groups',
  noun: 'group',
  removal: 'Jobs that name only this group can then run nowhere.',
  columns: [{ title: 'Members', kind: 'prose', cell: ({ members }) => members.join(', ') }],
  fields: (group) => [
    { name: 'members', label: 'Members', kind: 'lines', value: group?.members.join(' '), hint: "Users' names." },
  ],
  save: (name, { members }) => send('PUT', `groups/${encodeURIComponent(name)}`, { members: wordsOf(members) }),
};

const variablesOf = (one?: RuntimeEnvironment): string =>
  one?.variables.map(({ name, value }) => `${name}=${value}`).join('\n') ?? '';

const ENVIRONMENTS: Kind<RuntimeEnvironment> = {
  path: 'environments',
  title: 'Runtime environments',
  noun: 'runtime environment',
  removal: 'Jobs that ask for it then run only where a pilot offers it itself.',
  columns: [
    { title: 'Description', kind: 'wide', cell: ({ description }) => description },
    { title: 'Offered by', kind: 'extra', cell: ({ offeredBy }) => offeredBy.join(', ') },
  ],
  fields: (one) => [
    { name: 'description', label: 'Description', value: one?.description },
    { name: 'variables', label: 'Variables', kind: 'lines', value: variablesOf(one), hint: 'NAME=VALUE, one a line.' },
    {
      name: 'inputs',
      label: 'Inputs',
      kind: 'lines',
      value: one?.inputs.map(({ name, from }) => `${name}=${from}`).join('\n'),
      hint: 'NAME=@share/path or NAME=URL, one a line.',
    },
    {
      name: 'offeredBy',
      label: 'Offered by',
      value: one?.offeredBy.join(', ') ?? '*',
      hint: "Resources' names, with wildcards.",
    },
  ],
  save(name, { description, variables, inputs, offeredBy }, before) {
    const isUntouched = before && linesOf(variables).join() === linesOf(variablesOf(before)).join();
    return send('PUT', `environments/${encodeURIComponent(before ? name : name.toUpperCase())}`, {
      description: description || undefined,
      variables: isUntouched
        ? before.variables
        : pairsOf(variables, 'NAME=VALUE').map(([name, value]) => ({ name, value })),
      inputs: pairsOf(inputs, 'NAME=PATH').map(([name, from]) => ({ name, from })),
      offeredBy: wordsOf(offeredBy),
    });
  },
};

export function AdminPage({ me }: PageProps): JSX.Element {
  if (!me.operator)
    return (
      <Page title="Manage">
        <Failure error="only an operator can do this" />
      </Page>
    );
  return (
    <Page title="Manage">
      <Shelf kind={USERS} />
      <Shelf kind={GROUPS} />
      <Shelf kind={ENVIRONMENTS} />
    </Page>
  );
}
