/** What one reading has found, and how much it may still build. */
import type { Finding } from '../mrsl/findings.ts';

const MOST_FINDINGS = 100;
/** Inheritance and parameters multiply what a file says, so its own size bounds nothing. */
const MAX_EXPANDED_LETTERS = 100_000_000;

/** Ends a reading that cannot go on. Its cause has been reported. */
export class Abandoned extends Error {}

export class Report {
  readonly findings: Finding[] = [];
  readonly #said = new Set<string>();
  #warnings = 0;
  #objections = 0;
  #lettersLeft = MAX_EXPANDED_LETTERS;

  get isSound(): boolean {
    return this.#objections === 0;
  }

  add(finding: Finding): void {
    const isWarning = finding.level === 'warning';
    // A thousand nodes with the same attribute need one warning.
    const identity = isWarning ? finding.message : `${finding.line}:${finding.message}`;
    if (this.#said.has(identity)) return;
    this.#said.add(identity);
    const count = isWarning ? ++this.#warnings : ++this.#objections;
    if (count <= MOST_FINDINGS) this.findings.push(finding);
    if (count !== MOST_FINDINGS + 1) return;
    this.findings.push({ ...finding, message: `only the first ${MOST_FINDINGS} findings of this kind are shown` });
    if (!isWarning) throw new Abandoned();
  }

  spend(letters: number): void {
    this.#lettersLeft -= letters;
    if (this.#lettersLeft >= 0) return;
    this.add({ level: 'error', line: 1, message: 'its jobs come to more than 100 MB. Split the file' });
    throw new Abandoned();
  }
}
