import { type JSX, render } from 'preact';
import 'uplot/dist/uPlot.min.css';
import type { Me } from '../../../protocol/portal.ts';
import { expectedUser, get, hasSignedOut } from './api.ts';
import { Door, Entrance, SignedOut } from './entrance.tsx';
import { Loaded } from './parts/layout.tsx';
import { route } from './route.ts';
import { Shell } from './shell.tsx';
import { useStore } from './store.ts';
import './styles/base.css';
import './styles/layout.css';
import './styles/controls.css';
import './styles/data.css';
import { once, useLive } from './use-live.ts';

function Inside(): JSX.Element {
  const [present, isOut] = [useStore(route), useStore(hasSignedOut)];
  const me = useLive('me', () => (hasSignedOut.value ? new Promise<Me>(() => {}) : get<Me>('me')), once);
  if (me.value) expectedUser.value = me.value.name;
  if (isOut) return <SignedOut />;
  if (me.value) return <Shell me={me.value} route={present} />;
  return (
    <Door title="MiG">
      <Loaded live={me}>{() => null}</Loaded>
    </Door>
  );
}

function Portal(): JSX.Element {
  const { page, query } = useStore(route);
  return page === 'enter' ? <Entrance key={query.link} user={query.user} link={query.link} /> : <Inside />;
}

render(<Portal />, document.body);
