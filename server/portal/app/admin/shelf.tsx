import { Pencil, Plus, Trash2 } from 'lucide-preact';
import type { ComponentChildren, JSX } from 'preact';
import { MigError } from '../../../../protocol/errors.ts';
import { get, send } from '../api.ts';
import { type Answers, Button, type FieldSpec } from '../parts/controls.tsx';
import { ask, confirmRemoval } from '../parts/dialog.tsx';
import { Loaded } from '../parts/layout.tsx';
import { type Column, TableCard } from '../parts/table.tsx';
import { useLive } from '../use-live.ts';

export interface Kind<Item> {
  /** Under /api, and the key of its list. */
  path: string;
  title: string;
  noun: string;
  columns: Column<Item>[];
  /** What removing one does. */
  removal: string;
  fields(item?: Item): FieldSpec[];
  save(name: string, answers: Answers, before?: Item): Promise<unknown>;
  tools?(item: Item): ComponentChildren;
}

/** Things with names that an operator adds, changes and removes. */
export function Shelf<Item extends { name: string }>({ kind }: { kind: Kind<Item> }): JSX.Element {
  const { path, title, noun, removal } = kind;
  const live = useLive(path, async () => (await get<Record<string, Item[]>>(path))[path] ?? []);
  const add = (): void =>
    ask({
      title: `Add a ${noun}`,
      fields: [{ name: 'name', label: 'Name', required: true }, ...kind.fields()],
      action: 'Add',
      carryOut(answers) {
        const name = answers.name?.trim() ?? '';
        if (live.value?.some((item) => item.name.toLowerCase() === name.toLowerCase()))
          throw new MigError('exists', `there is a ${noun} ${name} already`);
        return kind.save(name, answers);
      },
    });
  const tools = (item: Item): JSX.Element => {
    const { name } = item;
    const change = (): void =>
      ask({
        title: `Change ${name}`,
        fields: kind.fields(item),
        action: 'Save',
        carryOut: (answers) => kind.save(name, answers, item),
      });
    const remove = (): void =>
      confirmRemoval('Remove', name, removal, () => send('DELETE', `${path}/${encodeURIComponent(name)}`));
    return (
      <>
        {kind.tools?.(item)}
        <Button kind="quiet" icon={Pencil} label={`Change ${name}`} onClick={change} />
        <Button kind="quiet" icon={Trash2} label={`Remove ${name}`} onClick={remove} />
      </>
    );
  };
  const columns = [
    { title: 'Name', cell: ({ name }: Item) => <strong>{name}</strong> },
    ...kind.columns,
    { title: 'Actions', kind: 'tools', cell: tools },
  ];
  return (
    <Loaded live={live}>
      {(rows) => (
        <TableCard
          label={title}
          empty={`No ${noun}s yet`}
          actions={
            <Button icon={Plus} onClick={add}>
              Add {noun}
            </Button>
          }
          columns={columns}
          rows={rows}
          keyOf={({ name }) => name}
        />
      )}
    </Loaded>
  );
}
