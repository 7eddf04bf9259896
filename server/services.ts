import type { Authenticator } from './auth/authenticator.ts';
import type { Gates } from './files/gates.ts';
import type { OpenFiles } from './files/open-files.ts';
import type { Metrics } from './metrics.ts';
import type { Homes } from './store/homes.ts';

/** What routes work with. */
export interface Services {
  authenticator: Authenticator;
  files: OpenFiles;
  gates: Gates;
  homes: Homes;
  metrics: Metrics;
}
