/** Walks local sources beside what the home already holds, and decides what to send. */
import { isUtf8 } from 'node:buffer';
import { type BigIntStats, readdirSync, statSync } from 'node:fs';
import { MigError } from '../../protocol/errors.ts';
import type { Entry } from '../../protocol/files.ts';
import { joinHome, unlessMissing } from '../../protocol/home.ts';
import { attributesOf, reasonToSkip } from './overwrite.ts';
import { Claims, needsRecursive, notFolder, requireNotEmpty, unavailable } from './paths.ts';
import type { Session } from './session.ts';
import { quoted } from './text.ts';

export type Item = { type: 'file'; from: string; to: string; size: number } | { type: 'folder'; to: string };

/** What the home holds, by whole path. */
type Present = Map<string, Entry>;

export function requireReplaceable(to: string, present: Entry): asserts present is Entry & { type: 'file' } {
  if (present.type === 'unavailable') throw new MigError('unavailable', `${quoted(to)} is ${present.reason}`);
  if (present.type === 'folder') {
    throw new MigError('is-folder', `${quoted(to)} is a folder, and a file cannot replace it; name a file in it`);
  }
}

export class PutPlan {
  readonly items: Item[] = [];
  private readonly session: Session;
  private readonly claims = new Claims();

  constructor(session: Session) {
    this.session = session;
  }

  /** The part of planning that waits for the server, and so can be done for many sources at once. */
  async survey(from: string, to: string): Promise<Present> {
    const isFolder = statSync(requireNotEmpty(from)).isDirectory();
    if (isFolder && !this.session.options.recursive) throw needsRecursive(from);
    const listing = await unlessMissing(this.session.home.list(to, isFolder ? 'tree' : 'self'));
    return new Map(listing?.map((entry) => [joinHome(to, entry.path), entry]));
  }

  /** A home cannot be given links, so they are followed. */
  async add(from: string, to: string, present: Present, ancestors: BigIntStats[] = []): Promise<void> {
    const stats = statSync(from, { bigint: true });
    const there = present.get(to);
    if (stats.isFile()) return this.addFile(from, to, stats, there);
    if (!stats.isDirectory()) throw unavailable(from, 'it is not a regular file; send its bytes with mig put - TARGET');
    if (ancestors.some(({ dev, ino }) => dev === stats.dev && ino === stats.ino)) {
      throw unavailable(from, 'it links back to a folder that holds it');
    }
    if (there && there.type !== 'folder') throw notFolder(to);
    this.claims.take(to, 'folder');
    const names = readdirSync(from, 'buffer');
    if (!there) this.items.push({ type: 'folder', to });
    for (const name of names) {
      const child = `${from.replace(/\/+$/, '')}/${name}`;
      await this.session.attempt(child, () => {
        if (!isUtf8(name)) throw unavailable(child, 'its name is not UTF-8; rename it');
        return this.add(child, joinHome(to, name.toString()), present, [...ancestors, stats]);
      });
    }
  }

  private addFile(from: string, to: string, stats: BigIntStats, there: Entry | undefined): void {
    this.claims.take(to, 'file');
    if (there) requireReplaceable(to, there);
    const reason = there && reasonToSkip(attributesOf(stats), there, to, this.session.options);
    if (reason) this.session.report({ action: 'skipped', from, to, reason });
    else this.items.push({ type: 'file', from, to, size: Number(stats.size) });
  }
}
