import { Check, Copy, type LucideIcon } from 'lucide-preact';
import type { ComponentChildren, JSX } from 'preact';
import { useId, useState } from 'preact/hooks';
import { tell } from './notices.tsx';

interface ButtonProps {
  icon?: LucideIcon;
  kind?: 'primary' | 'danger' | 'quiet';
  /** For a button that shows only its icon. */
  label?: string;
  disabled?: boolean;
  isSubmit?: boolean;
  /** The button is busy until it has settled, and a failure is told. */
  onClick?(): unknown;
  children?: ComponentChildren;
}

export function Button({ icon: Icon, kind, label, disabled, isSubmit, onClick, children }: ButtonProps): JSX.Element {
  const [isBusy, setBusy] = useState(false);
  const click = async (): Promise<void> => {
    if (isBusy || !onClick) return;
    setBusy(true);
    try {
      await onClick();
    } catch (error) {
      tell(error);
    }
    setBusy(false);
  };
  return (
    <button
      type={isSubmit ? 'submit' : 'button'}
      class={`button ${kind ?? ''}`}
      aria-label={label}
      title={label}
      aria-busy={isBusy}
      disabled={disabled}
      onClick={click}
    >
      {Icon && <Icon aria-hidden />}
      {children}
    </button>
  );
}

export interface FieldSpec {
  name: string;
  label: string;
  kind?: 'text' | 'number' | 'lines' | 'check';
  /** A check box is on if it is not empty. */
  value?: string;
  hint?: string;
  placeholder?: string;
  required?: boolean;
}

export function Field({ name, label, kind = 'text', value, hint, placeholder, required }: FieldSpec): JSX.Element {
  const id = useId();
  const common = { id, name, required, 'aria-describedby': hint && `${id}-hint` };
  const typed = { ...common, defaultValue: value, placeholder, spellcheck: false, autocomplete: 'off' };
  return (
    <div class={`field ${kind}`}>
      <label for={id}>{label}</label>
      {kind === 'check' && <input type="checkbox" {...common} defaultChecked={Boolean(value)} />}
      {kind === 'lines' && <textarea rows={3} {...typed} />}
      {kind === 'text' && <input type="text" {...typed} />}
      {kind === 'number' && <input type="number" min={1} {...typed} />}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export type Answers = Partial<Record<string, string>>;

export function answersOf(form: HTMLFormElement): Answers {
  return Object.fromEntries(new FormData(form)) as Answers;
}

interface ChoiceProps<Value extends string> {
  label: string;
  options: Record<Value, string>;
  value: NoInfer<Value>;
  onChoice(value: NoInfer<Value>): void;
}

export function Choice<Value extends string>({ label, options, value, onChoice }: ChoiceProps<Value>): JSX.Element {
  return (
    <fieldset class="choice" aria-label={label}>
      {(Object.keys(options) as Value[]).map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChoice(option)}>
          {options[option]}
        </button>
      ))}
    </fieldset>
  );
}

export function Copyable({ label, text }: { label: string; text: string }): JSX.Element {
  const [isCopied, setCopied] = useState(false);
  return (
    <div class="copyable">
      <textarea
        readOnly
        rows={Math.min(8, Math.ceil(text.length / 56))}
        aria-label={label}
        value={text}
        onFocus={(event) => event.currentTarget.select()}
      />
      {isSecureContext && (
        <Button
          icon={isCopied ? Check : Copy}
          onClick={() => navigator.clipboard.writeText(text).then(() => setCopied(true))}
        >
          {isCopied ? 'Copied' : 'Copy'}
        </Button>
      )}
    </div>
  );
}
