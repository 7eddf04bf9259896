// An example of a policy: read-ahead that doubles while reads run on, up to four times n½, and starts over at a seek.
// Try it with `mig experiment policies --policy doubling.js`.
const FIRST_WINDOW = 64 * 1024;

/** Called once for each file that the job reads. */
export default function doubling(fileSize) {
  let window = FIRST_WINDOW;
  let lastOffset = 0;
  let requestedUntil = 0;

  return {
    onRead({ offset, length }, pager) {
      const end = offset + length;
      if (offset < lastOffset || offset > requestedUntil) [window, requestedUntil] = [FIRST_WINDOW, end];
      lastOffset = offset;
      requestedUntil = Math.max(requestedUntil, end);
      if (requestedUntil >= fileSize || requestedUntil - end > window) return;
      if (!pager.fetch(requestedUntil, window)) return;
      requestedUntil += window;
      const { latency, bandwidth } = pager.link;
      window = Math.ceil(Math.max(FIRST_WINDOW, Math.min(2 * window, 4 * latency * bandwidth, pager.allowance / 2)));
    },
  };
}
