/** Where a job's outputs go, and so what its attempts may write. */
import type { AssignedInput } from '../../protocol/jobs/pilot.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { hasWildcard, PathPattern } from '../../protocol/jobs/wildcard.ts';
import { Refusal } from '../errors.ts';
import { quoted } from '../files/paths.ts';
import type { View } from '../files/view.ts';
import type { CheckedCommit } from '../store/commits.ts';
import { paced } from '../system/pace.ts';
import { badJob, below, destinationOf, looksLikeUrl, parentsOf, tidyPath } from './names.ts';

type Output = JobSpec['outputs'][number];

const isWildcard = ({ name, literal }: Output): boolean => !literal && hasWildcard(name);

/** Spells every path one way, so that the pilot and the server cannot read it differently. '.' is a top folder. */
export function tidyOutputs(outputs: Output[], view: View): Output[] {
  const sources = new Map<string, string>();
  return outputs.map((output) => {
    if (looksLikeUrl(output.to ?? output.name)) {
      throw badJob(`the output ${quoted(output.to ?? output.name)} is a URL; outputs can only go to your home`);
    }
    const name = tidyPath(output.name);
    if (isWildcard(output)) {
      const to = output.to === undefined ? undefined : tidyPath(output.to);
      view.requireWritable(to ?? name);
      return { ...output, name, to: to === '' ? '.' : to };
    }
    const to = view.requireWritable(output.to === undefined ? name : destinationOf(name, output.to));
    if (to === '') throw badJob(`the output ${quoted(output.name)} would be your whole home; give it a folder`);
    const other = sources.get(to) ?? name;
    if (other !== name) throw badJob(`the outputs ${quoted(other)} and ${quoted(name)} both go to ${quoted(to)}`);
    sources.set(to, name);
    return { ...output, name: name || '.', to: output.to === undefined ? undefined : to };
  });
}

export class OutputScope {
  readonly #named = new Set<string>();
  readonly #wildcards: { folder: string; pattern: PathPattern }[] = [];

  /** The outputs are tidy. */
  constructor(outputs: Output[]) {
    for (const output of outputs) {
      if (isWildcard(output)) {
        const pattern = new PathPattern(output.name);
        this.#wildcards.push({ folder: tidyPath(output.to ?? pattern.base), pattern });
      } else {
        this.#named.add(output.to ?? output.name);
      }
    }
  }

  async requireCovers({ files, folders }: CheckedCommit): Promise<void> {
    const roots = [...this.#named, ...this.#wildcards.map(({ folder }) => folder)];
    const onTheWay = new Set([...roots, ...files.map(({ path }) => path)].flatMap((path) => [...parentsOf(path)]));
    for (const root of roots) onTheWay.add(root);
    const newFolders = folders.filter((folder) => !onTheWay.has(folder));
    for await (const path of paced([...files.map((file) => file.path), ...newFolders])) {
      if (!this.#covers(path)) throw new Refusal('forbidden', `${quoted(path)} is not among this attempt's outputs`);
    }
  }

  /** An output that is also an input may be left out, since the job may not have changed it. */
  requireComplete(commit: CheckedCommit | undefined, inputs: AssignedInput[]): void {
    if (this.#named.size === 0) return;
    const missing = new Set(this.#named);
    const inputPaths = inputs.map((input) => (input.type === 'file' ? input.path : input.name));
    for (const path of [...(commit?.files ?? []).map((file) => file.path), ...(commit?.folders ?? []), ...inputPaths]) {
      for (const present of [path, ...parentsOf(path)]) missing.delete(present);
    }
    const [first] = missing;
    if (first !== undefined) throw new Refusal('missing-output', `the commit lacks the output ${quoted(first)}`);
  }

  #covers(path: string): boolean {
    if ([path, ...parentsOf(path)].some((place) => this.#named.has(place))) return true;
    return this.#wildcards.some(({ folder, pattern }) => {
      const rest = below(folder, path);
      return Boolean(rest && pattern.covers(rest));
    });
  }
}
