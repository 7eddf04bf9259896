import { SharedRuns } from './shared-runs.ts';

/** Makes one look-up of all those that are asked for together. Each sees at least what was there when it was asked for. */
export function batched<Key, Value>(
  findAll: (keys: Key[]) => Promise<Map<Key, Value>>,
): (key: Key) => Promise<Value | undefined> {
  const runs = new SharedRuns<{ key: Key; value?: Value }>(async (requests) => {
    const found = await findAll(requests.map(({ key }) => key));
    for (const request of requests) request.value = found.get(request.key);
  });
  return async (key) => {
    const request: { key: Key; value?: Value } = { key };
    await runs.join(request);
    return request.value;
  };
}
