/** Work under one key runs one piece at a time, in order of arrival. */
export class Turns<Key> {
  readonly #last = new Map<Key, Promise<unknown>>();

  take<T>(key: Key, work: () => Promise<T>): Promise<T> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(work);
    const release = (): void => {
      if (this.#last.get(key) === over) this.#last.delete(key);
    };
    const over = result.then(release, release);
    this.#last.set(key, over);
    return result;
  }

  async idle(): Promise<void> {
    while (this.#last.size > 0) await Promise.all(this.#last.values());
  }
}
