import { MigError, messageOf } from '../../protocol/errors.ts';
import { Home } from '../../protocol/home.ts';
import { type ClientOptions, HttpClient } from '../../protocol/http/client.ts';
import { Unconfirmed } from '../../protocol/upload.ts';
import type { PolicyFactory } from '../controller/policy.ts';
import { BLOCK_BYTES } from '../layout.ts';
import { Disk } from '../pager/disk.ts';
import { Input } from '../pager/input.ts';
import { Pager } from '../pager/pager.ts';
import type { Inode } from '../pager/shared-memory.ts';
import { shimVariables } from './environment.ts';
import { keepLeftovers } from './leftovers.ts';
import { type OutputSpec, Outputs } from './outputs.ts';
import { findSources, type InputSpec } from './sources.ts';
import { StandIns } from './stand-ins.ts';
import { StateFolder } from './state-folder.ts';

/** Staged bytes that were not published are freed if the server answers within this. */
const DISCARD_MS = 2000;

export interface WorkspaceOptions {
  /** Absolute, and without symbolic links. */
  folder: string;
  inputs: InputSpec[];
  outputs: OutputSpec[];
  /** Needs a profile if any input or output is in the home. */
  connection: ClientOptions;
  cacheBytes: number;
  diskBytes?: number;
  policy: PolicyFactory;
  /** Fetch the inputs first, and run without the shim. */
  copy: boolean;
}

/** Runs the job with these variables added, and says whether it succeeded. It should stop the job at `doomed`. */
export type Job = (variables: NodeJS.ProcessEnv, doomed: AbortSignal) => Promise<boolean>;

export interface Statistics {
  inputs: number;
  inputBytes: number;
  bytesFetched: number;
  bytesRead: number;
  bytesSent: number;
  requests: number;
  /** What was on local disk for inputs when the job ended. */
  diskBytes: number;
}

export interface Outcome {
  /** Why the run has failed, apart from the job's own failure. Each has been passed to `notify`. */
  faults: string[];
  statistics: Statistics;
}

/** Lays the inputs, runs a job, and publishes its outputs. It throws only if the job could not be started. */
export async function runInWorkspace(options: WorkspaceOptions, job: Job): Promise<Outcome> {
  StandIns.clearAbandoned(options.folder);
  const workspace = new Workspace(options);
  try {
    return await workspace.run(job);
  } finally {
    await workspace.close();
  }
}

class Workspace {
  private readonly options: WorkspaceOptions;
  private readonly state: StateFolder;
  private readonly standIns: StandIns;
  private readonly disk: Disk;
  // Apart, so that the end of the job cancels its read-ahead and not its uploads.
  private readonly reading: HttpClient;
  private readonly writing: HttpClient;
  private readonly faults = new Set<string>();
  private readonly doom = new AbortController();
  private pager?: Pager;
  private outputs?: Outputs;

  constructor(options: WorkspaceOptions) {
    this.options = options;
    this.state = StateFolder.create(options.folder);
    this.standIns = new StandIns(this.state);
    this.disk = new Disk(this.state.path, options.diskBytes);
    this.reading = new HttpClient(options.connection);
    this.writing = new HttpClient(options.connection);
  }

  async run(job: Job): Promise<Outcome> {
    const { folder, connection, cacheBytes, copy } = this.options;
    const { state, standIns, disk } = this;
    const { notify } = connection;
    const sources = await findSources(this.options.inputs, {
      client: this.reading,
      home: () => this.homeThrough(this.reading),
      stateFolder: state.path,
      seeds: cacheBytes / BLOCK_BYTES / 4,
      disk,
      notify,
    });
    const inodes = standIns.lay(folder, sources.files, sources.folders);
    const inputs = sources.files.map((source, id) => new Input(id, source, state.pin(id), disk));
    const pager = this.startPager(inputs, inodes);
    const { realFiles } = pager;
    if (this.options.outputs.length > 0) {
      const home = this.homeThrough(this.writing);
      this.outputs = new Outputs(this.options.outputs, {
        workspace: folder,
        home,
        inputs,
        inodes,
        standIns,
        realFiles,
      });
      pager.edits.onChange = (input, hurry) => this.outputs?.noteChange(input, hurry);
    }

    let variables: NodeJS.ProcessEnv = {};
    if (copy) await realFiles.realizeAll(inputs, 'copying the inputs');
    else if (inputs.length > 0) {
      await pager.wire.listen();
      variables = shimVariables(pager.wire.address, sources.files, state.path);
    }
    const succeeded = await job(variables, this.doom.signal);
    const { lostCalls, bytesRead } = pager.memory;
    const diskBytes = disk.used;
    await pager.stopServing();

    if (lostCalls > 0)
      this.fail(
        'a process of the job could not reach the pager, and got an I/O error. It may have run out of descriptors or memory',
      );
    if (succeeded && this.faults.size === 0) {
      await this.outputs?.publish().catch((error) => {
        this.fail(`${error instanceof Unconfirmed ? '' : 'the outputs were not published: '}${messageOf(error)}`);
      });
    }
    const bytesSent = this.outputs?.bytesSent ?? 0;
    await this.discardUploads();
    for (const failure of await keepLeftovers({ workspace: folder, inputs, standIns, realFiles, notify }))
      this.fail(failure);

    const statistics = {
      inputs: inputs.length,
      inputBytes: sources.files.reduce((sum, { remote }) => sum + remote.version.size, 0),
      bytesFetched: sources.bytesFetched + pager.transfers.bytesFetched,
      bytesRead,
      bytesSent,
      requests: this.reading.requests + this.writing.requests,
      diskBytes,
    };
    return { faults: [...this.faults], statistics };
  }

  async close(): Promise<void> {
    await this.discardUploads();
    await this.pager?.close();
    this.reading.close();
    this.disk.closeAll();
    const [stuck] = this.standIns.clear();
    if (!stuck) return this.state.remove();
    this.options.connection.notify(`${stuck} could not be removed. The next run will try again`);
    this.state.release();
  }

  private startPager(inputs: Input[], inodes: Inode[]): Pager {
    const { cacheBytes, policy, connection } = this.options;
    this.pager = new Pager({
      inputs,
      standIns: inodes,
      client: this.reading,
      stateFolder: this.state.path,
      cacheBytes,
      policy,
      disk: this.disk,
      names: {
        replaceStandIn: (input, file) => this.standIns.replace(input.id, file, !input.overlay?.changed),
        noteMove: (path) => this.standIns.noteMove(path),
        isChangedInPlace: (input) => this.outputs?.isChangedInPlace(input) ?? false,
      },
      notify: connection.notify,
      onFault: (error, fatal) => {
        this.fail(messageOf(error));
        if (fatal) this.doom.abort();
      },
    });
    return this.pager;
  }

  private async discardUploads(): Promise<void> {
    const { outputs, writing } = this;
    this.outputs = undefined;
    if (!outputs) return;
    const deadline = setTimeout(() => writing.close(), DISCARD_MS);
    await outputs.rest();
    await outputs.discard();
    clearTimeout(deadline);
    writing.close();
  }

  private homeThrough(client: HttpClient): Home {
    const { profile } = this.options.connection;
    if (!profile) throw new MigError('no-profile', 'files in a home need a profile');
    return new Home(client, profile.url);
  }

  private fail(message: string): void {
    if (!this.faults.has(message)) this.options.connection.notify(message);
    this.faults.add(message);
  }
}
