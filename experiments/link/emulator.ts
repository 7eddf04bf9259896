import type { Lab } from '../lab/lab.ts';
import { isEmulated, type Link } from './links.ts';

/** A way to a port on loopback. */
export interface Route {
  port: number;
  /** Bytes that have crossed towards the client so far, where there is a relay to count them. */
  bytesDown(): Promise<number | undefined>;
}

/** `prefix` is a command that starts the relay in another network namespace. */
export function routeTo(lab: Lab, port: number, link: Link, prefix: string[] = []): Promise<Route> {
  return lab.once(`route to ${prefix} ${port} over ${link.name}`, async () => {
    if (!isEmulated(link)) return { port, bytesDown: async () => undefined };
    const program = await lab.fixtures.program('link/relay.c');
    const relay = lab.processes.start([...prefix, program, `${link.bandwidth}`, `${link.roundTrip}`, `${port}`]);
    return {
      port: Number(await relay.nextLine()),
      bytesDown: async () => {
        relay.child.stdin.write('\n');
        return Number((await relay.nextLine()).split(' ')[1]);
      },
    };
  });
}
