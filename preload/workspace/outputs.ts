import { setMaxListeners } from 'node:events';
import { statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { MigError } from '../../protocol/errors.ts';
import type { Commit } from '../../protocol/files.ts';
import { type Home, homePath, joinHome } from '../../protocol/home.ts';
import { publish, type Stager, Upload } from '../../protocol/upload.ts';
import { withFile } from '../pager/disk.ts';
import type { Input } from '../pager/input.ts';
import type { RealFiles } from '../pager/real-files.ts';
import type { Inode } from '../pager/shared-memory.ts';
import { sendWhileWritten } from './growing-file.ts';
import { placesToKeep, saveChanges } from './leftovers.ts';
import { type Found, findOutputs, type OutputSpec } from './output-files.ts';
import { Patch } from './patch.ts';
import { removeName, type StandIns } from './stand-ins.ts';

const MAX_SALVAGE_FETCH_BYTES = 1024 ** 3;

/** Takes the place of the home's own commit. */
export type Committer = (commit: Commit) => Promise<void>;

export interface OutputParts {
  workspace: string;
  /** Links among the outputs may not lead out of this. */
  boundary: string;
  home: Home;
  inputs: Input[];
  inodes: Inode[];
  standIns: StandIns;
  realFiles: RealFiles;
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
  private byInode?: Map<string, Input | undefined>;
  private readonly ended = new AbortController();
  /** Ends when no growing file is being sent. */
  private readonly following: Promise<unknown>;

  constructor(specs: OutputSpec[], parts: OutputParts) {
    this.specs = specs;
    this.parts = parts;
    this.byHomePath = new Map(parts.inputs.map((input) => [input.source.homePath, input]));
    const inputNames = new Set(parts.inputs.map((input) => input.source.name));
    setMaxListeners(0, this.ended.signal);
    const growing = specs.filter(({ name }) => !inputNames.has(name));
    this.following = Promise.all(
      growing.map(({ name, to }) =>
        sendWhileWritten(join(parts.workspace, name), this.uploadOf(to), this.ended.signal, parts.boundary),
      ),
    );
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
    await this.windDown();
    await this.following;
  }

  /** Afterwards, no published file is left under an input's name. */
  async publish(specs: OutputSpec[], commit?: Committer): Promise<void> {
    const { home, inputs, standIns, workspace, boundary } = this.parts;
    await this.windDown();
    const { files, folders } = findOutputs(specs, workspace, boundary, (error) => {
      throw error;
    });
    const stagers = new Map<string | undefined, Stager>();
    for (const file of files) {
      const standIn = this.standInAt(file);
      if (!file.stats.isFile() && !standIn)
        throw new MigError('bad-output', `the output ${relative(workspace, file.path)} is neither a file nor a folder`);
      const stager = this.stagerFor(file, standIn);
      if (stager) stagers.set(file.to, stager);
    }
    const laid = new Set(inputs.map((input) => standIns.pathOf(input.id)));
    const leaving = new Set(files.map(({ path }) => path).filter((path) => laid.has(path)));
    // The commit ends the version that these come from, so what is to stay of them, such as a backup, is completed first.
    const staying = inputs.filter(
      (input) =>
        !commit &&
        stagers.has(input.source.homePath) &&
        placesToKeep(input, standIns).some((place) => !leaving.has(place)),
    );
    await this.parts.realFiles.realizeAll(staying, 'keeping the inputs that outputs replace');
    if (commit || stagers.size + folders.length > 0)
      await publish(commit ? { commit } : home, [...stagers.values()], folders);
    this.patches.clear();
    this.uploads.clear();
    for (const { path } of files) standIns.completedElsewhere.delete(path);
    for (const path of leaving) removeName(path);
  }

  /** Puts whatever a failed job has made of its outputs in a folder of the home, under their own names. */
  async salvage(specs: OutputSpec[], folder: string, commit: Committer): Promise<void> {
    const { standIns, workspace, boundary } = this.parts;
    await this.rest();
    await this.discard();
    const find = (names: string[]): Found[] =>
      findOutputs(
        names.map((name) => ({ name, to: joinHome(folder, homePath(name)) })),
        workspace,
        boundary,
        () => {},
      ).files;
    const made: Found[] = [];
    for (const file of find(specs.map(({ name }) => name))) {
      const input = this.standInAt(file);
      input?.overlay?.findUnseenChanges();
      if (input?.overlay?.changed) made.push(...find([relative(workspace, await this.complete(input, file.path))]));
      else if (file.stats.isFile() && !standIns.isUntouchedCopy(file.path)) made.push(file);
    }
    await publish(
      { commit },
      made.flatMap((file) => this.stagerFor(file) ?? []),
      [],
    );
    this.uploads.clear();
  }

  /** Frees what is staged and was not published. The server would collect it in the end. */
  async discard(): Promise<void> {
    const uploads = [...this.uploads.values(), ...Array.from(this.patches.values(), (patch) => patch.upload)];
    this.patches.clear();
    this.uploads.clear();
    await Promise.allSettled(uploads.map((upload) => upload.discard()));
  }

  /** Pieces of growing files may still be on their way afterwards. */
  private async windDown(): Promise<void> {
    this.ended.abort();
    await Promise.all(Array.from(this.patches.values(), (patch) => patch.rest()));
  }

  /** `standIn` is the input whose stand-in the output is. Gives nothing for an output that is as the server has it. */
  private stagerFor({ path, to, stats }: Found, standIn?: Input): Stager | undefined {
    const executable = (stats.mode & 0o100n) !== 0n;
    const mtimeMs = Number(stats.mtimeNs / 1000n) / 1000;
    const original = standIn?.source.homePath === to ? standIn : this.byHomePath.get(to);
    const attributes = { path: to, executable, mtimeMs, ifMatch: original?.source.remote.version.etag };

    if (original && (standIn ? standIn === original : original.real && this.isChangedInPlace(original))) {
      if (standIn) original.overlay?.findUnseenChanges();
      else if (!this.parts.standIns.isUntouchedCopy(path))
        withFile(path, 'r', (fd) => original.overlay?.findUnseenChanges(fd, Number(stats.size)));
      const { source } = original;
      const sameTime = Math.abs(mtimeMs - (source.mtimeMs ?? mtimeMs)) < 1;
      if (!original.overlay?.changed && executable === source.executable && sameTime) return undefined;
      return async (again) => {
        // Another output may have had it made real meanwhile.
        const file = (): string => (original.real ? path : original.local().path);
        return { ...attributes, ...(await this.patchOf(original).finish(file, again)) };
      };
    }
    return async (again) => {
      if (standIn) await this.parts.realFiles.realize(standIn);
      const upload = this.uploadOf(to);
      const { size } = statSync(path);
      if (again) upload.forget();
      return {
        ...attributes,
        upload: upload.id,
        pieces: await upload.finish(path, size, this.following),
        size,
        keep: 0,
      };
    };
  }

  private standInAt({ stats }: Found): Input | undefined {
    if (!stats.isSocket()) return undefined;
    this.byInode ??= new Map(this.parts.inodes.map(({ dev, ino }, id) => [`${dev} ${ino}`, this.parts.inputs[id]]));
    return this.byInode.get(`${stats.dev} ${stats.ino}`);
  }

  /** Gives the path of the whole changed file, or if that is huge or gone, of a folder with only the changes. */
  private async complete(input: Input, path: string): Promise<string> {
    if (input.missingBytes <= MAX_SALVAGE_FETCH_BYTES) await this.parts.realFiles.realize(input).catch(() => {});
    return input.real ? path : saveChanges(input, input.local(), path);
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
