/**
 * The syntax of a workflow file, in YAML or JSON. Every scalar is read as the text that was typed, so `007`, `1.10` and
 * `no` stay what they are. Only the reader of a field knows whether a number is wanted.
 */
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit, type YAMLError } from 'yaml';
import { messageOf } from '../../errors.ts';
import type { Path } from '../campaign/errors.ts';
import { LineError, textOf } from '../tables/text.ts';

/** The parser needs some hundred times the size of its text in memory. */
export const MOST_WORKFLOW_BYTES = 8 * 1024 * 1024;
/** Enough for an alias in every step, and far too few for aliases that multiply each other. */
const MOST_ALIASES = 20_000;
const MOST_VALUES = 5_000_000;

export type Tree = string | null | Tree[] | { [key: string]: Tree };

export interface WorkflowFile {
  tree: Tree;
  /** Of the deepest part of the path that the file has. */
  lineOf(path: Path): number;
}

const QUOTE_BRACES = `YAML takes bare braces for a map. Put quotes around the whole value, as in '{name}.vcf'`;

function adviceFor({ code, message }: YAMLError, line: string, isJson: boolean): string {
  if (code === 'DUPLICATE_KEY') return 'this key is given twice. Remove or rename one';
  if (code === 'MULTIPLE_DOCS') return 'a file holds one workflow. Remove this ---';
  if (code === 'TAB_AS_INDENT') return 'YAML is indented with spaces, and this line has a tab';
  if (/^\s*(\/\/|```)/.test(line)) return 'this line is neither YAML nor JSON. Remove it, or put # before it';
  if (line.includes('\u00a0')) return 'this line has a no-break space, as text from a web page may. Type plain spaces';
  if (isJson) return message;
  if (/(: +|- +|\[[^\]'"]*)\{[\w#:]+\}/.test(line)) return QUOTE_BRACES;
  if (code === 'BLOCK_AS_IMPLICIT_KEY' && /: .*: /.test(line)) return 'put quotes around a value that holds ": "';
  return `${message}. Check the indentation, and put quotes around a value that starts with a mark`;
}

/** Refuses what YAML would take for something else than the user meant. */
function checkNodes(document: Document, isJson: boolean, fail: (node: unknown, message: string) => never): void {
  const anchors = new Set<string>();
  visit(document, {
    Alias(_, node) {
      if (!anchors.has(node.source)) fail(node, `*${node.source} names no anchor. Put quotes around a wildcard`);
    },
    Value(key, node) {
      if (node.anchor) anchors.add(node.anchor);
      if (node.tag && !node.tag.endsWith(':str')) fail(node, 'put quotes around a value that starts with !');
      if (isScalar(node) && node.type === 'PLAIN') {
        if (key !== 'key' && (node.source === '' || (isJson && node.source === 'null'))) node.value = null;
        if (/^[“”„‘’]/.test(node.source ?? '')) fail(node, 'this starts with a typographic quote. Write "…" instead');
      }
      if (!isMap(node)) return;
      if (node.flow && node.items.length === 1 && node.items[0]?.value === null) fail(node, QUOTE_BRACES);
      for (const pair of node.items) {
        if (!isScalar(pair.key)) fail(pair.key ?? node, QUOTE_BRACES);
        else if (pair.key.value === '__proto__') fail(pair.key, '__proto__ cannot be a name');
      }
    },
  });
}

/** What aliases share is counted each time that it is used, which also ends a circle of them. */
function isTooLarge(tree: Tree): boolean {
  const pending = [tree];
  for (let count = 0; pending.length > 0; ) {
    const next = pending.pop();
    if (typeof next === 'string') count += next.length / 16;
    else if (next) for (const value of Object.values(next)) pending.push(value) && count++;
    if (count > MOST_VALUES) return true;
  }
  return false;
}

export function parseWorkflowFile(bytes: Uint8Array): WorkflowFile {
  if (bytes.length > MOST_WORKFLOW_BYTES) {
    throw new LineError(1, 'a workflow file has at most 8 MB. Put long lists of values in a table');
  }
  const text = textOf(bytes);
  const isJson = /^\s*[{[]/.test(text);
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { schema: 'failsafe', merge: true, prettyErrors: false, lineCounter });
  const lineOfNode = (node: unknown): number => lineCounter.linePos((isNode(node) && node.range?.[0]) || 0).line || 1;
  const [error] = document.errors;
  if (error) {
    const line = lineCounter.linePos(error.pos[0]).line || 1;
    throw new LineError(line, adviceFor(error, text.split('\n')[line - 1] ?? '', isJson));
  }
  checkNodes(document, isJson, (node, message) => {
    throw new LineError(lineOfNode(node), message);
  });

  let tree: Tree;
  try {
    tree = document.toJS({ maxAliasCount: MOST_ALIASES });
  } catch (cause) {
    throw new LineError(1, `its aliases cannot be followed: ${messageOf(cause)}`);
  }
  if (isTooLarge(tree)) throw new LineError(1, 'its aliases make it too large');

  function lineOf(path: Path): number {
    let node: unknown = document.contents;
    let place = node;
    for (const part of path) {
      const pair = isMap(node) ? node.items.find(({ key }) => String(key) === String(part)) : undefined;
      node = isSeq(node) ? node.items[Number(part)] : pair?.value;
      place = pair?.key ?? node ?? place;
    }
    return lineOfNode(place);
  }
  return { tree, lineOf };
}
