import { constants as files, openSync } from 'node:fs';
import { constants } from 'node:os';
import { setImmediate } from 'node:timers/promises';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';
import type { HttpClient } from '../../protocol/http/client.ts';
import { formatSize } from '../../protocol/units.ts';
import { WHY_BYPASSING } from '../bypass.ts';
import { Neighbours } from '../controller/neighbours.ts';
import type { PolicyFactory } from '../controller/policy.ts';
import { BLOCK_BYTES, INPUT, MAX_FILE_BYTES, MAX_PAYLOAD_BYTES, OP } from '../layout.ts';
import { O_PATH, seek } from '../libc.ts';
import { textOf } from '../raw-text.ts';
import type { Disk } from './disk.ts';
import { Edits } from './edits.ts';
import { Filler } from './filler.ts';
import { Handles } from './handles.ts';
import type { Input } from './input.ts';
import { Loader } from './loader.ts';
import { Mappings } from './mappings.ts';
import { Reads } from './reads.ts';
import { missingBytesOf, type Names, RealFiles } from './real-files.ts';
import type { SharedBlocks } from './shared-blocks.ts';
import { type Inode, SharedMemory } from './shared-memory.ts';
import type { Trace } from './trace.ts';
import { Transfers } from './transfers.ts';
import { type ShimReply, type ShimRequest, Wire } from './wire.ts';

const { EFBIG, EINVAL, EIO, ENOSPC, ESTALE } = constants.errno;
const ACCESS_MODE = 3;

export interface PagerOptions {
  inputs: Input[];
  /** In the order of `inputs`. */
  standIns: Inode[];
  /** The one that the inputs are read through. */
  client: HttpClient;
  stateFolder: string;
  cacheBytes: number;
  sharedBlocks?: SharedBlocks;
  policy: PolicyFactory;
  trace?: Trace;
  disk: Disk;
  names: Names;
  notify: (message: string) => void;
  /** Hears of each error that a job was given by our fault. After a `fatal` one there is no use in its going on. */
  onFault: (error: unknown, fatal: boolean) => void;
}

/** Serves the calls that the shim passes on. */
export class Pager {
  readonly memory: SharedMemory;
  readonly transfers: Transfers;
  readonly edits: Edits;
  readonly realFiles: RealFiles;
  readonly wire = new Wire((request) => this.answer(request));
  private readonly options: PagerOptions;
  private readonly reads: Reads;
  private readonly mappings: Mappings;
  private readonly handles: Handles;
  private bypassing?: Promise<void>;

  constructor(options: PagerOptions) {
    const { inputs, disk, policy, names, trace } = options;
    const memory = new SharedMemory(
      options.standIns,
      Math.floor(options.cacheBytes / BLOCK_BYTES),
      options.stateFolder,
    );
    const transfers = new Transfers(options.client, (error) => options.onFault(error, false));
    const loader = new Loader(memory, transfers, disk, options.sharedBlocks);
    const filler = new Filler(loader.cache, transfers, disk);
    this.options = options;
    this.memory = memory;
    this.transfers = transfers;
    this.handles = new Handles(memory);
    const neighbours = new Neighbours(() => names.commonOrders());
    this.reads = new Reads({ neighbours, inputs, memory, loader, filler, transfers, disk, policy, trace });
    transfers.trace = trace;
    trace?.begin(inputs);
    this.edits = new Edits(memory, loader.cache, filler);
    this.mappings = new Mappings({ memory, cache: loader.cache, filler, reads: this.reads, disk });
    this.realFiles = new RealFiles({ memory, filler, handles: this.handles, disk, names });
    for (const input of inputs) {
      memory.set(input.id, 'size', input.size);
      if (input.source.firstBlock) loader.seed(input, 0, input.source.firstBlock);
    }
  }

  /** Gives the value of MIG_PAGER. */
  async startServing(): Promise<string> {
    await this.wire.listen();
    this.reads.anticipate();
    await setImmediate(); // so that those requests are out before starting the job holds us up
    return this.wire.address;
  }

  /** Ends the job's access. Inputs can still be made real. */
  async stopServing(): Promise<void> {
    this.wire.close();
    this.reads.stop();
    await this.transfers.cancel();
    await this.wire.settled();
  }

  async close(): Promise<void> {
    await this.stopServing();
    this.handles.close();
    this.realFiles.close();
    this.memory.close();
  }

  private async answer(request: ShimRequest): Promise<ShimReply> {
    const input = this.options.inputs[request.input];
    try {
      return input ? await this.carryOut(request, input) : { error: EINVAL };
    } catch (error) {
      const code = codeOf(error);
      const grows = request.operation === OP.RESIZE || (request.operation === OP.WRITE && input?.overlay);
      if (code === 'EFBIG' && grows) return { error: EFBIG }; // as a local file would
      const explained =
        error instanceof MigError ? error : new MigError('io', `${input?.source.name}: ${messageOf(error)}`);
      if (request.operation !== OP.WAKE && code !== 'cancelled')
        this.options.onFault(explained, request.operation === OP.BYPASS);
      return { error: code === 'changed' ? ESTALE : code === 'no-space' || code === 'ENOSPC' ? ENOSPC : EIO };
    }
  }

  private async carryOut(
    { operation, offset, length, argument, payload }: ShimRequest,
    input: Input,
  ): Promise<ShimReply> {
    const end = offset + length;
    switch (operation) {
      case OP.READ:
      case OP.STREAM:
        if (length > MAX_PAYLOAD_BYTES || argument >= length) return { error: EINVAL };
        if (offset > MAX_FILE_BYTES) return {};
        return {
          payload: await this.reads.serve(
            input,
            offset,
            end,
            offset + argument,
            operation === OP.STREAM ? 'stream' : 'offset',
          ),
        };
      case OP.WAKE:
        this.reads.catchUp();
        return {};
      case OP.REGION: {
        const { fd, bytes } = this.memory.regions[argument ? 1 : 0];
        return { descriptor: fd, keepOpen: true, value: bytes };
      }
      case OP.OPEN:
        return { descriptor: this.open(input, argument) };
      case OP.WRITE:
        if ((argument ? input.size : offset) + payload.length > MAX_FILE_BYTES) return { error: EFBIG };
        if (payload.length === 0) return { error: EINVAL };
        return { value: await this.edits.write(input, payload, argument ? 'end' : offset) };
      case OP.RESIZE:
        if (length > MAX_FILE_BYTES) return { error: EFBIG };
        this.edits.resize(input, length, argument !== 0);
        return {};
      case OP.ZERO:
        await this.edits.zero(input, offset, end);
        return {};
      case OP.SYNC:
        this.edits.onChange?.(input, true);
        return {};
      case OP.MAP:
        return { descriptor: await this.mappings.fill(input, offset, end, argument !== 0), keepOpen: true };
      case OP.TOUCH: {
        const { descriptor, filled } = await this.mappings.touch(input, offset, end, argument !== 0);
        return { descriptor, keepOpen: true, payload: Buffer.from(BigUint64Array.from(filled, BigInt).buffer) };
      }
      case OP.LOCKABLE:
        return { descriptor: this.handles.open(input, 'lockable') };
      case OP.LOCATE:
        return { descriptor: openSync(input.real?.path ?? input.pin, O_PATH) };
      case OP.REALIZE:
        await this.realFiles.realize(input);
        return {};
      case OP.BYPASS:
        this.bypassing ??= this.realizeAllFor(payload.toString(), argument);
        await this.bypassing;
        return {};
      case OP.LEND: {
        if (!input.real || offset > MAX_FILE_BYTES) return { error: EINVAL };
        const loan = length || this.handles.lend(input.real.path, argument & (ACCESS_MODE | files.O_APPEND), offset);
        return { descriptor: this.handles.loaned(loan), keepOpen: true, value: loan };
      }
      case OP.RECLAIM:
        return { value: seek(this.handles.loaned(length), 0, 'here') };
      case OP.MOVED:
        this.options.names.noteMove(textOf(payload));
        return {};
      case OP.PROVIDE:
        await this.realFiles.realizeAll(this.options.names.inputsUnder(textOf(payload)), payload.toString());
        return {};
      default:
        return { error: EINVAL };
    }
  }

  private open(input: Input, flags: number): number {
    if (input.real) return openSync(input.real.path, flags & (ACCESS_MODE | files.O_TRUNC));
    if (flags & files.O_TRUNC) this.edits.resize(input, 0, false);
    if ((flags & ACCESS_MODE) === files.O_WRONLY) this.memory.raiseFlag(input.id, INPUT.WRITE_ONLY);
    else this.reads.opened(input);
    return this.handles.open(input, 'write-only');
  }

  private async realizeAllFor(program: string, why: number): Promise<void> {
    const inputs = this.realFiles.outstanding(this.options.inputs);
    if (inputs.length === 0) return;
    const reason = `${program} ${WHY_BYPASSING[why]}`;
    const purpose = `${reason}, so it cannot read on demand. Fetching the inputs for it`;
    this.options.disk.require(missingBytesOf(inputs), purpose);
    this.options.notify(`${reason}, so the inputs are fetched first (${formatSize(missingBytesOf(inputs))})`);
    await this.realFiles.realizeAll(inputs, purpose);
  }
}
