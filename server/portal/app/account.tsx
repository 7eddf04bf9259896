import { Download, KeyRound, Link2, LogOut, Trash2 } from 'lucide-preact';
import type { JSX } from 'preact';
import type { Link, PassInfo } from '../../../protocol/portal.ts';
import { get, send } from './api.ts';
import { formatMoment, formatSize } from './format.ts';
import { Button, Choice } from './parts/controls.tsx';
import { ask, confirmRemoval, reveal } from './parts/dialog.tsx';
import { Badge, Card, Facts, Loaded, Page } from './parts/layout.tsx';
import { type Column, TableCard } from './parts/table.tsx';
import { saveAs } from './parts/text.tsx';
import type { PageProps } from './shell.tsx';
import { useStore } from './store.ts';
import { THEMES, theme } from './theme.ts';
import { useLive } from './use-live.ts';

const COLUMNS: Column<PassInfo>[] = [
  {
    title: 'Name',
    kind: 'wide',
    cell: ({ label, isCurrent }) => (
      <>
        {label} {isCurrent && <Badge state="finished">This browser</Badge>}
      </>
    ),
  },
  { title: 'Made', kind: 'extra', cell: ({ createdAt }) => formatMoment(createdAt) },
  { title: 'Expires', kind: 'extra', cell: ({ expiresAt }) => (expiresAt ? formatMoment(expiresAt) : 'Never') },
  {
    title: 'Actions',
    kind: 'tools',
    cell: ({ id, label }) => (
      <Button
        kind="quiet"
        icon={Trash2}
        label={`Revoke ${label}`}
        onClick={() =>
          confirmRemoval('Revoke', label, 'It stops working at once.', () => send('DELETE', `passes/${id}`))
        }
      />
    ),
  },
];

function makeToken(): void {
  ask({
    title: 'New token',
    text: 'A token can do all that you can with files and jobs, but cannot make other credentials.',
    fields: [
      { name: 'label', label: 'What it is for', required: true },
      { name: 'days', label: 'Days until it expires', kind: 'number', value: '90', hint: 'Leave it empty for never.' },
    ],
    action: 'Make token',
    async carryOut({ label, days }) {
      const { token } = await send<{ token: string }>('POST', 'passes', {
        label,
        days: days?.trim() ? Number(days) : undefined,
      });
      reveal('Your token', 'It is shown only now. Send it in the header "Authorization: Bearer TOKEN".', token);
    },
  });
}

export async function showLink(user: string): Promise<void> {
  const { url, expiresAt } = await send<Link>('POST', 'links', { user });
  reveal(
    `Link for ${user}`,
    `Whoever opens it first is signed in as ${user}. It works until ${formatMoment(expiresAt)}.`,
    url,
  );
}

export function AccountPage({ me }: PageProps): JSX.Element {
  const live = useLive('passes', async () => (await get<{ passes: PassInfo[] }>('passes')).passes);
  const session = live.value?.find(({ isCurrent }) => isCurrent);
  const profileName = `${me.name}.migprofile`;
  const signOut = session && (
    <Button icon={LogOut} onClick={() => send('DELETE', `passes/${session.id}`).then(() => location.reload())}>
      Sign out
    </Button>
  );
  const table = { columns: COLUMNS, keyOf: ({ id }: PassInfo) => id };
  return (
    <Page title="Account" actions={signOut}>
      <Card>
        <Facts
          facts={{
            Name: me.name,
            Role: me.operator ? 'Operator' : 'User',
            Quota: me.quotaBytes === undefined ? 'None' : formatSize(me.quotaBytes),
            Colours: (
              <Choice label="Colours" options={THEMES} value={useStore(theme)} onChoice={(value) => theme.set(value)} />
            ),
          }}
        />
      </Card>
      <Card
        title="Command line"
        actions={
          <Button
            icon={Download}
            onClick={async () => saveAs(profileName, JSON.stringify(await send('POST', 'profile'), null, 2))}
          >
            Download profile
          </Button>
        }
      >
        <p class="inset">
          The profile holds your private key, so keep it to yourself. Install it with{' '}
          <code>mig login {profileName}</code>.
        </p>
      </Card>
      <Loaded live={live}>
        {(passes) => (
          <>
            <TableCard
              {...table}
              label="Tokens for scripts"
              empty="You have no tokens"
              rows={passes.filter(({ kind }) => kind === 'script')}
              actions={
                <Button icon={KeyRound} onClick={makeToken}>
                  New token
                </Button>
              }
            />
            <TableCard
              {...table}
              label="Browsers and unused links"
              empty="No browser is signed in by a link"
              rows={passes.filter(({ kind }) => kind !== 'script')}
              actions={
                <Button icon={Link2} onClick={() => showLink(me.name)}>
                  Link for another browser
                </Button>
              }
            />
          </>
        )}
      </Loaded>
    </Page>
  );
}
