import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { FileEntry } from '../../protocol/files.ts';
import { Home } from '../../protocol/home.ts';
import { HttpClient } from '../../protocol/http/client.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { loadProfile, type Profile } from '../../protocol/profile.ts';
import { routeTo } from '../link/emulator.ts';
import type { Link } from '../link/links.ts';
import { DATA, KiB, MiB, noiseFile } from '../workloads/datasets.ts';
import type { Dataset } from './fixtures.ts';
import { MIG } from './installation.ts';
import type { Lab } from './lab.ts';

const SHARE = 'fixtures';
/** Where the inputs go in the home on a real server. */
const UPLOADS = 'mig-experiments';
const WARM_UP_REQUESTS = 400;
const PATIENCE_MS = 10_000;

export type Scheme = 'https' | 'http';

/** A `mig serve` of our own, which serves the fixtures in place. */
export interface OwnServer {
  data: string;
  home: string;
  profile: string;
  port: number;
}

/** A server as one client reaches it. */
export interface Access {
  /** A profile's folder. */
  profile: string;
  /** Gives a dataset's path in the home. */
  locate(dataset: Dataset): Promise<string>;
}

export function ownServer(lab: Lab, scheme: Scheme = 'https'): Promise<OwnServer> {
  return lab.once(`${scheme} server`, async () => {
    const data = lab.newFolder();
    const options = ['--data', data, '--port', '0', '--log-level', 'warn'];
    const server = lab.processes.start([...MIG, 'serve', ...options, ...(scheme === 'http' ? ['--plain-http'] : [])]);
    const port = Number(/:(\d+)$/.exec(await server.nextLine())?.[1]);
    await lab.processes.run([...MIG, 'share', 'add', SHARE, lab.fixtures.folder, '--all', '--data', data]);
    const profile = join(data, 'profiles/admin');
    await warmUp(lab, profile);
    return { data, port, home: join(data, 'home/admin'), profile };
  });
}

export function clientFor(lab: Lab, profile: Profile, patienceMs = PATIENCE_MS): HttpClient {
  const notify = (message: string): void => lab.progress(message);
  return new HttpClient({ profile, patienceMs, notify, signal: lab.interrupted });
}

/** A real server has been up for long. Without this, whichever set-up came first would wait for its code to compile. */
async function warmUp(lab: Lab, profileFolder: string): Promise<void> {
  const path = `@${SHARE}/${(await noiseFile(lab, MiB)).name}/${DATA}`;
  const profile = loadProfile(profileFolder);
  const client = clientFor(lab, profile);
  try {
    const home = new Home(client, profile.url);
    const file = home.file(path, (await home.find(path)) as FileEntry);
    await inParallel(Array(WARM_UP_REQUESTS).keys(), 4, (count) => file.read(0, count % 8 ? 16 * KiB : MiB, () => {}));
  } finally {
    client.close();
  }
}

export function accessOver(lab: Lab, link: Link, scheme: Scheme = 'https'): Promise<Access> {
  return lab.once(`${scheme} access over ${link.name}`, async () => {
    if (lab.options.server) return realServer(lab, resolve(lab.options.server));
    const server = await ownServer(lab, scheme);
    const { port } = await routeTo(lab, server.port, link);
    const profile = lab.newFolder();
    cpSync(server.profile, profile, { recursive: true });
    const settings = join(profile, 'profile.json');
    const url = `${scheme}://127.0.0.1:${port}`;
    writeFileSync(settings, JSON.stringify({ ...JSON.parse(readFileSync(settings, 'utf8')), url }));
    return { profile, locate: async ({ name }) => `@${SHARE}/${name}` };
  });
}

function realServer(lab: Lab, profile: string): Access {
  lab.notes.add(`The inputs are left in ${UPLOADS}/ in the home on ${loadProfile(profile).url}.`);
  const upload = async ({ name, path }: Dataset): Promise<string> => {
    lab.progress(`uploading ${name}`);
    const env = { MIG_PROFILE: profile };
    await lab.processes.run([...MIG, 'mkdir', UPLOADS], { env });
    await lab.processes.run([...MIG, 'put', '-r', '--force', path, `${UPLOADS}/`], { env });
    return `${UPLOADS}/${name}`;
  };
  return { profile, locate: (dataset) => lab.once(`upload of ${dataset.name}`, () => upload(dataset)) };
}
