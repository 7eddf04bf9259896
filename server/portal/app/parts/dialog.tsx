import type { ComponentChildren, JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Store, useStore } from '../store.ts';
import { refresh } from '../use-live.ts';
import { type Answers, answersOf, Button, Copyable, Field, type FieldSpec } from './controls.tsx';
import { Failure } from './layout.tsx';

interface Question {
  title: string;
  text?: ComponentChildren;
  fields?: FieldSpec[];
  /** Without it, there is only something to read. */
  action?: string;
  isDangerous?: boolean;
  /** If it fails, the dialog stays open and says why. */
  carryOut?(answers: Answers): unknown;
}

const open = new Store<Question | undefined>(undefined);

export function ask(question: Question): void {
  open.set(question);
}

export function confirmRemoval(action: string, what: string, text: string, carryOut: () => unknown): void {
  ask({ title: `${action} ${what}?`, text, action, isDangerous: true, carryOut });
}

export function reveal(title: string, explanation: string, secret: string): void {
  const text = (
    <>
      <p>{explanation}</p>
      <Copyable label={title} text={secret} />
    </>
  );
  ask({ title, text });
}

function Dialog({ question }: { question: Question }): JSX.Element {
  const { title, text, fields = [], action, isDangerous, carryOut } = question;
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ isBusy, error }, setState] = useState<{ isBusy?: boolean; error?: unknown }>({});
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const submit = async (form: HTMLFormElement): Promise<void> => {
    setState({ isBusy: true });
    try {
      await carryOut?.(answersOf(form));
      dialog.current?.close();
    } catch (error) {
      setState({ error });
    }
    refresh();
  };
  return (
    <dialog ref={dialog} aria-labelledby="dialog-title" onClose={() => open.value === question && open.set(undefined)}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit(event.currentTarget);
        }}
      >
        <h2 id="dialog-title">{title}</h2>
        {typeof text === 'string' ? <p>{text}</p> : text}
        {fields.map((field) => (
          <Field key={field.name} {...field} />
        ))}
        {error !== undefined && <Failure error={error} />}
        <div class="actions">
          <Button onClick={() => dialog.current?.close()}>{action ? 'Go back' : 'Close'}</Button>
          {action && (
            <Button isSubmit kind={isDangerous ? 'danger' : 'primary'} disabled={isBusy}>
              {action}
            </Button>
          )}
        </div>
      </form>
    </dialog>
  );
}

export function Dialogs(): JSX.Element | null {
  const question = useStore(open);
  return question ? <Dialog key={question} question={question} /> : null;
}
