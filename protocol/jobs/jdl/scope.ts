import type { Attribute, Node } from '../classads/tree.ts';
import { quote } from '../mrsl/findings.ts';
import type { Source } from './source.ts';

/** A record in a file, and which of its attributes have been used. */
export class Scope {
  readonly #attributes = new Map<string, Attribute>();
  readonly #used = new Set<string>();
  #inner: Map<Node<'record'>, Scope> | undefined;

  constructor(
    readonly record: Node<'record'>,
    readonly source: Source,
    readonly outer?: Scope,
  ) {
    source.report.spend(100 * (1 + record.attributes.length));
    for (const attribute of record.attributes) {
      const earlier = this.#attributes.get(attribute.key);
      if (earlier) {
        const message = `${quote(attribute.name)} is also set on line ${source.lineOf(earlier.at)}. Remove one of them`;
        source.note('error', attribute.at, message);
      }
      this.#attributes.set(attribute.key, attribute);
    }
  }

  get root(): Scope {
    return this.outer?.root ?? this;
  }

  has(key: string): boolean {
    return this.#attributes.has(key);
  }

  use(key: string): Attribute | undefined {
    const attribute = this.#attributes.get(key);
    if (attribute) this.#used.add(key);
    return attribute;
  }

  isUsed(key: string): boolean {
    return this.#used.has(key);
  }

  inner(record: Node<'record'>): Scope {
    if (record === this.record) return this;
    this.#inner ??= new Map();
    const scope = this.#inner.get(record) ?? new Scope(record, this.source, this);
    this.#inner.set(record, scope);
    return scope;
  }
}
