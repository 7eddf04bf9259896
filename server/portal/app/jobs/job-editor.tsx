import { Send } from 'lucide-preact';
import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { JobFileReport } from '../../../../protocol/portal.ts';
import { capitalised, counted } from '../format.ts';
import { Button } from '../parts/controls.tsx';
import { ask } from '../parts/dialog.tsx';
import { Failure } from '../parts/layout.tsx';
import { Store, useStore } from '../store.ts';
import { EXAMPLES } from './examples.ts';
import { checkText, submitText } from './submission.ts';

const QUIET_MS = 400;

const draft = new Store(EXAMPLES['A job']);

function loadExample(example: string): void {
  const carryOut = (): void => draft.set(example);
  if (draft.value.trim() === '' || Object.values(EXAMPLES).includes(draft.value)) carryOut();
  else ask({ title: 'Replace your text with the example?', action: 'Replace', isDangerous: true, carryOut });
}

function selectLine(editor: HTMLTextAreaElement, number: number): void {
  const lines = editor.value.split('\n');
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  editor.focus();
  editor.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
}

export function JobEditor(): JSX.Element {
  const text = useStore(draft);
  const editor = useRef<HTMLTextAreaElement>(null);
  const [{ report, error }, setVerdict] = useState<{ report?: JobFileReport; error?: unknown }>({});
  const judge = (work: (text: string) => Promise<JobFileReport>, judged: string): Promise<unknown> =>
    work(judged)
      .then(
        (report) => ({ report }),
        (error) => ({ error }),
      )
      .then((verdict) => judged === draft.value && setVerdict(verdict));
  // Only the text calls for a new verdict.
  useEffect(() => {
    const timer = setTimeout(() => judge(checkText, text), QUIET_MS);
    return () => clearTimeout(timer);
  }, [text]);

  const findings = report?.findings ?? [];
  const lines = text.split('\n').map((_, index) => ({
    number: index + 1,
    finding: findings.find(({ line, file }) => !file && line === index + 1),
  }));
  return (
    <section class="card">
      <div class="card-head">
        <span class="muted">YAML, JSON, mRSL or JDL. Files that it names are in your files.</span>
        <fieldset class="actions" aria-label="Examples">
          {Object.entries(EXAMPLES).map(([name, example]) => (
            <Button key={name} onClick={() => loadExample(example)}>
              {name}
            </Button>
          ))}
        </fieldset>
      </div>
      <div class="editor">
        <div class="lines" aria-hidden>
          {lines.map(({ number, finding }) => (
            <div key={number} class={finding?.level}>
              {number}
            </div>
          ))}
        </div>
        <textarea
          ref={editor}
          aria-label="Job file"
          aria-describedby="findings"
          spellcheck={false}
          wrap="off"
          rows={Math.max(16, lines.length + 1)}
          value={text}
          onInput={(event) => draft.set(event.currentTarget.value)}
        />
      </div>
      <div id="findings" class="findings" role="status">
        {findings.map(({ level, file, line, message }) => (
          <button
            key={`${line} ${message}`}
            type="button"
            class={level}
            onClick={() => editor.current && !file && selectLine(editor.current, line)}
          >
            <strong>
              {file ? `${file}, line` : 'Line'} {line}
            </strong>{' '}
            {capitalised(message)}
          </button>
        ))}
      </div>
      {error !== undefined && <Failure error={error} />}
      <div class="card-foot">
        <span class="muted">{report?.jobs && `It makes ${counted(report.jobs, 'job')}.`}</span>
        <div class="actions">
          <Button kind="primary" icon={Send} onClick={() => judge(submitText, text)}>
            Submit
          </Button>
        </div>
      </div>
    </section>
  );
}
