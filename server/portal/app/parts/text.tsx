import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

const NEAR_END_PIXELS = 40;

/** With `followsEnd` it keeps to the end, until the reader scrolls away from there. */
export function TextView({
  label,
  text,
  followsEnd,
}: {
  label: string;
  text: string;
  followsEnd?: boolean;
}): JSX.Element {
  const view = useRef<HTMLElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (text && followsEnd && isAtEnd.current) view.current?.scrollTo(0, view.current.scrollHeight);
  }, [text, followsEnd]);
  const noteScroll = ({ scrollHeight, scrollTop, clientHeight }: HTMLElement): void => {
    isAtEnd.current = scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS;
  };
  return (
    <section
      ref={view}
      class="text-view"
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and the keyboard must be able to do that
      tabIndex={0}
      aria-label={label}
      onScroll={(event) => noteScroll(event.currentTarget)}
    >
      <pre>{text}</pre>
    </section>
  );
}

export function saveAs(name: string, text: string): void {
  const link = Object.assign(document.createElement('a'), { download: name });
  link.href = URL.createObjectURL(new Blob([text], { type: 'application/octet-stream' }));
  link.click();
  URL.revokeObjectURL(link.href);
}
