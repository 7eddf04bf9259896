import { randomUUID } from 'node:crypto';
import { dirname } from 'node:path';
import { MigError } from '../../protocol/errors.ts';
import { HttpClient } from '../../protocol/http/client.ts';
import type { JobDetail } from '../../protocol/jobs/api.ts';
import { shellQuote } from '../../protocol/jobs/bootstrap.ts';
import { JobClient } from '../../protocol/jobs/client.ts';
import type { JobSpecInput } from '../../protocol/jobs/spec.ts';
import { loadProfile, type Profile } from '../../protocol/profile.ts';
import { LINKS, type Link } from '../link/links.ts';
import { noiseFile } from '../workloads/datasets.ts';
import { commandFor, type Printed, pattern, type Workload } from '../workloads/workload.ts';
import { MIG } from './installation.ts';
import type { Lab } from './lab.ts';
import { now } from './processes.ts';
import { accessOver, clientFor } from './server.ts';
import type { Sample, Setup } from './setups.ts';

/** Submits jobs to one pilot. The pilot is across the link, and the user is beside the server. */
export class Submitter {
  private readonly lab: Lab;
  private readonly api: JobClient;
  private readonly resource: string;

  constructor(lab: Lab, api: JobClient, resource: string) {
    this.lab = lab;
    this.api = api;
    this.resource = resource;
  }

  async runJob(spec: JobSpecInput): Promise<JobDetail> {
    const [submitted] = await this.api.submit({ key: randomUUID(), jobs: [{ ...spec, resources: [this.resource] }] });
    const job = await this.api.ended(submitted?.id ?? '');
    if (job.state === 'FINISHED') return job;
    throw new MigError('command-failed', `a job ended as ${job.state}: ${job.reason} ${await this.log(job, 'stderr')}`);
  }

  /** Timed from the submit request until the job is known to have finished. */
  async sample({ dataset, args }: Workload): Promise<Sample> {
    const place = await (await accessOver(this.lab, LINKS.loopback)).locate(dataset);
    const inputs = dataset.entries.map((name) => ({ from: `${place}/${name}`, name, literal: true }));
    const line = (await commandFor(this.lab, args)).map(shellQuote).join(' ');
    const began = now();
    const job = await this.runJob({ commands: [line], inputs });
    const wholeSeconds = now() - began;
    const printed: Printed = JSON.parse(await this.log(job, 'stdout'));
    const { bytesFetched: bytesMoved, requests } = job.statistics ?? {};
    return { ...printed, startSeconds: printed.startedAt - began, wholeSeconds, bytesMoved, requests };
  }

  private async log({ id }: JobDetail, stream: 'stdout' | 'stderr'): Promise<string> {
    return (await this.api.log(id, stream, { offset: 0 }, false)).bytes.toString();
  }
}

/** Starts a pilot on a personal resource of its own. It is idle and connected, and has run one job, when `work` starts. */
export async function withPilot<T>(
  lab: Lab,
  link: Link,
  slots: number,
  work: (to: Submitter) => Promise<T>,
): Promise<T> {
  const profile = loadProfile((await accessOver(lab, LINKS.loopback)).profile);
  const { url } = loadProfile((await accessOver(lab, link)).profile);
  const [program = ''] = await commandFor(lab, []);
  const firstJob = pattern('head', await noiseFile(lab, 2), 1);
  const client = clientFor(lab, profile);
  const api = new JobClient(client, profile.url);
  const { name, token } = await api.addResource({ name: `experiment-${randomUUID().slice(0, 8)}`, personal: true });
  const options = ['--slots', `${slots}`, '--scratch', lab.newFolder(), '--expose', dirname(program), '--quiet'];
  const env = { MIG_URL: url, MIG_CA: profile.identity?.ca ?? '', MIG_RESOURCE_TOKEN: token };
  const pilot = lab.processes.start([...MIG, 'pilot', ...options], { env });
  try {
    const submitter = new Submitter(lab, api, name);
    const working = submitter.sample(firstJob).then(() => work(submitter));
    // It prints nothing, so this ends only by failing, with the pilot. Its jobs would otherwise wait for ever.
    return await Promise.race([working, pilot.nextLine() as Promise<never>]);
  } finally {
    await pilot.stop();
    client.close();
    if (lab.options.server) await removeResource(profile, name);
  }
}

/** Through a client of its own, which still works after Ctrl-C. */
async function removeResource(profile: Profile, name: string): Promise<void> {
  const client = new HttpClient({ profile, patienceMs: 2000, notify: () => {} });
  await new JobClient(client, profile.url).remove('resources', name).finally(() => client.close());
}

/** A new pilot each time, since a pilot keeps blocks from job to job. */
export function underPilot(lab: Lab, link: Link): Setup {
  return { name: 'pilot', run: (workload) => withPilot(lab, link, 1, (submitter) => submitter.sample(workload)) };
}
