/** A PostgreSQL server of our own on loopback, with its default settings. */
import { chownSync, existsSync, mkdtempSync, readdirSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { freePort } from '../../server/system/free-port.ts';
import { Absent, findProgram, Process } from './processes.ts';

const DEBIAN_VERSIONS = '/usr/lib/postgresql';
const NOBODY = 65534;
/** PostgreSQL will not run as root, so it then runs as nobody, who may not be let into root's TMPDIR. */
const IS_ROOT = process.geteuid?.() === 0;

function programFolder(): string {
  const newest = existsSync(DEBIAN_VERSIONS) && readdirSync(DEBIAN_VERSIONS).sort((a, b) => Number(b) - Number(a))[0];
  const initdb = findProgram('initdb') ?? join(DEBIAN_VERSIONS, newest || '', 'bin/initdb');
  if (!existsSync(initdb)) throw new Absent('postgresql is not installed');
  return dirname(realpathSync(initdb));
}

export class Postgres {
  /** Add a database's name. */
  readonly url: string;
  private readonly port: number;
  private readonly programs = programFolder();
  private readonly folder = mkdtempSync(join(IS_ROOT ? '/tmp' : tmpdir(), 'mig-postgres-'));
  private server?: Process;
  private databases = 0;

  private constructor(port: number) {
    this.port = port;
    this.url = `postgres://mig@127.0.0.1:${port}/`;
  }

  static async create(): Promise<Postgres> {
    const postgres = new Postgres(await freePort());
    if (IS_ROOT) chownSync(postgres.folder, NOBODY, NOBODY);
    try {
      await postgres.launch('initdb', '-D', '.', '-U', 'mig', '-A', 'trust', '-E', 'UTF8', '--no-sync').output();
      await postgres.start();
      return postgres;
    } catch (error) {
      await postgres.remove();
      throw error;
    }
  }

  get pid(): number {
    return this.server?.child.pid ?? 0;
  }

  async start(): Promise<void> {
    this.server = this.launch('postgres', '-D', '.', '-h', '127.0.0.1', '-p', `${this.port}`, '-k', '');
    await this.server.until(() => this.client('pg_isready').then(Boolean, () => false));
  }

  /** With SIGQUIT it drops everything, and recovers from its log at the next start. */
  async stop(signal: 'SIGINT' | 'SIGQUIT' = 'SIGINT'): Promise<void> {
    this.server?.child.kill(signal);
    await this.server?.ended;
  }

  /** Gives its URL. */
  async newDatabase(): Promise<string> {
    const name = `mig${++this.databases}`;
    await this.client('createdb', name);
    return this.url + name;
  }

  async remove(): Promise<void> {
    await this.stop();
    await rm(this.folder, { recursive: true, force: true });
  }

  private client(program: string, ...args: string[]): Promise<string> {
    return this.launch(program, '-h', '127.0.0.1', '-p', `${this.port}`, '-U', 'mig', ...args).output();
  }

  private launch(program: string, ...args: string[]): Process {
    const asNobody = IS_ROOT ? ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'] : [];
    return new Process([...asNobody, join(this.programs, program), ...args], { cwd: this.folder });
  }
}
