/** New servers on loopback with HTTPS, for one measurement. */
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { join } from 'node:path';
import { JobClient } from '../../protocol/jobs/client.ts';
import { loadProfile } from '../../protocol/profile.ts';
import { MIG } from './installation.ts';
import type { Lab } from './lab.ts';
import type { Process } from './processes.ts';
import { clientFor } from './server.ts';
import { SimulatedPilot } from './simulated-pilots.ts';

const JOBS_A_SUBMISSION = 30_000;

export interface OwnGrid {
  data: string;
  /** The admin's, at the first server. */
  api: JobClient;
  servers: { pid: number; url: string }[];
  mig(...words: string[]): Promise<string>;
  /** With no patience, a client does not hide a failure by trying again. */
  apiOf(user: string, url?: string, patienceMs?: number): JobClient;
  newPilot(): SimulatedPilot;
  startRealPilot(slots: number): Process;
}

export interface GridShape {
  servers?: number;
  /** For `mig serve`. */
  options?: string[];
}

export function withGrid<T>(
  lab: Lab,
  work: (grid: OwnGrid) => Promise<T>,
  { servers: count = 1, options = [] }: GridShape = {},
): Promise<T> {
  return lab.inNewFolder(async (data) => {
    const processes: Process[] = [];
    const start = (words: string[], env = {}): Process => {
      processes.push(lab.processes.start([...MIG, ...words], { env: { MIG_DATABASE: undefined, ...env } }));
      return processes.at(-1) as Process;
    };
    const over = new AbortController();
    setMaxListeners(0, over.signal);
    const apiOf = (user: string, url?: string, patienceMs?: number): JobClient => {
      const stored = loadProfile(join(data, 'profiles', user));
      const profile = { url: url ?? stored.url, identity: stored.identity };
      const client = clientFor(lab, profile, patienceMs);
      over.signal.addEventListener('abort', () => client.close());
      return new JobClient(client, profile.url);
    };
    try {
      const servers: OwnGrid['servers'] = [];
      while (servers.length < count) {
        const server = start(['serve', '--data', data, '--port', '0', '--log-level', 'warn', ...options]);
        servers.push({ url: (await server.nextLine()).replace(/.* /, ''), pid: server.child.pid as number });
      }
      const [api, env] = [apiOf('admin'), { MIG_PROFILE: join(data, 'profiles/admin') }];
      const [{ token, url, ca }, profile] = [
        await api.addResource({ name: 'simulated' }),
        loadProfile(env.MIG_PROFILE),
      ];
      return await work({
        data,
        api,
        servers,
        apiOf,
        mig: (...words) => lab.processes.run([...MIG, ...words], { env }),
        newPilot: () => new SimulatedPilot(profile, token, over.signal),
        startRealPilot: (slots) =>
          start(['pilot', '--slots', `${slots}`, '--scratch', lab.newFolder()], {
            MIG_URL: url,
            MIG_CA: ca,
            MIG_RESOURCE_TOKEN: token,
          }),
      });
    } finally {
      over.abort();
      for (const started of processes.reverse()) await started.stop();
    }
  });
}

export async function submitApart({ api }: OwnGrid, count: number): Promise<void> {
  for (let start = 0; start < count; start += JOBS_A_SUBMISSION) {
    const jobs = Array.from({ length: Math.min(JOBS_A_SUBMISSION, count - start) }, (_, n) => ({
      commands: [`echo ${start + n}`],
    }));
    await api.submit({ key: randomUUID(), jobs });
  }
}
