import { MigError } from '../../errors.ts';

export type Path = (string | number)[];

export class CampaignError extends MigError {
  /** To the part of the campaign that is at fault. */
  readonly path: Path;

  constructor(path: Path, message: string) {
    super('bad-job', message);
    this.path = path;
  }
}

/** Says where a fault lies, unless that is known already. */
export function within<T>(path: Path, prefix: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof MigError)) throw error;
    throw new CampaignError([...path, ...(error instanceof CampaignError ? error.path : [])], prefix + error.message);
  }
}
