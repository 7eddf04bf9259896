/** Reads a job file in gLite's JDL. docs/jdl.md describes the language. */
import type { CampaignSpec } from '../campaign/model.ts';
import type { Finding } from '../mrsl/findings.ts';
import type { JobSpec } from '../spec.ts';
import { reportUnused } from './attributes.ts';
import { readCollection, readParametric } from './collections.ts';
import { readDag } from './dag.ts';
import { Description } from './description.ts';
import { kindOf, readJob } from './job.ts';
import { NodeReader, type ReadNode } from './nodes.ts';
import { Abandoned, Report } from './report.ts';
import { Scope } from './scope.ts';
import { Source } from './source.ts';

export { LOCAL } from './sandboxes.ts';
export { MAX_JDL_BYTES } from './source.ts';

/** It has a job or a campaign unless there is an error or a refusal. */
export interface JdlReading {
  job?: JobSpec;
  campaign?: CampaignSpec;
  /** In order of line. */
  findings: Finding[];
}

type Work = Omit<JdlReading, 'findings'>;

/** Seconds since 1970, from 2001 to 9999. A smaller number is a duration by mistake, and a larger one milliseconds. */
const [EARLIEST_EXPIRY, LATEST_EXPIRY] = [1e9, 253_402_300_799];

function expiryOf(top: Description): string | undefined {
  const setting = top.get('ExpiryTime');
  const seconds = setting?.integer(0);
  if (seconds === undefined) return undefined;
  if (seconds >= EARLIEST_EXPIRY && seconds <= LATEST_EXPIRY) return new Date(seconds * 1000).toISOString();
  return setting?.error('it is a time in seconds since 1970, as date +%s prints it');
}

const oneStep = (jobs: JobSpec[]) => ({ steps: { jobs: { jobs, after: [], mayFail: false } } });

function readWork(kind: string, nodes: NodeReader): Work {
  const { top } = nodes;
  const expires = expiryOf(top);
  const asCampaign = (parts: Pick<CampaignSpec, 'steps' | 'atOnce'>): Work => ({
    campaign: { after: [], notify: [], ...(expires && { expires }), ...parts },
  });
  if (kind === 'dag') return asCampaign(readDag(nodes));
  if (kind === 'job') {
    const { job } = readJob({ description: top });
    return expires ? asCampaign(oneStep([job])) : { job };
  }
  const atOnce = top.get('max_running_nodes')?.integer(1);
  const jobs = kind === 'parametric' ? readParametric(top) : readCollection(nodes);
  return asCampaign({ ...oneStep(jobs), ...(atOnce && { atOnce }) });
}

function readSource(source: Source, readNode: ReadNode): Work {
  if (!source.record) return {};
  const top = new Description(new Scope(source.record, source));
  const kind = kindOf(top);
  if (kind === undefined) return {};
  const nodes = new NodeReader(top, readNode);
  const work = readWork(kind, nodes);
  const isComplete = source.report.isSound;
  for (const scope of [top.scope, ...nodes.scopes]) reportUnused(scope, isComplete);
  return work;
}

/** Never throws for what a file holds. `readNode` gives the file that a node names, and may throw. */
export function readJdl(bytes: Uint8Array, readNode: ReadNode): JdlReading {
  const report = new Report();
  let work: Work = {};
  try {
    work = readSource(new Source(bytes, report), readNode);
  } catch (error) {
    if (!(error instanceof Abandoned)) throw error;
  }
  const findings = report.findings.sort((a, b) => a.line - b.line);
  return report.isSound ? { ...work, findings } : { findings };
}
