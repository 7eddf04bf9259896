/**
 * Node hands over each part of a request's body in a fresh buffer. V8 counts those against the few MB by which it lets a
 * small heap grow, so during an upload it would collect the whole heap several times a second.
 */
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

const ROOM_BYTES = 96 * 1024 * 1024;
/** Between two calls. */
const BUSY_BYTES = 8 * 1024 * 1024;
/** A larger heap has room enough, and V8 may well give it more. */
const LEAST_PERCENT = 30;
const V8_DECIDES = 0;

/** Gives a chore to repeat. While much is being received, it lets the heap grow by a fixed amount instead. */
export function heapRoomKeeper(receivedBytes: () => number): () => void {
  let [receivedBefore, percentBefore] = [receivedBytes(), V8_DECIDES];
  return () => {
    const received = receivedBytes();
    const isBusy = received - receivedBefore >= BUSY_BYTES;
    const percent = isBusy ? Math.ceil((100 * ROOM_BYTES) / getHeapStatistics().used_heap_size) : V8_DECIDES;
    const wanted = percent >= LEAST_PERCENT ? percent : V8_DECIDES;
    if (wanted !== percentBefore) setFlagsFromString(`--heap-growing-percent=${wanted}`);
    [receivedBefore, percentBefore] = [received, wanted];
  };
}
