import type { JSX } from 'preact';
import { request } from '../api.ts';
import { counted, formatSize } from '../format.ts';
import { Button } from '../parts/controls.tsx';
import { Card } from '../parts/layout.tsx';
import { useStore } from '../store.ts';
import { once, refresh, useLive } from '../use-live.ts';
import { discard, ID_PREFIX, uploads } from './uploads.ts';

/** What a closed window left on the server. It counts against the quota. */
export function Leftovers(): JSX.Element | null {
  const { value: left = [] } = useLive(
    'uploads',
    async () => {
      const { uploads: all }: { uploads: { id: string; bytes: number }[] } = await (await request('/uploads')).json();
      return all.filter(({ id }) => id.startsWith(ID_PREFIX));
    },
    once,
  );
  if (useStore(uploads).some(({ isOver }) => !isOver) || left.length === 0) return null;
  const size = formatSize(left.reduce((sum, { bytes }) => sum + bytes, 0));
  return (
    <Card>
      <div class="card-head">
        <span>
          The server holds {size} of {counted(left.length, 'unfinished upload')}. Choose the same files again to go on.
        </span>
        <div class="actions">
          <Button onClick={() => Promise.all(left.map(({ id }) => discard(id))).then(refresh)}>Discard</Button>
        </div>
      </div>
    </Card>
  );
}
