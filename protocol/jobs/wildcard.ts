/**
 * The shell's wildcards: `*`, `?` and `[…]` within a name, and `**` for any number of folders. Users choose both the
 * patterns and the names, so this takes time in proportion to the product of their lengths, where the regular
 * expressions that glob libraries make can backtrack for hours.
 */

const ANY_RUN = Symbol('any run');
type Token = typeof ANY_RUN | ((item: string) => boolean);

const CLASSES = new Map(
  Object.entries({
    alnum: '0-9A-Za-z',
    alpha: 'A-Za-z',
    digit: '0-9',
    lower: 'a-z',
    upper: 'A-Z',
    xdigit: '0-9A-Fa-f',
  }),
);

export function hasWildcard(text: string): boolean {
  return /[*?[]/.test(text);
}

function matchTokens(tokens: Token[], items: string[]): boolean {
  let next = 0;
  let lastRun: { next: number; at: number } | undefined;
  for (let at = 0; at < items.length; ) {
    const token = tokens[next];
    if (token === ANY_RUN) {
      lastRun = { next: ++next, at };
    } else if (token?.(items[at] as string)) {
      next++;
      at++;
    } else if (lastRun) {
      next = lastRun.next;
      at = ++lastRun.at;
    } else {
      return false;
    }
  }
  return tokens.slice(next).every((token) => token === ANY_RUN);
}

function setToken(members: string, isNegated: boolean): Token {
  const spelt = members.replace(/\[:(\w+):\]/g, (_, name) => CLASSES.get(name) ?? '');
  const ranges = [...spelt.matchAll(/(.)(?:-(.))?/gsu)].map(([, low = '', high = low]) => ({ low, high }));
  return (letter) => ranges.some(({ low, high }) => low <= letter && letter <= high) !== isNegated;
}

export function nameMatcher(pattern: string): (name: string) => boolean {
  const parts = pattern.matchAll(/\\(.)|\[([!^]?)(\]?(?:\[:\w{5,6}:\]|(?!\[:)[^\]]){0,255})\]|./gsu);
  const tokens = Array.from(parts, ([part, escaped, negation, members]): Token => {
    if (members !== undefined) return setToken(members, negation !== '');
    if (part === '*') return ANY_RUN;
    return part === '?' ? () => true : (letter) => letter === (escaped ?? part);
  });
  return (name) => matchTokens(tokens, [...name]);
}

export class PathPattern {
  /** The folders before the first wildcard. */
  readonly base: string;
  /** The rest, name by name. */
  readonly names: string[];
  readonly #tokens: Token[];

  constructor(pattern: string) {
    const all = pattern.split('/');
    const first = Math.max(0, all.findIndex(hasWildcard));
    this.base = all.slice(0, first).join('/');
    this.names = all.slice(first);
    this.#tokens = this.names.map((name) => (name === '**' ? ANY_RUN : nameMatcher(name)));
  }

  /** Whether a path below `base` is a match or lies inside one. Hidden names are not special here. */
  covers(path: string): boolean {
    return matchTokens([...this.#tokens, ANY_RUN], path.split('/'));
  }
}
