/** A small text file is shown whole and can be edited. Of any other, the start or the end is fetched by range. */
import { FileQuestion, Pencil, Save } from 'lucide-preact';
import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { codeOf, MigError } from '../../../../protocol/errors.ts';
import { type FileEntry, filesPath } from '../../../../protocol/files.ts';
import { request } from '../api.ts';
import { formatMoment, formatSize } from '../format.ts';
import { Button, Choice } from '../parts/controls.tsx';
import { Empty, Loaded } from '../parts/layout.tsx';
import { tell } from '../parts/notices.tsx';
import { TextView } from '../parts/text.tsx';
import { once, refresh, useLive } from '../use-live.ts';
import { type Draft, drafts } from './drafts.ts';

const EDITABLE_BYTES = 512 * 1024;
const PART_BYTES = 64 * 1024;
const PARTS = { start: 'Start', end: 'End' };

async function fetchPart(
  path: string,
  size: number,
  part: keyof typeof PARTS,
): Promise<{ text: string; draft?: Draft }> {
  const range =
    size <= EDITABLE_BYTES ? `0-${EDITABLE_BYTES}` : part === 'start' ? `0-${PART_BYTES - 1}` : `-${PART_BYTES}`;
  const response = await request(filesPath(path), { headers: size > 0 ? { range: `bytes=${range}` } : {} });
  const bytes = await response.arrayBuffer();
  const text = new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytes);
  // An editor has one kind of line end, and would change the others, or bytes that are not UTF-8.
  const [newline = '\n', ...otherEnds] = new Set(text.match(/\r\n?|\n/g));
  const isEditable =
    Math.max(size, bytes.byteLength) <= EDITABLE_BYTES && otherEnds.length === 0 && !/[\0\uFFFD]/.test(text);
  return { text, draft: isEditable ? { text, newline, etag: response.headers.get('etag') ?? '' } : undefined };
}

async function save(path: string, { text, etag, newline }: Draft): Promise<void> {
  const body = text.replace(/\r\n?|\n/g, newline);
  await request(filesPath(path), { method: 'PUT', body, headers: { 'if-match': etag } }).catch((error) => {
    if (codeOf(error) !== 'changed') throw error;
    throw new MigError(
      'changed',
      'the file has changed since you began, so it was not saved. Copy your text, and discard this edit',
    );
  });
  tell('Saved');
  refresh();
}

export function FileView({ path, file }: { path: string; file: FileEntry }): JSX.Element {
  const [part, setPart] = useState<keyof typeof PARTS>('start');
  const [draft, showDraft] = useState(drafts.get(path));
  const live = useLive(`${file.etag} ${part}`, () => fetchPart(path, file.size, part), once);
  const setDraft = (next?: Draft): void => {
    if (next) drafts.set(path, next);
    else drafts.delete(path);
    showDraft(next);
  };
  const [isSaving, setSaving] = useState(false);
  const editor = useRef<HTMLTextAreaElement>(null);
  useEffect(() => editor.current?.focus(), [draft === undefined]);
  const saveDraft = async (edited: Draft): Promise<void> => {
    setSaving(true);
    await save(path, edited).finally(() => setSaving(false));
    setDraft();
  };
  const isLarge = file.size > EDITABLE_BYTES;
  return (
    <section class="card">
      <div class="card-head">
        <span class="muted">
          {formatSize(file.size)}, changed {formatMoment(file.mtimeMs)}
          {isLarge && `. These are the ${part === 'start' ? 'first' : 'last'} ${formatSize(PART_BYTES)}.`}
          {!isLarge &&
            live.value &&
            !live.value.draft &&
            '. It cannot be edited here: it is not UTF-8 text with one kind of line end.'}
          {draft && draft.etag !== file.etag && !isSaving && '. It has changed since this edit began.'}
        </span>
        <div class="actions">
          {isLarge && !draft && <Choice label="Part" options={PARTS} value={part} onChoice={setPart} />}
          {!draft && live.value?.draft && (
            <Button icon={Pencil} onClick={() => setDraft(live.value?.draft)}>
              Edit
            </Button>
          )}
          {draft && <Button onClick={() => setDraft()}>Discard</Button>}
          {draft && (
            <Button kind="primary" icon={Save} onClick={() => saveDraft(draft)}>
              Save
            </Button>
          )}
        </div>
      </div>
      {draft ? (
        <textarea
          ref={editor}
          readOnly={isSaving}
          class="file-editor"
          aria-label="Text of the file"
          spellcheck={false}
          value={draft.text}
          onInput={(event) => setDraft({ ...draft, text: event.currentTarget.value })}
        />
      ) : (
        <Loaded live={live}>
          {({ text }) =>
            text === '' || text.includes('\0') ? (
              <Empty
                icon={FileQuestion}
                title={text ? `This ${isLarge ? 'part' : 'file'} is not text` : 'This file is empty'}
              />
            ) : (
              <TextView label="Text of the file" text={text} followsEnd={part === 'end'} />
            )
          }
        </Loaded>
      )}
    </section>
  );
}
