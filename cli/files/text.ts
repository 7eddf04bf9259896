/** Names are chosen by others, and a terminal obeys what it is sent. */

/** Controls, line separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** The escapes are JSON's, so JSON text keeps its meaning. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** For messages. */
export function quoted(path: string): string {
  return path === '' ? 'your home' : JSON.stringify(path);
}

/** For listings: in quotes only where the bare name would mislead. */
export function shownName(name: string): string {
  return printable(name) === name && !/^["\s]|\s$/.test(name) ? name : printable(JSON.stringify(name));
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
