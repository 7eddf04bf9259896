import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../protocol/errors.ts';
import type { Lab } from '../lab/lab.ts';
import { Absent, need } from '../lab/processes.ts';
import { routeTo } from '../link/emulator.ts';
import { DATA } from '../workloads/datasets.ts';
import { commandFor } from '../workloads/workload.ts';
import { type Peer, samplePeer } from './peer.ts';

const PORT = 1094;
const LIBRARY_FOLDERS = ['/usr/lib/x86_64-linux-gnu', '/usr/lib64'];

/** XRootD listens on every interface, so it gets a network that has only loopback. Gives the command that enters it. */
async function startIsolated(lab: Lab): Promise<string[]> {
  const [xrootd, unshare, nsenter, ip] = [need('xrootd'), need('unshare'), need('nsenter'), need('ip')];
  const keep = '"$0" link set lo up && echo ready && exec cat';
  const keeper = lab.processes.start([unshare, '--map-root-user', '--net', 'sh', '-c', keep, ip]);
  await keeper.nextLine().catch((error) => Promise.reject(new Absent(`no network namespace: ${messageOf(error)}`)));
  const enter = [nsenter, '--target', `${keeper.child.pid}`, '--user', '--net', '--preserve-credentials'];

  const folder = lab.newFolder();
  const settings = [`xrd.port ${PORT}`, 'all.export / r/o', `oss.localroot ${lab.fixtures.folder}`];
  writeFileSync(join(folder, 'config'), [...settings, `all.adminpath ${folder}`, `all.pidpath ${folder}\n`].join('\n'));
  // It refuses to run as root, which we are in the namespace.
  const ordinary = [unshare, '--map-user=1000', '--map-group=1000'];
  const server = lab.processes.start([...enter, ...ordinary, xrootd, '-I', 'v4', '-c', 'config', '-l', 'log'], {
    cwd: folder,
    env: { XRDNET_IDENTITY: 'localhost' },
  });
  const log = join(folder, 'log');
  await server.until(() => existsSync(log) && /xrootd \S+ initialization completed/.test(readFileSync(log, 'utf8')));
  return enter;
}

/** The preload library. It connects inside open(), so unlike the others it is timed with its handshake. */
export const XROOTD: Peer = {
  name: 'xrootd',
  async run(lab, link, { dataset, args }, patience) {
    const library = LIBRARY_FOLDERS.map((folder) => `${folder}/libXrdPosixPreload.so.2`).find((path) =>
      existsSync(path),
    );
    if (!library) throw new Absent("XRootD's preload library is not installed");
    const enter = await lab.once('xrootd', () => startIsolated(lab));
    const route = await routeTo(lab, PORT, link, enter);
    const url = `root://127.0.0.1:${route.port}//${dataset.name}/${DATA}`;
    const words = await commandFor(
      lab,
      args.map((word) => (word === DATA ? url : word)),
    );
    return samplePeer(route, patience, () => lab.processes.start([...enter, 'env', `LD_PRELOAD=${library}`, ...words]));
  },
};
