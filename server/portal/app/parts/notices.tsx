import { X } from 'lucide-preact';
import type { JSX } from 'preact';
import { sentenceOf } from '../format.ts';
import { Store, useStore } from '../store.ts';

export const SHOWN_MS = 6000;
const MOST_SHOWN = 4;

const notices = new Store<{ text: string; isError: boolean }[]>([]);

const dismiss = (notice: object): void => notices.set(notices.value.filter((other) => other !== notice));

/** Text goes away by itself, and an error stays until it is dismissed. */
export function tell(news: unknown): void {
  const notice = { text: sentenceOf(news), isError: typeof news !== 'string' };
  notices.set([...notices.value, notice].slice(-MOST_SHOWN));
  if (!notice.isError) setTimeout(() => dismiss(notice), SHOWN_MS);
}

export function Notices(): JSX.Element {
  return (
    <div class="notices" role="status">
      {useStore(notices).map((notice) => (
        <div key={notice} class={notice.isError ? 'notice bad' : 'notice'}>
          <span>{notice.text}</span>
          <button type="button" class="button quiet" aria-label="Dismiss" onClick={() => dismiss(notice)}>
            <X aria-hidden />
          </button>
        </div>
      ))}
    </div>
  );
}
