/** The pages of somebody who is not signed in. */
import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';
import { request } from './api.ts';
import { Button } from './parts/controls.tsx';
import { Failure } from './parts/layout.tsx';
import { href } from './route.ts';

export function Door({ title, children }: { title: string; children: ComponentChildren }): JSX.Element {
  return (
    <main class="door card">
      <img src="/portal/icon.svg" alt="" />
      <h1>{title}</h1>
      {children}
    </main>
  );
}

export function SignedOut(): JSX.Element {
  return (
    <Door title="Sign in to MiG">
      <p>Open the one-time link that the grid's operator has sent you, or ask for a new one.</p>
      <p>
        If you use the command line, <code>mig portal</code> prints one. A client certificate in this browser works too.
      </p>
    </Door>
  );
}

function browserName(): string {
  const find = (names: string[]): string | undefined => names.find((name) => navigator.userAgent.includes(name));
  const system = find(['Android', 'iPhone', 'Windows', 'Mac', 'Linux']);
  return (find(['Firefox', 'Chrome', 'Safari']) ?? 'A browser') + (system ? ` on ${system}` : '');
}

/** It takes a click, so that a mail scanner does not spend the link, and nobody is signed in as another unawares. */
export function Entrance({ user = '', link = '' }: { user?: string; link?: string }): JSX.Element {
  const [error, setError] = useState<unknown>();
  const enter = async (): Promise<void> => {
    await request('/session', { method: 'POST', body: JSON.stringify({ user, link, label: browserName() }) });
    // Nothing that an earlier user typed in this window may stay.
    history.replaceState(null, '', href('jobs'));
    location.reload();
  };
  return (
    <Door title="Welcome to MiG">
      <p>This link signs this browser in for 30 days. It works once.</p>
      {error === undefined ? null : <Failure error={error} />}
      <Button kind="primary" onClick={() => enter().catch(setError)}>
        Continue as {user}
      </Button>
    </Door>
  );
}
