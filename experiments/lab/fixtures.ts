import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { Disk } from '../../preload/pager/disk.ts';
import { inPackage } from './installation.ts';
import { need, type Processes } from './processes.ts';

const DEFAULT_FOLDER = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'mig', 'experiments');

/** A folder of inputs, which a workload finds in its working directory. */
export interface Dataset {
  name: string;
  path: string;
  /** The files and folders at its top. */
  entries: string[];
}

/** Inputs and compiled programs, kept between runs. Each appears whole or not at all, so runs can share the folder. */
export class Fixtures {
  readonly folder: string;
  private readonly processes: Processes;
  private readonly announce: (activity: string) => void;

  constructor(folder: string | undefined, processes: Processes, announce: (activity: string) => void) {
    this.folder = resolve(folder ?? DEFAULT_FOLDER);
    this.processes = processes;
    this.announce = announce;
    mkdirSync(this.folder, { recursive: true });
  }

  /** `name` must tell apart everything that `build` depends on. With its `bytes`, one that cannot fit is refused at once. */
  async dataset(name: string, build: (folder: string) => Promise<unknown>, bytes = 0): Promise<Dataset> {
    const path = join(this.folder, name);
    if (!existsSync(path)) {
      new Disk(this.folder).require(bytes, `the fixture ${name} in ${this.folder}`);
      this.announce(`making ${name}`);
      const unfinished = mkdtempSync(`${path}.unfinished-`);
      try {
        await build(unfinished);
        renameSync(unfinished, path);
      } catch (error) {
        if (!existsSync(path)) throw error; // otherwise another run was quicker
      } finally {
        rmSync(unfinished, { recursive: true, force: true });
      }
    }
    return { name, path, entries: readdirSync(path) };
  }

  /** Compiles a C file under experiments/, and gives the path of the result. */
  async program(source: string, flags: string[] = []): Promise<string> {
    const path = inPackage(`experiments/${source}`);
    const name = basename(source, '.c');
    const hash = createHash('sha256').update(flags.join(' '));
    for (const file of readdirSync(dirname(path)).filter((other) => /\.[ch]$/.test(other)))
      hash.update(readFileSync(join(dirname(path), file)));
    const built = await this.dataset(`${name}-${hash.digest('hex').slice(0, 12)}`, (folder) =>
      this.processes.run([process.env.CC ?? need('cc'), '-O2', '-Wall', ...flags, path, '-o', join(folder, name)]),
    );
    return join(built.path, name);
  }
}
