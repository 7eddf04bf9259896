import { KeyRound, Pause, Pencil, Play, Trash2 } from 'lucide-preact';
import type { JSX } from 'preact';
import type { ResourceInfo, ResourceKey } from '../../../../protocol/jobs/api.ts';
import type { Me } from '../../../../protocol/portal.ts';
import { send } from '../api.ts';
import { wordsOf } from '../format.ts';
import { type Answers, Button, type FieldSpec } from '../parts/controls.tsx';
import { ask, confirmRemoval, reveal } from '../parts/dialog.tsx';
import { refresh } from '../use-live.ts';

function settingFields({ groups = [], sandbox, minPrice }: Partial<ResourceInfo>): FieldSpec[] {
  return [
    {
      name: 'groups',
      label: 'Groups',
      value: groups.join(', '),
      hint: "It takes only these groups' jobs. Everyone is in Generic.",
    },
    { name: 'minPrice', label: 'Price of a CPU-hour', value: minPrice, hint: 'A number or a formula. Empty is free.' },
    {
      name: 'sandbox',
      label: 'Less trusted: only for jobs that allow that',
      kind: 'check',
      value: sandbox ? 'on' : '',
    },
  ];
}

function settingsOf({ groups, minPrice, sandbox }: Answers): object {
  return { groups: wordsOf(groups), minPrice: minPrice?.trim() || '0', sandbox: Boolean(sandbox) };
}

function showCommand({ name, command }: ResourceKey): void {
  const explanation =
    "Run it on each node, as any user. It needs only sh, curl, tar and sha256sum. It holds the resource's token, and is shown only now.";
  reveal(`Start command for ${name}`, explanation, command);
}

export function askForResource({ operator }: Me): void {
  const shared: FieldSpec[] = [
    ...settingFields({}),
    { name: 'personal', label: 'Personal: only for your own jobs', kind: 'check' },
  ];
  ask({
    title: 'Add a resource',
    text: operator ? undefined : 'A machine of your own, which runs only your jobs.',
    fields: [{ name: 'name', label: 'Name', required: true }, ...(operator ? shared : [])],
    action: 'Add',
    async carryOut(answers) {
      const resource = {
        ...settingsOf(answers),
        name: answers.name?.trim(),
        personal: !operator || Boolean(answers.personal),
      };
      showCommand(await send('POST', 'resources', resource));
    },
  });
}

export function ResourceActions({ resource }: { resource: ResourceInfo }): JSX.Element {
  const { name, paused } = resource;
  const path = `resources/${name}`;
  const change = (): void =>
    ask({
      title: `Change ${name}`,
      fields: settingFields(resource),
      action: 'Save',
      carryOut: (answers) => send('PATCH', path, settingsOf(answers)),
    });
  const renew = (): void =>
    confirmRemoval(
      'Renew',
      name,
      'You get a new start command. Its pilots are dismissed, and their jobs go back to the queue.',
      async () => showCommand(await send('POST', `${path}/renew`)),
    );
  const remove = (): void =>
    confirmRemoval('Remove', name, 'Its token stops working, and its jobs go back to the queue.', () =>
      send('DELETE', path),
    );
  return (
    <>
      <Button
        kind="quiet"
        icon={paused ? Play : Pause}
        label={`${paused ? 'Resume' : 'Pause'} ${name}`}
        onClick={() => send('PATCH', path, { paused: !paused }).then(refresh)}
      />
      <Button kind="quiet" icon={Pencil} label={`Change ${name}`} onClick={change} />
      <Button kind="quiet" icon={KeyRound} label={`New start command for ${name}`} onClick={renew} />
      <Button kind="quiet" icon={Trash2} label={`Remove ${name}`} onClick={remove} />
    </>
  );
}
