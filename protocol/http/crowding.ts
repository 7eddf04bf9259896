import type { Connection } from './connection.ts';

/** A new connection that is silent for this long may be waiting for a worker. */
const SUSPECT_AFTER_MS = 1000;
/** The server may only have been slow, so we go back to keeping connections. */
const SUSPECT_FOR_MS = 30_000;

/**
 * Some servers have a few workers, each tied to a connection until that closes. The kernel accepts more connections,
 * and a request on one of those would wait for as long as we keep the others. So we let them go.
 */
export class Crowding {
  private readonly idle: Connection[];
  private unanswered = 0;
  private suspectedUntil = 0;

  constructor(idle: Connection[]) {
    this.idle = idle;
  }

  /** Whether a connection that we kept now might hold up a request. */
  get needsRoom(): boolean {
    return this.unanswered > 0 && performance.now() < this.suspectedUntil;
  }

  /** For a connection's first request. Call the result when that is answered or has failed. */
  watch(): () => void {
    let timer: NodeJS.Timeout | undefined = setInterval(() => {
      if (this.idle.length > 0) this.suspectedUntil = performance.now() + SUSPECT_FOR_MS;
      this.makeRoom();
    }, SUSPECT_AFTER_MS);
    this.unanswered++;
    this.makeRoom();
    return () => {
      if (timer) this.unanswered--;
      clearInterval(timer);
      timer = undefined;
    };
  }

  private makeRoom(): void {
    if (this.needsRoom) for (const connection of this.idle.splice(0)) connection.close();
  }
}
