import type { LiveAccounts } from './auth/accounts.ts';
import type { Authenticator } from './auth/authenticator.ts';
import type { Directions } from './cluster/directions.ts';
import type { DataFolder } from './data-folder.ts';
import type { Gates } from './files/gates.ts';
import type { OpenFiles } from './files/open-files.ts';
import type { Bandwidth } from './http/throttle.ts';
import type { Grid } from './jobs/grid.ts';
import type { Metrics } from './metrics.ts';
import type { History } from './portal/history.ts';
import type { Homes } from './store/homes.ts';

/** How resources reach the server and know it. */
export interface Site {
  url: string;
  /** Absent for plain HTTP. */
  caPem?: string;
}

/** What routes work with. */
export interface Services {
  accounts: LiveAccounts;
  bandwidth: Bandwidth;
  data: DataFolder;
  directions: Directions;
  history: History;
  authenticator: Authenticator;
  files: OpenFiles;
  gates: Gates;
  grid: Grid;
  homes: Homes;
  metrics: Metrics;
  site: Site;
}
