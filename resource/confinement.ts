/** What Landlock lets a job reach. It can only allow, so to hide a path we allow all that lies beside the way to it. */
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { nativeFolder } from '../preload/workspace/environment.ts';
import { attempt } from '../preload/workspace/state-folder.ts';
import { profileFolder } from '../protocol/profile.ts';
import type { Settings } from './settings.ts';

/** Where an account's credentials lie about: keys, tickets, batch scripts with our token, other jobs' folders. */
const PRIVATE = [
  '/tmp',
  '/var/tmp',
  '/var/spool',
  '/var/lib/slurm',
  '/run/user',
  '/run/secrets',
  '/root',
  '/home',
  '/dev',
  '/etc/shadow',
  '/etc/ssl/private',
];
const DEVICES = /^(null|zero|full|u?random|tty|ptmx|shm|nvidia.*|dri|kfd|infiniband)$/;
/** The parts of a prefix that programs need. Beside them may lie credentials, as in ~/.cargo. */
const SOFTWARE =
  /^(s?bin|lib(32|64|exec)?|include|share|man|ssl|pyvenv\.cfg|conda-meta|compiler_compat|\w+-conda\w*-linux-gnu)$/;
const JDK = /^(conf|jmods|jre|release)$/;

const isWithin = (path: string, folder: string): boolean => `${path}/`.startsWith(join(folder, '/'));
const existing = (paths: string[]): string[] => paths.flatMap((path) => attempt(() => realpathSync(path)) ?? []);

/** `path`, or if it holds something hidden, all of it but that. */
function allBut(path: string, hidden: string[]): string[] {
  if (hidden.includes(path)) return [];
  if (!hidden.some((secret) => isWithin(secret, path))) return [path];
  const entries = attempt(() => readdirSync(path, { withFileTypes: true })) ?? [];
  return entries.flatMap((entry) => (entry.isSymbolicLink() ? [] : allBut(join(path, entry.name), hidden)));
}

function softwareIn(prefix: string): string[] {
  const isJdk = ['release', 'bin/java'].every((name) => existsSync(join(prefix, name)));
  const names = (attempt(() => readdirSync(prefix)) ?? []).filter(
    (name) => SOFTWARE.test(name) || (isJdk && JDK.test(name)),
  );
  return existing(names.map((name) => join(prefix, name)));
}

/** The arguments of mig-job that all jobs share. `searchPath` is the jobs' PATH. */
export function sharedRules(settings: Settings, searchPath: string): string[] {
  const home = attempt(() => realpathSync(homedir())) ?? '/home';
  const secrets = existing([...settings.hide, profileFolder()]);
  const hidden = [...secrets, ...existing([...PRIVATE, tmpdir(), settings.scratch, home])].filter(
    (path) => path !== '/',
  );
  // Software that the owner has put on the PATH, such as a conda environment, with its libraries beside it.
  const software = existing(searchPath.split(':').filter((folder) => folder.startsWith('/')))
    .flatMap((folder) =>
      /^s?bin$/.test(basename(folder)) && ![home, join(home, '.local')].includes(dirname(folder))
        ? [folder, ...softwareIn(dirname(folder))]
        : folder,
    )
    .filter((folder) => hidden.some((place) => isWithin(folder, place)) && !hidden.includes(folder));
  const permitted = (paths: string[]): string[] =>
    paths.filter((path) => !secrets.some((secret) => isWithin(path, secret))).flatMap((path) => allBut(path, secrets));

  const readable = [
    ...allBut('/', hidden),
    nativeFolder(),
    ...permitted([...new Set(software), ...existing(settings.expose)]),
  ];
  const devices = readdirSync('/dev').flatMap((name) => (DEVICES.test(name) ? `/dev/${name}` : []));
  const writable = permitted([...devices, ...existing(settings.writable)]);
  return [...readable.flatMap((path) => ['r', path]), ...writable.flatMap((path) => ['w', path])];
}
