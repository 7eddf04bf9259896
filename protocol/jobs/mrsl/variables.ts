import type { JobSpec } from '../spec.ts';
import { malformed, quote, refused } from './findings.ts';

const PART = /"((?:\\.|[^"\\])*)"|'([^']*)'|((?:\\.|[^"'\\])+)|(.)/gs;
/** Anything that a shell would expand, but for `$NAME` and `${NAME}`. */
const NEEDS_SHELL = /`|\$[(\d$?!@*-]|\$\{(?![A-Za-z_]\w*\})/;
const VARIABLE = /\$\{?[A-Za-z_]/;

/** The original gives the line to a shell. Where that would make a difference that we do not, the line is refused. */
export function readVariable(text: string): JobSpec['environment'][number] {
  const [, name, typed = ''] = /^(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(.*)$/s.exec(text) ?? [];
  if (!name) throw malformed(`${quote(text)} is not NAME=value, with a NAME of letters, digits and _`);
  const needsShell = () => refused(`only $NAME is expanded here. Move this to EXECUTE, as export ${name}=…`);
  const words = typed.replace(/^~(?=\/|$)/, '$$HOME');
  const value = words.replace(PART, (whole, double, single, bare, stray, offset) => {
    if (stray === '\\') return '';
    if (stray) throw malformed(`the ${stray} in the value of ${name} is not closed. Close it, or write \\${stray}`);
    if (single !== undefined) {
      if (VARIABLE.test(single)) throw needsShell();
      return single;
    }
    const part: string = double ?? bare;
    if (NEEDS_SHELL.test(part) || part.includes('\\$')) throw needsShell();
    const plain = part.replace(bare ? /\\([#\\"' ])/g : /\\([#\\"])/g, '$1');
    // A quote ends a variable's name.
    return offset + whole.length < words.length ? plain.replace(/\$([A-Za-z_]\w*)$/, '$${$1}') : plain;
  });
  return { name, value };
}
