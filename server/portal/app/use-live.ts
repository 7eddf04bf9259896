import { useEffect, useRef, useState } from 'preact/hooks';
import { Store, useStore } from './store.ts';

export const POLL_MS = 1500;

const changes = new Store(0);

/** Has all that is shown fetched again, after a change. */
export function refresh(): void {
  changes.set(changes.value + 1);
}

/** After a failure, `value` is the last that was fetched. */
export interface Live<Value> {
  value?: Value;
  error?: unknown;
}

/** Fetches anew when `key` changes, and again and again while `goesOn` and the tab is in view. */
export function useLive<Value>(
  key: string,
  load: (before?: Value) => Promise<Value>,
  goesOn: (value: Value) => boolean = () => true,
): Live<Value> {
  const [state, setState] = useState<Live<Value> & { key?: string }>({});
  const latest = useRef({ load, goesOn, state });
  latest.current = { load, goesOn, state };
  const version = useStore(changes);
  // A new version is what asks for a new fetch.
  useEffect(() => {
    let [isWanted, timer] = [true, 0];
    let value = latest.current.state.key === key ? latest.current.state.value : undefined;
    const look = async (): Promise<void> => {
      const began = performance.now();
      let error: unknown;
      if (!document.hidden || value === undefined) {
        value = await latest.current.load(value).catch((failure) => {
          error = failure;
          return value;
        });
      }
      if (!isWanted) return;
      setState({ key, value, error });
      // A slow reply is asked for less often.
      const pauseMs = Math.max(POLL_MS, 4 * (performance.now() - began));
      if (error || latest.current.goesOn(value as Value)) timer = window.setTimeout(look, pauseMs);
    };
    void look();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [key, version]);
  return state.key === key ? state : {};
}

export const once = (): boolean => false;
