/** What is wrong with a step's jobs, found before any of them runs. */
import { lstatSync } from 'node:fs';
import type { Destinations } from '../../protocol/jobs/campaign/collisions.ts';
import type { Step } from '../../protocol/jobs/campaign/model.ts';
import { jobsOf, type Matches, wildcardsOf } from '../../protocol/jobs/campaign/sweep.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { formatSize } from '../../protocol/units.ts';
import type { Caller } from '../auth/authenticator.ts';
import { checkFiles, checkWishes } from '../jobs/check.ts';
import type { Grid } from '../jobs/grid.ts';
import { InputLister } from '../jobs/inputs.ts';
import { badJob, fillPlaceholders, looksLikeUrl, tidyPath } from '../jobs/names.ts';
import { tidyOutputs } from '../jobs/outputs.ts';
import { limits } from '../limits.ts';
import { paced } from '../system/pace.ts';

/** So that a million different inputs need not be remembered. */
const INPUTS_REMEMBERED = 10_000;

export class StepChecker {
  /** Of all the jobs that it has seen. */
  readonly requirements = new Set<string>();
  readonly #grid: Grid;
  readonly #caller: Caller;
  readonly #destinations: Destinations;
  readonly #present = new Set<string>();
  #lister: InputLister;
  #bytes = 0;

  constructor(grid: Grid, caller: Caller, destinations: Destinations) {
    this.#grid = grid;
    this.#caller = caller;
    this.#destinations = destinations;
    this.#lister = new InputLister(caller.view, grid.gates);
  }

  async match(step: Step): Promise<Matches | undefined> {
    const matches: Matches = {};
    for (const [name, wildcard] of wildcardsOf(step)) matches[name] = await this.#lister.matches(wildcard);
    return Object.keys(matches).length > 0 ? matches : undefined;
  }

  /** Without `inputsAreThere`, an earlier step may yet make them. */
  async check(name: string, step: Step, matches: Matches | undefined, inputsAreThere: boolean): Promise<void> {
    const jobs = jobsOf(step, matches);
    if (!('jobs' in step)) this.#charge(JSON.stringify(jobs.at(0)).length * jobs.size);
    for await (const index of paced(Array(jobs.size).keys())) {
      const job = jobs.at(index);
      try {
        const isFirstOfItsKind = index === 0 || 'jobs' in step;
        if (isFirstOfItsKind) this.requirements.add(checkWishes(this.#grid, this.#caller.user.name, job));
        // Any id will do to find faults in the names.
        const filled = fillPlaceholders(job, 0);
        if (inputsAreThere && index === 0) await checkFiles(this.#grid, this.#caller, filled, this.#lister);
        tidyOutputs(filled.outputs, this.#caller.view);
        for (const input of filled.inputs) {
          if (inputsAreThere && !this.#present.has(input.from)) await this.#requirePresent(input);
          else if (!looksLikeUrl(input.from)) tidyPath(input.from);
        }
      } catch (error) {
        if (jobs.size > 1 && error instanceof Error)
          error.message = `job ${index + 1} of ${jobs.size}: ${error.message}`;
        throw error;
      }
      this.#destinations.add(name, index, job);
    }
  }

  #charge(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes <= limits.campaignBytes) return;
    throw badJob(
      `its jobs would take over ${formatSize(limits.campaignBytes)} to describe; put long commands in a script`,
    );
  }

  /** The usual case, at a tenth of a listing's cost. The job's start looks properly. */
  #isPlainFile({ from }: JobSpec['inputs'][number]): boolean {
    try {
      return lstatSync(this.#caller.view.locate(tidyPath(from)).location).isFile();
    } catch {
      return false;
    }
  }

  async #requirePresent(input: JobSpec['inputs'][number]): Promise<void> {
    if (this.#isPlainFile(input)) return;
    await this.#lister.expand([input]);
    if (this.#present.add(input.from).size < INPUTS_REMEMBERED) return;
    this.#present.clear();
    this.#lister = new InputLister(this.#caller.view, this.#grid.gates);
  }
}
