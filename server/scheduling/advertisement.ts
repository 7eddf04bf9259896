/** A pilot as Requirements and Rank see it. docs/expressions.md lists the names. */
import { type Ad, adOf, evaluate, type Value } from '../../protocol/jobs/classads/evaluate.ts';
import type { Expression } from '../../protocol/jobs/classads/syntax.ts';
import type { Grid } from '../jobs/grid.ts';
import { type Host, offersEnvironment } from './matching.ts';
import { rateOf } from './prices.ts';

const [MB, GB] = [2 ** 20, 2 ** 30];
/** As gLite's sites write it. */
const NO_LIMIT_MINUTES = 999_999_999;
const NO_ATTRIBUTES = adOf({});

const inUnits = (amount: number | undefined, unit: number): number | undefined => amount && Math.floor(amount / unit);

function advertise(grid: Grid, host: Host): Ad {
  const { pilot, resource, offer, free } = host;
  const { node, architecture, capacity, machine } = offer;
  const defined = grid.catalog.environments.all().filter(({ name }) => offersEnvironment(grid, host, name));
  const environments = [...Object.keys(offer.environments), ...defined.map(({ name }) => name)];
  const minutes = inUnits(free.seconds, 60) ?? NO_LIMIT_MINUTES;
  // The pilot's own come first, so that it cannot pass itself off as another resource.
  return adOf({
    ...offer.attributes,
    Name: resource.name,
    Node: node,
    Architecture: architecture,
    Platform: offer.platform,
    Cpus: capacity.cpus,
    FreeCpus: free.cpus,
    Memory: inUnits(capacity.memoryBytes, MB),
    FreeMemory: inUnits(free.memoryBytes, MB),
    Disk: inUnits(capacity.diskBytes, GB),
    FreeDisk: inUnits(free.diskBytes, GB),
    MaxTime: free.seconds,
    Environments: environments,
    Groups: resource.groups,
    Sandbox: resource.sandbox,
    Confined: offer.confined,
    Listener: machine?.listener,
    Linux: machine?.linux,
    Glibc: machine?.glibc,
    Price: rateOf(resource, []),
    GlueCEUniqueID: resource.name,
    GlueCEName: resource.name,
    GlueCEInfoHostName: node,
    GlueCEInfoLRMSType: 'mig',
    GlueCEInfoTotalCPUs: capacity.cpus,
    GlueCEStateStatus: 'Production',
    GlueCEStateFreeCPUs: free.cpus,
    GlueCEStateRunningJobs: pilot.claims.size,
    GlueCEStateWaitingJobs: 0,
    GlueCEStateEstimatedResponseTime: free.cpus > 0 ? 0 : 60,
    GlueCEPolicyMaxCPUTime: minutes,
    GlueCEPolicyMaxWallClockTime: minutes,
    GlueHostMainMemoryRAMSize: inUnits(capacity.memoryBytes, MB),
    GlueHostArchitecturePlatformType: architecture,
    GlueHostArchitectureSMPSize: capacity.cpus,
    GlueHostOperatingSystemName: 'Linux',
    GlueHostApplicationSoftwareRunTimeEnvironment: environments,
  });
}

export function evaluateOn(grid: Grid, expression: Expression, host: Host): Value {
  host.ad ??= advertise(grid, host);
  return evaluate(expression, NO_ATTRIBUTES, host.ad);
}
