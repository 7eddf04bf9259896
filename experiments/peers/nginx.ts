import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../server/system/free-port.ts';
import type { Lab } from '../lab/lab.ts';
import { need } from '../lab/processes.ts';

/** Serves the fixtures over plain HTTP from one process, and gives its port. */
export function nginx(lab: Lab): Promise<number> {
  return lab.once('nginx', async () => {
    const program = need('nginx');
    const [folder, port] = [lab.newFolder(), await freePort()];
    const spools = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
    writeFileSync(
      join(folder, 'nginx.conf'),
      `daemon off; master_process off; pid nginx.pid;
      events { worker_connections 1024; }
      http {
        ${spools.join(' ')}
        access_log off; sendfile on; keepalive_requests 1000000000;
        server { listen 127.0.0.1:${port}; root ${JSON.stringify(lab.fixtures.folder)}; autoindex on; }
      }`,
    );
    const server = lab.processes.start([program, '-p', folder, '-c', 'nginx.conf', '-e', 'stderr']);
    // It writes this once it is listening.
    await server.until(() => existsSync(join(folder, 'nginx.pid')));
    return port;
  });
}
