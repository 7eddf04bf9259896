/** One server, one proxy and one desk, on which a job is run under a fault and then judged. */

import { lstatSync, readdirSync, readFileSync, rmSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { attempt } from '../../preload/workspace/state-folder.ts';
import { descendants } from '../../resource/processes.ts';
import { Desk, md5, noise } from '../jobs.ts';
import { type ServerProcess, scratchFolder, spawnServer, writeFiles } from '../server/harness.ts';
import { FaultyProxy, type Way } from './fault-sweep-proxy.ts';

export type Fault =
  | { kind: 'none' }
  /** If it `lasts`, every later request fails too. */
  | { kind: Way; nth: number; lasts: boolean }
  /** Strikes a while after the Nth request has arrived, or for 0 after the start. */
  | { kind: 'kill server' | 'kill pager' | 'kill job'; nth: number; delayMs: number };

/** Only a hang takes this long. */
const HANG_MS = 90_000;
const OUR_FAILURE = 125;

const [DATA, DB] = [noise(300_000, 1), noise(200_000, 2)];
/** With nocreat, a dd that outlives a killed shell and the run cannot make a new file where the input was. */
const JOB = `echo $$
  dd if=data of=db bs=5000 count=1 skip=50 seek=3 conv=nocreat,notrunc,fsync status=none
  dd if=data of=db bs=5000 count=1 skip=20 seek=40 conv=nocreat,notrunc status=none
  cat data db >out/joined
  echo done >report`;

/** How the job reaches its inputs. With `mapping`, a forked child first checks two far pages of a large one. */
export type Route = 'shim' | 'listener' | 'mapping';
const LARGE = noise(5_000_000, 3);
const TOUCH_LARGE = `python3 -IS -c "import mmap, os; f = open('large', 'rb'); m = mmap.mmap(f.fileno(), 0, prot=1)
os._exit(os.wait()[1] != 0 if os.fork() else m[4000000:4000008].hex() + m[999999:1000007].hex() != '${LARGE.toString('hex', 4e6, 4e6 + 8)}${LARGE.toString('hex', 999_999, 1_000_007)}')"`;

const patchedOnce = Buffer.concat([DB.subarray(0, 15_000), DATA.subarray(250_000, 255_000), DB.subarray(20_000)]);
const patched = Buffer.concat([patchedOnce, DATA.subarray(100_000, 105_000)]);
const BEFORE = { data: DATA, db: DB, report: 'from an earlier run\n' };
const AFTER = { data: DATA, db: patched, report: 'done\n', 'out/joined': Buffer.concat([DATA, patched]) };

const digests = (files: Record<string, Buffer | string>) =>
  Object.fromEntries(Object.entries(files).map(([name, content]) => [name, md5(content)]));

function filesIn(folder: string): Record<string, Buffer> {
  const names = readdirSync(folder, { recursive: true }) as string[];
  const files = names.filter((name) => lstatSync(join(folder, name)).isFile());
  return Object.fromEntries(files.map((name) => [name, readFileSync(join(folder, name))]));
}

type Ending = Awaited<ReturnType<Desk['run']>>;

export class Rig {
  readonly proxy = new FaultyProxy();
  private readonly desk = new Desk();
  private readonly data = join(scratchFolder(), 'data');
  private server!: ServerProcess;
  private runs = 0;
  private route: Route = 'shim';

  static async start(route: Route): Promise<Rig> {
    const rig = new Rig();
    rig.route = route;
    await rig.startServer();
    writeFiles(rig.server.home, { large: LARGE });
    const { token } = JSON.parse(readFileSync(join(rig.server.data.profile('admin'), 'profile.json'), 'utf8'));
    writeFiles(rig.desk.root, { 'profile.json': JSON.stringify({ url: await rig.proxy.listen(), token }) });
    return rig;
  }

  /** Throws if the promise was broken. Otherwise says how the run ended. */
  async play(fault: Fault): Promise<string> {
    const remote = `run-${this.runs++}`;
    const folder = join(this.server.home, remote);
    writeFiles(folder, BEFORE);
    writeFiles(this.desk.folder, { 'out/joined': '' });
    const ending = await this.run(fault, remote);
    try {
      const outcome = this.judge(fault, ending, digests(filesIn(folder)));
      this.checkDesk(fault, ending);
      expect(ending.status === 0 ? await this.uploads() : [], 'staged bytes left on the server').toEqual([]);
      return outcome;
    } catch (cause) {
      throw new Error(`status ${ending.status}: ${ending.stderr}${cause}`, { cause });
    } finally {
      rmSync(folder, { recursive: true });
      await this.tidy();
    }
  }

  private async startServer(): Promise<void> {
    this.server = await spawnServer(this.data, ['--plain-http']);
    this.proxy.upstream = this.server.client.url;
  }

  private async run(fault: Fault, remote: string): Promise<Ending> {
    const patience = 'lasts' in fault && fault.lasts ? '50ms' : '1m';
    const files = `-i ${remote}/data -i ${remote}/db -o db -o report=${remote}/report -o out=${remote}/out`;
    const extra = { shim: '', listener: ' --listener', mapping: ' -i large' }[this.route];
    const job = this.route === 'mapping' ? JOB.replace('\n', () => `\n${TOUCH_LARGE}\n`) : JOB;
    const { child, ended } = this.desk.start(
      `${files}${extra} --policy fixed:64K --patience ${patience}`.split(' '),
      job,
    );
    child.stdin.end();
    const jobPid = new Promise<number>((resolve) => {
      child.stdout.once('data', (line) => resolve(Number(line))).once('close', () => resolve(0));
    });
    const strike = async (): Promise<void> => {
      if (!('delayMs' in fault)) return;
      const pid = fault.kind === 'kill job' ? await jobPid : 0;
      await sleep(fault.delayMs);
      if (fault.kind === 'kill pager') child.kill('SIGKILL');
      else if (fault.kind === 'kill job') killChildOf(child.pid, pid);
      else {
        this.server.child.kill('SIGKILL');
        await this.server.ended;
        await this.startServer();
      }
    };
    let striking = 'nth' in fault && fault.nth === 0 ? strike() : undefined;
    this.proxy.requests = 0;
    this.proxy.decide = (nth) => {
      if ('delayMs' in fault && nth === fault.nth) striking = strike();
      return 'lasts' in fault && (fault.lasts ? nth >= fault.nth : nth === fault.nth) ? fault.kind : undefined;
    };

    // It ends when the job's last process has closed its streams, so an orphan that hangs is noticed too.
    const ending = await Promise.race([ended, sleep(HANG_MS, undefined, { ref: false })]);
    child.kill('SIGKILL');
    await this.proxy.drain();
    await striking;
    if (!ending) throw new Error('it hung');
    return ending;
  }

  private judge(fault: Fault, { status, stderr }: Ending, onServer: Record<string, string>): string {
    const published = onServer.report === md5(AFTER.report);
    expect(onServer, 'all outputs or none').toEqual(digests(published ? AFTER : BEFORE));
    if (status === 0) {
      expect(published, 'published').toBe(true);
      return 'right';
    }
    if (fault.kind === 'kill pager' || fault.kind === 'kill job') {
      expect(status).toBe('SIGKILL');
      if (fault.kind === 'kill job') expect(published, 'published').toBe(false);
      return published ? 'killed, all published' : 'killed, none published';
    }
    // A passing fault may cost only time.
    expect(fault).toMatchObject({ lasts: true });
    expect(status).toBe(OUR_FAILURE);
    expect(stderr).toMatch(/^mig: .*gave up on http:\S+ after 50ms: \w+/m);
    if (published) expect(stderr).toMatch(/either all of the files were published or none/);
    return published ? 'named error, all published' : 'named error, none published';
  }

  /** The job's own files stay, and so do its changes to an input. What a killed pager leaves, the next run must clear. */
  private checkDesk(fault: Fault, { status, stderr }: Ending): void {
    const { db } = filesIn(this.desk.folder);
    if (db) expect([DB, patchedOnce, patched].map(md5), 'the kept input').toContain(md5(db));
    if (fault.kind === 'kill pager' && status !== 0) return;
    const announced = (name: string): boolean =>
      name === 'db' ? stderr.includes('kept here in full: db') : stderr.includes(name.replace(/\/.*/, ''));
    const left = this.desk.leftovers().filter((name) => !['out', 'out/joined', 'report'].includes(name));
    expect(left.filter((name) => !(/^db($|\.changes-)/.test(name) && announced(name)))).toEqual([]);
  }

  private async uploads(): Promise<string[]> {
    const { uploads } = JSON.parse((await this.server.client.send('GET', '/uploads')).text);
    return uploads.map(({ id }: { id: string }) => id);
  }

  /** Does what the user and the passing of time would. Stand-ins and state folders are left for the next run. */
  private async tidy(): Promise<void> {
    const { folder, temporary } = this.desk;
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      if (!entry.isSocket()) rmSync(join(folder, entry.name), { recursive: true });
    }
    for (const name of readdirSync(temporary)) utimesSync(join(temporary, name), 0, 0);
    for (const id of await this.uploads()) await this.server.client.send('DELETE', `/uploads/${id}`);
  }
}

/** The job may have ended, and its number gone to a stranger. */
function killChildOf(parent: number | undefined, pid: number): void {
  if (descendants(parent ?? -1, 0).includes(pid)) attempt(() => process.kill(pid, 'SIGKILL'));
}
