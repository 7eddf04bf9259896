import { setMaxListeners } from 'node:events';
import { type BigIntStats, readdirSync, statSync, unlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';
import { type Home, joinHome } from '../../protocol/home.ts';
import { publish, type Stager, Upload } from '../../protocol/upload.ts';
import { STATE_FOLDER_PREFIX } from '../layout.ts';
import { withFile } from '../pager/disk.ts';
import type { Input } from '../pager/input.ts';
import type { RealFiles } from '../pager/real-files.ts';
import type { Inode } from '../pager/shared-memory.ts';
import { sendWhileWritten } from './growing-file.ts';
import { Patch } from './patch.ts';
import type { StandIns } from './stand-ins.ts';
import { attempt } from './state-folder.ts';

const MAX_DEPTH = 64;

/** `name` is a file or folder, relative to the workspace. `to` is a path in the home. */
export interface OutputSpec {
  name: string;
  to: string;
}

export interface OutputParts {
  workspace: string;
  home: Home;
  inputs: Input[];
  inodes: Inode[];
  standIns: StandIns;
  realFiles: RealFiles;
}

interface Found {
  path: string;
  to: string;
  stats: BigIntStats;
}

/** Stages a run's outputs while it goes on, and publishes them together when it has succeeded. */
export class Outputs {
  bytesSent = 0;
  private readonly specs: OutputSpec[];
  private readonly parts: OutputParts;
  private readonly byHomePath: Map<string | undefined, Input>;
  private readonly patches = new Map<Input, Patch>();
  /** Of whole files, by their path in the home. */
  private readonly uploads = new Map<string, Upload>();
  private readonly ended = new AbortController();
  private readonly following: Promise<void>[];

  constructor(specs: OutputSpec[], parts: OutputParts) {
    this.specs = specs;
    this.parts = parts;
    this.byHomePath = new Map(parts.inputs.map((input) => [input.source.homePath, input]));
    const inputNames = new Set(parts.inputs.map((input) => input.source.name));
    setMaxListeners(0, this.ended.signal);
    this.following = specs
      .filter(({ name }) => !inputNames.has(name))
      .map(({ name, to }) => sendWhileWritten(join(parts.workspace, name), this.uploadOf(to), this.ended.signal));
  }

  isChangedInPlace({ source }: Input): boolean {
    return this.specs.some(({ name, to }) => {
      const below = relative(name, source.name);
      return below !== '..' && !below.startsWith('../') && joinHome(to, below) === source.homePath;
    });
  }

  noteChange(input: Input, hurry: boolean): void {
    if (this.patches.has(input) || this.isChangedInPlace(input)) this.patchOf(input).noteChange(hurry);
  }

  /** Ends the sending in the background. */
  async rest(): Promise<void> {
    this.ended.abort();
    await Promise.all([...this.following, ...Array.from(this.patches.values(), (patch) => patch.rest())]);
  }

  /** Afterwards, no published file is left under an input's name. */
  async publish(): Promise<void> {
    const { home, inputs, inodes, standIns } = this.parts;
    await this.rest();
    const { files, folders } = this.collect();
    const byInode = new Map(inodes.map(({ dev, ino }, id) => [`${dev} ${ino}`, inputs[id]]));
    const stagers = files.flatMap((file) => {
      if (file.stats.isFile()) return this.stagerFor(file) ?? [];
      const input = byInode.get(`${file.stats.dev} ${file.stats.ino}`);
      if (input) return this.stagerFor(file, input) ?? [];
      throw new MigError(
        'bad-output',
        `the output ${relative(this.parts.workspace, file.path)} is neither a file nor a folder`,
      );
    });
    if (stagers.length + folders.length > 0) await publish(home, stagers, folders);
    this.patches.clear();
    this.uploads.clear();
    const laid = new Set(inputs.map((input) => standIns.pathOf(input.id)));
    for (const { path } of files) if (laid.has(path)) attempt(() => unlinkSync(path));
  }

  /** Frees what is staged and was not published. The server would collect it in the end. */
  async discard(): Promise<void> {
    const uploads = [...this.uploads.values(), ...Array.from(this.patches.values(), (patch) => patch.upload)];
    await Promise.allSettled(uploads.map((upload) => upload.discard()));
  }

  /** `standIn` is the input whose stand-in the output is. Gives nothing for an output that is as the server has it. */
  private stagerFor({ path, to, stats }: Found, standIn?: Input): Stager | undefined {
    const executable = (stats.mode & 0o100n) !== 0n;
    const mtimeMs = Number(stats.mtimeNs / 1000n) / 1000;
    const original = standIn?.source.homePath === to ? standIn : this.byHomePath.get(to);
    const attributes = { path: to, executable, mtimeMs, ifMatch: original?.source.remote.version.etag };

    if (original && (standIn ? standIn === original : original.realPath && this.isChangedInPlace(original))) {
      if (standIn) original.overlay?.findUnseenChanges();
      else if (!this.parts.standIns.isUntouchedCopy(path))
        withFile(path, 'r', (fd) => original.overlay?.findUnseenChanges(fd, Number(stats.size)));
      const { source } = original;
      const sameTime = Math.abs(mtimeMs - (source.mtimeMs ?? mtimeMs)) < 1;
      if (!original.overlay?.changed && executable === source.executable && sameTime) return undefined;
      return async (again) => {
        // Another output may have had it made real meanwhile.
        const file = (): string => (original.realPath ? path : original.local().path);
        return { ...attributes, ...(await this.patchOf(original).finish(file, again)) };
      };
    }
    return async (again) => {
      if (standIn) await this.parts.realFiles.realize(standIn);
      const upload = this.uploadOf(to);
      const { size } = statSync(path);
      if (again) upload.forget();
      return { ...attributes, upload: upload.id, pieces: await upload.mirror(path, size), size, keep: 0 };
    };
  }

  private collect(): { files: Found[]; folders: string[] } {
    const files = new Map<string, Found>();
    const folders: string[] = [];
    const visit = (path: string, to: string, depth: number): void => {
      const name = relative(this.parts.workspace, path);
      let stats: BigIntStats;
      try {
        stats = statSync(path, { bigint: true });
      } catch (error) {
        const why =
          codeOf(error) === 'ENOENT'
            ? depth === 0
              ? 'was not made'
              : 'is a broken link, or its name is not UTF-8'
            : `cannot be read: ${messageOf(error)}`;
        throw new MigError('bad-output', `the output ${name} ${why}`);
      }
      if (!stats.isDirectory()) {
        if ((files.get(to)?.path ?? path) !== path) throw new MigError('bad-output', `two outputs would both be ${to}`);
        files.set(to, { path, to, stats });
        return;
      }
      if (depth > MAX_DEPTH)
        throw new MigError('bad-output', `the output ${name} is nested more than ${MAX_DEPTH} deep`);
      if (to) folders.push(to);
      for (const child of readdirSync(path)) {
        if (!child.startsWith(STATE_FOLDER_PREFIX)) visit(join(path, child), joinHome(to, child), depth + 1);
      }
    };
    for (const { name, to } of this.specs) visit(join(this.parts.workspace, name), to, 0);
    return { files: [...files.values()], folders };
  }

  private patchOf(input: Input): Patch {
    if (!this.patches.has(input)) this.patches.set(input, new Patch(input, this.newUpload()));
    return this.patches.get(input) as Patch;
  }

  private uploadOf(to: string): Upload {
    if (!this.uploads.has(to)) this.uploads.set(to, this.newUpload());
    return this.uploads.get(to) as Upload;
  }

  private newUpload(): Upload {
    return new Upload(this.parts.home, (bytes) => {
      this.bytesSent += bytes;
    });
  }
}
