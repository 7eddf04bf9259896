import { CircleAlert, type LucideIcon } from 'lucide-preact';
import type { ComponentChildren, JSX } from 'preact';
import { useEffect } from 'preact/hooks';
import { sentenceOf } from '../format.ts';
import type { Live } from '../use-live.ts';

interface Titled {
  title: string;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({
  title,
  actions,
  beside,
  above,
  children,
}: Titled & Partial<Record<'beside' | 'above', ComponentChildren>>): JSX.Element {
  useEffect(() => {
    document.title = `${title} · MiG`;
  }, [title]);
  return (
    <>
      {above}
      <div class="page-head">
        <h1>{title}</h1>
        {beside}
        <div class="actions">{actions}</div>
      </div>
      {children}
    </>
  );
}

export function Card({ title, actions, children }: Partial<Titled>): JSX.Element {
  return (
    <section class="card">
      {(title || actions) && (
        <div class="card-head">
          {title && <h2>{title}</h2>}
          <div class="actions">{actions}</div>
        </div>
      )}
      {children}
    </section>
  );
}

export function Empty({ icon: Icon, title, children }: Titled & { icon?: LucideIcon }): JSX.Element {
  return (
    <div class="empty">
      {Icon && <Icon aria-hidden />}
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Failure({ error }: { error: unknown }): JSX.Element {
  return (
    <p class="failure" role="alert">
      <CircleAlert aria-hidden />
      {sentenceOf(error)}
    </p>
  );
}

/** What was last fetched stays in view under an error. */
export function Loaded<Value>({
  live: { value, error },
  children,
}: {
  live: Live<Value>;
  children(value: Value): ComponentChildren;
}): JSX.Element {
  return (
    <>
      {error !== undefined && <Failure error={error} />}
      {value !== undefined
        ? children(value)
        : error === undefined && (
            <p class="loading" role="status">
              Loading…
            </p>
          )}
    </>
  );
}

export function Badge({ state, children }: { state: string; children?: ComponentChildren }): JSX.Element {
  return <span class={`badge ${state.toLowerCase()}`}>{children ?? state[0] + state.slice(1).toLowerCase()}</span>;
}

/** Leaves out those that have no value. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }): JSX.Element {
  return (
    <dl class="facts">
      {Object.entries(facts).map(([name, value]) =>
        value || value === 0 ? (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ) : null,
      )}
    </dl>
  );
}
