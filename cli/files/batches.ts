import { PIECE_BYTES } from '../../protocol/pieces.ts';
import { limits } from '../../server/limits.ts';
import type { Item } from './put-plan.ts';

/** Well under the server's limits, since the home's other writes wait while a commit is published. */
const MOST = { items: limits.filesPerCommit / 10, bytes: limits.commitBytes / 2 };
/** No less than the JSON of a file's fields, and of one piece. */
const [FILE_JSON_BYTES, PIECE_JSON_BYTES] = [256, 128];

function jsonBytes(item: Item): number {
  const pieces = item.type === 'file' ? Math.ceil(item.size / PIECE_BYTES) : 0;
  return FILE_JSON_BYTES + Buffer.byteLength(JSON.stringify(item.to)) + pieces * PIECE_JSON_BYTES;
}

/** Cuts the items into runs that each fit one commit. */
export function* batches(items: Item[]): Generator<Item[]> {
  let batch: Item[] = [];
  let bytes = 0;
  for (const item of items) {
    const cost = jsonBytes(item);
    if (batch.length === MOST.items || (batch.length > 0 && bytes + cost > MOST.bytes)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(item);
    bytes += cost;
  }
  if (batch.length > 0) yield batch;
}
