import { setTimeout as sleep } from 'node:timers/promises';
import { MigError, messageOf } from '../../protocol/errors.ts';
import { Home } from '../../protocol/home.ts';
import { type ClientOptions, HttpClient } from '../../protocol/http/client.ts';
import type { Statistics } from '../../protocol/jobs/pilot.ts';
import type { PolicyFactory } from '../controller/policy.ts';
import { BLOCK_BYTES } from '../layout.ts';
import { Disk } from '../pager/disk.ts';
import { Input } from '../pager/input.ts';
import { PAGE_BYTES } from '../pager/overlay.ts';
import { Pager } from '../pager/pager.ts';
import type { SharedBlocks } from '../pager/shared-blocks.ts';
import type { Inode } from '../pager/shared-memory.ts';
import type { Trace } from '../pager/trace.ts';
import { alarmWasRaised, shimVariables } from './environment.ts';
import { keepLeftovers } from './leftovers.ts';
import { commonOrders } from './orders.ts';
import type { OutputSpec } from './output-files.ts';
import { type Committer, Outputs } from './outputs.ts';
import { findSources, type InputSpec } from './sources.ts';
import { StandIns } from './stand-ins.ts';
import { StateFolder } from './state-folder.ts';

/** Staged bytes that were not published are freed if the server answers within this. */
const DISCARD_MS = 2000;
const INTERRUPT_MS = 1000;

export interface WorkspaceOptions {
  /** Absolute, and without symbolic links. */
  folder: string;
  /** Where the state folder goes, on the same mount. Without it, a place is found. */
  stateHome?: string;
  /** The job may read less than we may, so its outputs must not lead out of the folder. */
  untrusted?: boolean;
  inputs: InputSpec[];
  /** These start on their way while the job runs. */
  outputs: OutputSpec[];
  /** Needs a profile if any input or output is in the home. */
  connection: ClientOptions;
  cacheBytes: number;
  sharedBlocks?: SharedBlocks;
  diskBytes?: number;
  policy: PolicyFactory;
  trace?: Trace;
  /** Fetch the inputs first, and run without the shim. */
  copy: boolean;
}

/** What exists once the inputs are laid. */
interface Laid {
  inputs: Input[];
  inodes: Inode[];
  pager: Pager;
  /** In finding out what the inputs are. */
  bytesFetched: number;
}

/** A folder with a job's inputs in it. `mig run` and the pilot both `lay` it, run the job, `endJob`, `publish` and `close`. */
export class Workspace {
  /** Why the run has failed, apart from the job's own failure. Each has been passed to `notify`. */
  readonly faults = new Set<string>();
  private readonly options: WorkspaceOptions;
  private readonly state: StateFolder;
  private readonly standIns: StandIns;
  private readonly disk: Disk;
  // Apart, so that the end of the job cancels its read-ahead and not its uploads.
  private readonly reading: HttpClient;
  private readonly writing: HttpClient;
  private readonly doom = new AbortController();
  private laid?: Laid;
  private outputs?: Outputs;
  private diskBytesAtEnd?: number;

  constructor(options: WorkspaceOptions) {
    this.options = options;
    this.state = StateFolder.create(options.folder, options.stateHome);
    this.standIns = new StandIns(this.state);
    this.disk = new Disk(this.state.path, options.diskBytes);
    this.reading = new HttpClient(options.connection);
    this.writing = new HttpClient(options.connection);
  }

  /** Aborts at a fault after which there is no use in the job's going on. */
  get doomed(): AbortSignal {
    return this.doom.signal;
  }

  /** Not after `close`. */
  get statistics(): Statistics {
    const { inputs = [], pager, bytesFetched = 0 } = this.laid ?? {};
    return {
      inputs: inputs.length,
      inputBytes: inputs.reduce((sum, { source }) => sum + source.remote.version.size, 0),
      bytesFetched: bytesFetched + (pager?.transfers.bytesFetched ?? 0),
      bytesRead: pager?.memory.bytesRead ?? 0,
      bytesSent: this.outputs?.bytesSent ?? 0,
      requests: this.reading.requests + this.writing.requests,
      diskBytes: this.diskBytesAtEnd ?? this.disk.used,
    };
  }

  get footprints(): Statistics['footprints'] {
    return this.laid?.pager.transfers.footprints.describe(this.laid.inputs);
  }

  /** What the job has written into inputs that are not real files in the folder. */
  get bytesWrittenToInputs(): number {
    const { inputs = [] } = this.laid ?? {};
    return inputs.reduce((sum, { real, overlay }) => sum + (real ? 0 : (overlay?.dirty.size ?? 0)), 0) * PAGE_BYTES;
  }

  /** Gives the variables that the job must be started with. */
  async lay(): Promise<Record<string, string>> {
    const { folder, connection, cacheBytes, copy } = this.options;
    const { state, disk } = this;
    let home: Home | undefined;
    const { files, folders, bytesFetched } = await findSources(this.options.inputs, {
      client: this.reading,
      home: () => (home ??= this.homeThrough(this.reading)),
      stateFolder: state.path,
      seeds: cacheBytes / BLOCK_BYTES / 4,
      disk,
      notify: connection.notify,
    });
    const inodes = this.standIns.lay(folder, files, folders);
    const inputs = files.map((source, id) => new Input(id, source, state.pin(id), disk));
    const pager = this.startPager(inputs, inodes);
    this.laid = { inputs, inodes, pager, bytesFetched };
    if (this.options.outputs.length > 0) this.startOutputs();

    if (copy) await pager.realFiles.realizeAll(inputs, 'copying the inputs');
    if (copy || inputs.length === 0) return {};
    return shimVariables(await pager.startServing(), files, state.path);
  }

  /** Refuses outputs into a share now, and not after hours of work. Making a folder that exists changes nothing. */
  async checkDestinations(): Promise<void> {
    for (const top of new Set(this.options.outputs.flatMap(({ to }) => /^@[^/]*/.exec(to) ?? []))) {
      const home = this.homeThrough(this.writing);
      if ((await home.find(top))?.type === 'folder') await home.makeFolder(top);
    }
  }

  /** Makes a `lay` that is under way fail. */
  cancelFetches(): void {
    this.reading.close();
  }

  /** A process cannot act on a signal while it waits for us. Fails those waits that do not end soon by themselves. */
  async interruptWaits(): Promise<void> {
    const { pager } = this.laid as Laid;
    if (await Promise.race([pager.wire.settled().then(() => true), sleep(INTERRUPT_MS, false)])) return;
    this.fail('interrupted while the command was waiting for an input');
    this.cancelFetches();
  }

  async endJob(): Promise<void> {
    const { pager } = this.laid as Laid;
    this.diskBytesAtEnd = this.disk.used;
    await pager.stopServing();
    if (pager.memory.lostCalls === 0 && !alarmWasRaised(this.state.path)) return;
    this.fail(
      'a process of the job could not reach the pager, and got an I/O error. It may lack descriptors or memory, or be in another network namespace',
    );
  }

  /** All of them or none. */
  async publish(outputs: OutputSpec[], commit?: Committer): Promise<void> {
    if (outputs.length > 0) await this.startOutputs().publish(outputs, commit);
  }

  salvage(outputs: OutputSpec[], folder: string, commit: Committer): Promise<void> {
    return this.startOutputs().salvage(outputs, folder, commit);
  }

  /** For a folder that outlives the run. */
  async keepLeftovers(): Promise<void> {
    const { inputs, pager } = this.laid as Laid;
    const { folder: workspace, connection } = this.options;
    await this.discardUploads();
    const parts = { workspace, inputs, standIns: this.standIns, realFiles: pager.realFiles, notify: connection.notify };
    for (const failure of await keepLeftovers(parts)) this.fail(failure);
  }

  fail(message: string): void {
    if (!this.faults.has(message)) this.options.connection.notify(message);
    this.faults.add(message);
  }

  async close(): Promise<void> {
    const pager = this.laid?.pager;
    this.laid = undefined;
    await this.discardUploads();
    await pager?.close();
    this.reading.close();
    this.disk.closeAll();
    // Whoever gave the state a home removes that, and the workspace with it.
    if (this.options.stateHome) return this.state.release();
    const [stuck] = this.standIns.clear();
    if (!stuck) return this.state.remove();
    this.options.connection.notify(`${stuck} could not be removed. The next run will try again`);
    this.state.release();
  }

  private startPager(inputs: Input[], inodes: Inode[]): Pager {
    const { cacheBytes, sharedBlocks, policy, connection } = this.options;
    return new Pager({
      inputs,
      standIns: inodes,
      client: this.reading,
      stateFolder: this.state.path,
      cacheBytes: inputs.length > 0 ? cacheBytes : BLOCK_BYTES,
      sharedBlocks,
      policy,
      trace: this.options.trace,
      disk: this.disk,
      names: {
        replaceStandIn: (input, file, pristine) => this.standIns.replace(input.id, file, pristine),
        inputsUnder: (path) =>
          path.startsWith(`${this.options.folder}/`)
            ? inputs.filter(({ id }) => `${this.standIns.pathOf(id)}/`.startsWith(`${path}/`))
            : [],
        commonOrders: () =>
          commonOrders(
            this.options.folder,
            inputs.map(({ source }) => source.name),
          ),
        noteMove: (path) => this.standIns.noteMove(path),
        isChangedInPlace: (input) => this.outputs?.isChangedInPlace(input) ?? false,
      },
      notify: connection.notify,
      onFault: (error, fatal) => {
        this.fail(messageOf(error));
        if (fatal) this.doom.abort();
      },
    });
  }

  private startOutputs(): Outputs {
    if (this.outputs) return this.outputs;
    const { inputs, inodes, pager } = this.laid as Laid;
    const { folder, untrusted } = this.options;
    const outputs = new Outputs(this.options.outputs, {
      workspace: folder,
      boundary: untrusted ? folder : '/',
      home: this.homeThrough(this.writing),
      inputs,
      inodes,
      standIns: this.standIns,
      realFiles: pager.realFiles,
    });
    pager.edits.onChange = (input, hurry) => outputs.noteChange(input, hurry);
    this.outputs = outputs;
    return outputs;
  }

  private async discardUploads(): Promise<void> {
    // A piece that arrived after the discarding would stay, so those on their way get some of the time.
    const cutOff = setTimeout(() => this.writing.cancel(), DISCARD_MS / 2);
    const deadline = setTimeout(() => this.writing.close(), DISCARD_MS);
    await this.outputs?.rest();
    clearTimeout(cutOff);
    await this.outputs?.discard();
    clearTimeout(deadline);
    this.writing.close();
  }

  private homeThrough(client: HttpClient): Home {
    const { profile } = this.options.connection;
    if (!profile) throw new MigError('no-profile', 'files in a home need a profile');
    return new Home(client, profile.url);
  }
}
