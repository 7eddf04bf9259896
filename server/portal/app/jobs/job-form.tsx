import { Send } from 'lucide-preact';
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { linesOf, wordsOf } from '../format.ts';
import { type Answers, answersOf, Button, Field, type FieldSpec } from '../parts/controls.tsx';
import { Failure } from '../parts/layout.tsx';
import { submitText } from './submission.ts';

const COMMAND: FieldSpec = {
  name: 'commands',
  label: 'Commands',
  kind: 'lines',
  required: true,
  placeholder: 'sort data.csv > sorted.csv',
  hint: "Lines of shell. They run in a folder that holds the job's inputs.",
};
const FILES: FieldSpec[] = [
  {
    name: 'inputs',
    label: 'Inputs',
    kind: 'lines',
    placeholder: 'data.csv',
    hint: 'One a line: a file, folder or wildcard in your files, or a URL. Only what the job reads is fetched.',
  },
  {
    name: 'outputs',
    label: 'Outputs',
    kind: 'lines',
    placeholder: 'sorted.csv',
    hint: 'One a line. They appear in your files when the job has succeeded. NAME=PATH puts one elsewhere.',
  },
];
const DETAILS: FieldSpec[] = [
  { name: 'name', label: 'Name' },
  { name: 'project', label: 'Project' },
  { name: 'runtimeEnvironments', label: 'Runtime environments' },
  { name: 'cpus', label: 'Cores', kind: 'number', placeholder: '1' },
  { name: 'memory', label: 'Memory', placeholder: 'such as 4G' },
  { name: 'time', label: 'Longest time', placeholder: 'such as 2h' },
];
const EACH: FieldSpec = {
  name: 'each',
  label: 'Repeat for each',
  placeholder: '1..100',
  hint: 'A range, a list with commas, or a wildcard in your files. There is then a job for each, with {x} standing for its value.',
};

/** What was typed outlasts a visit to another page. */
let kept: Answers = {};

/** As a workflow file, whose reader knows the units and the short forms. */
function textOf({ commands = '', inputs, outputs, runtimeEnvironments, ...answers }: Answers): string {
  const [name, project, cpus, memory, time, x] = ['name', 'project', 'cpus', 'memory', 'time', 'each'].map(
    (key) => answers[key]?.trim() || undefined,
  );
  const job = {
    name,
    project,
    commands: [commands.replaceAll('\r\n', '\n')],
    inputs: linesOf(inputs),
    outputs: linesOf(outputs),
  };
  return JSON.stringify({
    ...job,
    runtimeEnvironments: wordsOf(runtimeEnvironments),
    needs: { cpus, memory, time },
    each: x && { x },
  });
}

export function JobForm(): JSX.Element {
  const [{ isBusy, error }, setState] = useState<{ isBusy?: boolean; error?: unknown }>({});
  const submit = async (): Promise<void> => {
    setState({ isBusy: true });
    const fault = await submitText(textOf(kept)).then(
      ({ id, findings }) => (id ? undefined : findings.at(-1)?.message.replace(/^x: /, `${EACH.label}: `)),
      (failure) => failure,
    );
    setState({ error: fault });
  };
  const field = (spec: FieldSpec): JSX.Element => <Field key={spec.name} {...spec} value={kept[spec.name]} />;
  return (
    <form
      class="card"
      onInput={(event) => {
        kept = answersOf(event.currentTarget);
      }}
      onSubmit={(event) => {
        event.preventDefault();
        void submit();
      }}
    >
      <div class="inset stack">
        {field(COMMAND)}
        <div class="pair">{FILES.map(field)}</div>
        <div class="triple">{DETAILS.map(field)}</div>
        {field(EACH)}
        {error !== undefined && <Failure error={error} />}
      </div>
      <div class="card-foot">
        <div class="actions">
          <Button isSubmit kind="primary" icon={Send} disabled={isBusy}>
            Submit
          </Button>
        </div>
      </div>
    </form>
  );
}
