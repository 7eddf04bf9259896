/** InputSandbox and OutputSandbox. */
import { posix } from 'node:path';
import { homePath } from '../../home.ts';
import { isUrl, parseAddress } from '../../http/address.ts';
import { pathOf } from '../classads/syntax.ts';
import type { Expression } from '../classads/tree.ts';
import type { Input, Output } from '../mrsl/files.ts';
import { malformed, quote, refused } from '../mrsl/findings.ts';
import { hasWildcard } from '../wildcard.ts';
import type { JobNode } from './description.ts';
import type { Setting } from './setting.ts';

/** Starts the `from` of an input that is on the submitter's machine. The rest is the path, perhaps with wildcards. */
export const LOCAL = 'file:';

/** By position in OutputSandbox. An entry that yields no file leaves a gap. */
export type Outputs = (Output | undefined)[];
/** Those of the node with this name, which must end before the one that asks. */
export type OutputsOf = (node: string) => Outputs;

const SCHEME = /^(?:[a-z][a-z\d+.-]*:\/\/|(?:lfn|guid|file):)/i;
export const MAX_PATH_LENGTH = 4000;
const MOST_FILES = 100_000;

function checkedPath(path: string): string {
  if (path === '') throw malformed('a name is empty');
  if (path.length > MAX_PATH_LENGTH) throw malformed(`a path has at most ${MAX_PATH_LENGTH} characters`);
  return path;
}

export function pathWithin(typed: string, place: 'your home' | "the job's folder"): string {
  checkedPath(typed);
  if (/^\w[\w.-]*$/.test(typed)) return typed;
  try {
    return homePath(typed) || '.';
  } catch {
    throw malformed(`${quote(typed)} leads out of ${place}. Write it without ..`);
  }
}

function localPath(location: string): string {
  const [scheme] = SCHEME.exec(location) ?? [];
  if (!scheme) return location;
  if (!/^file:/i.test(scheme)) throw refused(`${scheme} is not supported. Use a local path or an http(s) URL`);
  return checkedPath(location.replace(/^file:(\/\/(localhost(?=\/))?)?/i, ''));
}

function fileName(path: string): string {
  const name = posix.basename(path);
  if (['', '.', '..'].includes(name)) throw malformed(`${quote(path)} does not end in a name`);
  return name;
}

function inputAt(entry: string, base: string | undefined): Input {
  const isRelative = !SCHEME.test(checkedPath(entry)) && !entry.startsWith('/');
  const location = checkedPath(base && isRelative ? `${base.replace(/\/$/, '')}/${entry}` : entry);
  if (isUrl(location)) {
    const path = parseAddress(location).target.replace(/\?.*/s, '');
    if (path.endsWith('/')) throw malformed('a URL must end in a file name');
    return { from: location, name: fileName(path) };
  }
  const path = localPath(location);
  return { from: LOCAL + path, name: hasWildcard(path) ? '.' : fileName(path) };
}

/** The parts of `root.nodes.NODE.description.OutputSandbox[INDEX]`, where the index may be left out. */
function outputReference(expression: Expression): { node: string; index?: Expression } | undefined {
  const [from, index] = expression.kind === 'index' ? [expression.from, expression.index] : [expression];
  const [root, nodes, node = '', ...rest] = pathOf(from) ?? [];
  return /^root\.nodes\.(description\.)?outputsandbox$/i.test([root, nodes, ...rest].join('.'))
    ? { node, index }
    : undefined;
}

function inputsFromNode(item: Setting, outputsOf: OutputsOf | undefined): Input[] | undefined {
  const reference = outputReference(item.expression);
  if (!reference) return undefined;
  if (!outputsOf) throw malformed("only a node of a DAG can use another node's OutputSandbox");
  let outputs = outputsOf(reference.node);
  if (reference.index) {
    const index = item.part(reference.index).integer(0);
    if (index === undefined) return [];
    if (!outputs[index]) throw malformed(`the OutputSandbox of ${reference.node} has no file ${index}. The first is 0`);
    outputs = [outputs[index]];
  }
  return outputs.flatMap((output) => {
    if (!output?.to) return [];
    const name = posix.basename(output.name);
    item.scope.source.report.spend(30 + output.to.length + name.length);
    if (hasWildcard(output.name)) return { from: `${output.to}/${name}`, name: '.' };
    return { from: output.to, name, ...(hasWildcard(output.to) && { literal: true }) };
  });
}

export function readInputs({ description, parameter }: JobNode, outputsOf?: OutputsOf): Input[] {
  const sandbox = description.get('InputSandbox');
  const byName = new Map<string, Input>();
  for (const item of sandbox?.items((expression) => outputReference(expression) !== undefined) ?? []) {
    // An entry of the top level keeps the top level's base.
    const owner = description.top?.scope === item.scope ? description.top : description;
    item.attempt(() => {
      const inputs = inputsFromNode(item, outputsOf) ?? [];
      const entry = outputReference(item.expression) ? undefined : item.text(parameter);
      if (entry !== undefined) inputs.push(inputAt(entry, owner.get('InputSandboxBaseURI')?.text(parameter)));
      for (const input of inputs) {
        const key = input.name === '.' ? `/${input.from}` : (input.name as string);
        if ((byName.get(key) ?? input).from !== input.from) throw malformed(`two files would arrive as ${quote(key)}`);
        byName.set(key, input);
      }
    });
  }
  if (byName.size > MOST_FILES) sandbox?.error(`it holds at most ${MOST_FILES} files`);
  return [...byName.values()];
}

function destination(setting: Setting | undefined, { parameter }: JobNode): string | undefined {
  const typed = setting?.text(parameter);
  if (typed === undefined) return undefined;
  const [scheme] = SCHEME.exec(typed) ?? [];
  if (scheme) return setting?.refuse(`outputs go to your home, not to ${scheme}. Name a path there, or remove this`);
  return setting?.attempt(() => pathWithin(typed, 'your home') + (typed.endsWith('/') ? '/' : ''));
}

function outputName(entry: string): string {
  if (/^[/~$]/.test(entry)) throw refused(`${quote(entry)} must be a path within the job's folder`);
  return pathWithin(entry, "the job's folder");
}

export function readOutputs(node: JobNode): Outputs {
  const { description, parameter } = node;
  const sandbox = description.get('OutputSandbox');
  const items = sandbox?.items() ?? [];
  const [each, base] = [description.get('OutputSandboxDestURI'), description.get('OutputSandboxBaseDestURI')];
  const targets = each?.items() ?? [];
  if (each && targets.length !== items.length) {
    each.error(`it needs one destination for each entry of OutputSandbox: ${items.length}, not ${targets.length}`);
  }
  if (each && base?.scope === each.scope) each.error('give either this or OutputSandboxBaseDestURI');
  if (items.length > MOST_FILES) sandbox?.error(`it holds at most ${MOST_FILES} files`);
  const usual = node.name === undefined ? 'job_output/+JOBID+' : `job_output/+CAMPAIGNID+/${node.name}`;
  const folder = (each ? undefined : destination(base, node)) ?? usual;
  const taken = new Set<string>();

  return items.map((item, index) =>
    item.attempt(() => {
      const entry = item.text(parameter);
      if (entry === undefined) return undefined;
      if (entry === '.BrokerInfo') return item.warn('.BrokerInfo is left out, since no such file is made');
      const name = outputName(entry);
      item.scope.source.report.spend(folder.length);
      if (hasWildcard(name)) {
        if (each) throw malformed(`${quote(name)} is a wildcard. Use OutputSandboxBaseDestURI with those`);
        return { name, to: folder.replace(/\/$/, '') };
      }
      const target = destination(targets[index], node) ?? `${folder}/`;
      const to = target.endsWith('/') ? posix.join(target, fileName(name)) : target;
      if (taken.has(to)) throw malformed(`two files would be stored as ${quote(each ? to : fileName(name))}`);
      taken.add(to);
      return { name, to };
    }),
  );
}
