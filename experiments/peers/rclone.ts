import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../../protocol/errors.ts';
import { Absent, need } from '../lab/processes.ts';
import { routeTo } from '../link/emulator.ts';
import { commandFor } from '../workloads/workload.ts';
import { nginx } from './nginx.ts';
import { type Peer, samplePeer } from './peer.ts';

const isMounted = (path: string): boolean =>
  readFileSync('/proc/self/mounts', 'utf8').includes(` ${path.replaceAll(' ', '\\040')} `);

/** A new FUSE mount of nginx for each run, with rclone's defaults but for the cache mode. */
function rclone(name: string, cacheMode: string): Peer {
  const run: Peer['run'] = (lab, link, { dataset, args }, patience) =>
    lab.inNewFolder(async (folder) => {
      const [program, fusermount] = [need('rclone'), need('fusermount3')];
      const route = await routeTo(lab, await nginx(lab), link);
      const words = await commandFor(lab, args);
      const cwd = join(folder, 'mount');
      mkdirSync(cwd);
      const source = [':http:', cwd, '--http-url', `http://127.0.0.1:${route.port}/${dataset.name}/`];
      const cache = ['--vfs-cache-mode', cacheMode, '--cache-dir', join(folder, 'cache')];
      const mount = lab.processes.start([program, 'mount', ...source, '--read-only', '--config', '', ...cache]);
      try {
        await mount
          .until(() => isMounted(cwd))
          .catch((error) => Promise.reject(new Absent(`it cannot mount here: ${messageOf(error)}`)));
        // As under `mig run`, the names are known and a connection is open before the clock starts.
        await readdir(cwd, { recursive: true });
        return await samplePeer(route, patience, () => lab.processes.start(words, { cwd }));
      } finally {
        await mount.stop();
        if (isMounted(cwd)) spawnSync(fusermount, ['-uz', cwd]);
      }
    });
  return { name, run };
}

export const RCLONE = [rclone('rclone', 'off'), rclone('rclone-full', 'full')];
