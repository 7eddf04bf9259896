/** Parametric jobs and collections: jobs that do not wait for each other. */
import { printed } from '../classads/print.ts';
import type { JobSpec } from '../spec.ts';
import type { Description } from './description.ts';
import { readJob } from './job.ts';
import { Claims, isPlainJob, MOST_NODES, type NodeReader } from './nodes.ts';
import type { Setting } from './setting.ts';

const TOO_MANY = `a file has at most ${MOST_NODES} nodes`;

/** An item may be a word without quotes, and a number keeps its leading zeros. */
function wordOf(item: Setting): string | undefined {
  const { expression } = item;
  if (expression.kind === 'list' || expression.kind === 'record')
    return item.error('an item is a word, a number or a text');
  const isText = expression.kind === 'call' || (expression.kind === 'literal' && typeof expression.value === 'string');
  return isText ? item.text() : printed(expression, '');
}

function parameterValues(description: Description, setting: Setting): string[] | undefined {
  const list = setting.followed();
  if (!list) return undefined;
  const items = list.expression.kind === 'list' ? list.expression.items : undefined;
  const bound = items ? items.length : setting.integer(1);
  const start = description.get('ParameterStart')?.integer(items ? 0 : Number.MIN_SAFE_INTEGER) ?? 0;
  const step = description.get('ParameterStep')?.integer(1) ?? 1;
  if (bound === undefined) return undefined;
  const count = Math.ceil((bound - start) / step);
  if (count < 1) return setting.error(`there are no values from ${start} up to, but not including, ${bound}`);
  if (count > MOST_NODES) return setting.error(`${TOO_MANY}, and this makes ${count}. Use a sweep for more`);
  return Array.from({ length: count }, (_, index) => start + index * step).flatMap((position) => {
    const item = items?.[position];
    return item ? (wordOf(list.part(item)) ?? []) : `${position}`;
  });
}

export function readParametric(description: Description): JobSpec[] {
  const setting = description.get('Parameters');
  if (!setting) description.error('Parameters is missing. Give a bound such as 10, or a list such as {a, b}');
  const values = setting && parameterValues(description, setting);
  const claims = new Claims();
  const jobs: JobSpec[] = [];
  for (const parameter of values ?? ['0']) {
    const name = `Node_${parameter.replace(/[\p{Cc}/]/gu, '_')}`;
    if (setting && !claims.name(name, setting)) break;
    const { job } = readJob({ description, name, parameter });
    claims.outputs(job, description);
    jobs.push(job);
    // The other nodes would repeat the mistake.
    if (!description.scope.source.report.isSound) break;
  }
  return jobs;
}

export function readCollection(nodes: NodeReader): JobSpec[] {
  const setting = nodes.top.get('Nodes');
  const example = 'Nodes = { [Executable = "/bin/date"], [File = "b.jdl"] }';
  if (setting?.expression.kind !== 'list' || setting.expression.items.length === 0) {
    const message = `a collection needs a list of jobs, such as ${example}`;
    (setting ?? nodes.top).error(message);
    return [];
  }
  if (setting.expression.items.length > MOST_NODES)
    throw setting.scope.source.abandon(setting.at, `Nodes: ${TOO_MANY}`);
  const claims = new Claims();
  return setting.expression.items.flatMap((expression, index) => {
    const item = setting.part(expression);
    const entry = nodes.record(item, '[Executable = "/bin/date"]');
    const file = entry?.get('File');
    const description = file ? nodes.file(file) : entry;
    if (!description || !isPlainJob(description)) return [];
    const nameSetting = entry?.get('NodeName') ?? description.get('NodeName');
    const name = nameSetting?.text() ?? `Node_${index}`;
    claims.name(name, nameSetting ?? item);
    const { job } = readJob({ description, name });
    claims.outputs(job, description);
    return job;
  });
}
