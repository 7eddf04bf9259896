import { isReserved } from './parser.ts';
import type { Expression } from './tree.ts';
import { quoted } from './values.ts';

const nameOf = (name: string): string =>
  /^[A-Za-z_]\w*$/.test(name) && !isReserved(name.toLowerCase()) ? name : quoted(name, "'");

/** The tree keeps its parentheses, so none are added. `gap` goes around operators and after separators. */
export function printed(node: Expression, gap: ' ' | ''): string {
  const print = (part: Expression) => printed(part, gap);
  const spaced = (operator: string) => (/\w/.test(operator) ? ` ${operator} ` : gap + operator + gap);
  switch (node.kind) {
    case 'literal':
      return node.text;
    case 'name':
      return nameOf(node.name);
    case 'select':
      // A dot straight after digits would belong to the number.
      return `${print(node.from)}${node.from.kind === 'literal' ? ' ' : ''}.${nameOf(node.name)}`;
    case 'index':
      return `${print(node.from)}[${print(node.index)}]`;
    case 'group':
      return `(${print(node.inner)})`;
    case 'unary':
      return node.operator + print(node.operand);
    case 'chain':
      return print(node.first) + node.rest.map(({ operator, operand }) => spaced(operator) + print(operand)).join('');
    case 'choice':
      return print(node.condition) + spaced('?') + print(node.ifTrue) + spaced(':') + print(node.ifFalse);
    case 'call':
      return `${node.builtin.name}(${node.items.map(print).join(`,${gap}`)})`;
    case 'list':
      return `{${node.items.map(print).join(`,${gap}`)}}`;
    case 'record':
      return `[${node.attributes.map(({ name, value }) => nameOf(name) + spaced('=') + print(value)).join(`;${gap}`)}]`;
  }
}
