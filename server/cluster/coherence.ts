/** Servers that share a folder must see each other's locks and writes at once. Without that, bytes would be mixed. */
import { MigError } from '../../protocol/errors.ts';
import { isWithin } from '../files/paths.ts';
import type { Peers, Topic } from './peers.ts';

const ANYONE: Topic<null, null> = 'anyone';
const LISTEN_MS = 3000;

/** `mounts` is the text of /proc/self/mounts. */
export function requireCoherentMount(folder: string, mounts: string): void {
  const lines = mounts.split('\n').map((line) => {
    const [, point = '', type = '', options = ''] = line.split(' ');
    return {
      point: point.replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8))),
      type,
      options: options.split(','),
    };
  });
  const mount = lines
    .filter(({ point }) => point && isWithin(point, folder))
    .sort((a, b) => a.point.length - b.point.length)
    .at(-1);
  if (!mount?.type.startsWith('nfs')) return;
  const has = (option: string): boolean => mount.options.includes(option);
  if (has('acregmax=0') && has('acdirmax=0') && has('local_lock=none')) return;
  throw new MigError(
    'bad-data-folder',
    `${folder} is on NFS with cached attributes or local locks; mount ${mount.point} with actimeo=0,local_lock=none`,
  );
}

/** `isInDoubt` if the folder's locks show no other server, and the database has other listeners. They may be dead ones. */
export async function requireSharedLocks(peers: Peers, folder: string, isInDoubt: boolean): Promise<void> {
  const deadline = performance.now() + LISTEN_MS;
  const answers = isInDoubt
    ? await peers.ask(ANYONE, null, ({ size }) => size > 0 || performance.now() > deadline)
    : [];
  if (answers.length > 0) {
    throw new MigError(
      'bad-data-folder',
      `another server uses this database, and its locks do not show in ${folder}; all need the one folder, not copies, on a file system whose locks hold between machines`,
    );
  }
  peers.answer(ANYONE, () => null);
}
