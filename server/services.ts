import type { Authenticator } from './auth/authenticator.ts';
import type { Gates } from './files/gates.ts';
import type { OpenFiles } from './files/open-files.ts';
import type { Grid } from './jobs/grid.ts';
import type { Metrics } from './metrics.ts';
import type { Homes } from './store/homes.ts';

/** How resources reach the server and know it. */
export interface Site {
  url: string;
  /** Absent for plain HTTP. */
  caPem?: string;
}

/** What routes work with. */
export interface Services {
  authenticator: Authenticator;
  files: OpenFiles;
  gates: Gates;
  grid: Grid;
  homes: Homes;
  metrics: Metrics;
  site: Site;
}
