/** Turns a workflow file into the model. docs/campaigns.md describes what it may hold. */
import { MigError } from '../../errors.ts';
import { CampaignError, type Path, within } from '../campaign/errors.ts';
import type { CampaignSpec, SweepStep } from '../campaign/model.ts';
import { parseCampaign } from '../campaign/parse.ts';
import { checkCampaign } from '../campaign/plan.ts';
import { patternsOf } from '../campaign/sweep.ts';
import { type LocalInput, ONLY_STEP, type Reading } from '../reading.ts';
import type { JobSpec } from '../spec.ts';
import { columnsWanted, listFrom, type Source, SourceError, tableFrom } from '../tables/sources.ts';
import { LineError } from '../tables/text.ts';
import { isRange, readValues } from '../tables/values.ts';
import { readExpiry } from '../times.ts';
import {
  type Field,
  type Fields,
  faultAt,
  flag,
  from,
  integer,
  isMap,
  lines,
  list,
  named,
  record,
  text,
  textOr,
  words,
} from './fields.ts';
import { notify, readJob, variables } from './job.ts';
import { parseWorkflowFile, type Tree, type WorkflowFile } from './syntax.ts';

/** What lies around a workflow file: on the user's machine, or for one that the server reads, in their home. */
export interface Surroundings {
  variables: NodeJS.ProcessEnv;
  /** A table or a list. It throws a MigError if there is none. */
  source(typed: string): Source;
  /** Makes a file an input of the job. It gives that if it is still to be uploaded. */
  send(job: JobSpec, typed: string): LocalInput[];
}

/** A file without `steps` is a campaign if it has one of these, and otherwise a plain job. */
const CAMPAIGN_KEYS = ['each', 'table', 'jobs', 'repeat', 'after', 'atOnce', 'expires'];

const FLOW_FIELDS: Record<string, Field> = {
  after: words(textOr(text, record({ step: text, on: text }))),
  when: text,
  mayFail: flag,
  repeat: record({ until: text, atMost: integer }),
  atOnce: integer,
};

/** Gives a file without `steps` its one step. */
function withSteps(tree: Record<string, Tree>, isCampaign: boolean): Record<string, Tree> {
  if (!isCampaign) return { steps: { [ONLY_STEP]: tree } };
  const { after = null, expires = null, notify = null, ...step } = tree;
  const { name = null, project = null, ...collection } = step;
  return { name, project, after, expires, notify, steps: { [ONLY_STEP]: 'jobs' in step ? collection : step } };
}

class Reader {
  private readonly findings: Reading['findings'] = [];
  private readonly around: Surroundings;
  private readonly file: WorkflowFile;
  private readonly isBare: boolean;
  /** These wait for the model: a table's header is found by the job's placeholders. */
  private readonly tables: { path: Path; source: Source; columns?: string[] }[] = [];
  private readonly sent: { path: Path; typed: string }[] = [];

  constructor(file: WorkflowFile, around: Surroundings) {
    this.file = file;
    this.around = around;
    this.isBare = isMap(file.tree) && !('steps' in file.tree);
  }

  read(): Reading {
    const { findings } = this;
    try {
      return { ...this.model(), findings, lineOf: (path) => this.lineOf(path) };
    } catch (error) {
      if (!(error instanceof CampaignError)) throw error;
      const message = this.isBare ? error.message.replace(/^steps\.main(\.|: )/, '') : error.message;
      return { findings: [...findings, { level: 'error', line: this.lineOf(error.path), message }] };
    }
  }

  private model(): Omit<Reading, 'findings'> {
    const { tree } = this.file;
    if (!isMap(tree)) throw new CampaignError([], 'a workflow starts with "steps:", and a single job has "commands:"');
    const { $schema: _, ...stated } = tree;
    // Such keys only hold anchors, for the steps to share.
    for (const key of Object.keys(stated)) if (key.startsWith('x-')) delete stated[key];
    const isCampaign = !this.isBare || CAMPAIGN_KEYS.some((key) => key in stated);
    const read = record({
      name: text,
      project: text,
      after: words(text),
      atOnce: integer,
      expires: from(readExpiry),
      notify,
      steps: named((step, path) => this.step(step, path)),
    });
    const campaign = parseCampaign(read(this.isBare ? withSteps(stated, isCampaign) : stated, []));
    this.addTables(campaign);
    checkCampaign(campaign);
    const job = isCampaign ? undefined : patternsOf(campaign.steps[ONLY_STEP] as SweepStep)[0];
    const jobAt = (path: Path) => job ?? (partAt(campaign, path) as JobSpec);
    const localInputs = () => this.sent.flatMap(({ path, typed }) => this.around.send(jobAt(path), typed));
    return job ? { job, localInputs } : { campaign, localInputs };
  }

  private step(tree: Tree, path: Path): Fields {
    if (isMap(tree) && 'jobs' in tree) {
      return record({ ...FLOW_FIELDS, jobs: list((job, at) => this.job(job, at, {})) })(tree, path);
    }
    const table = textOr(text, record({ file: text, columns: words(text), rows: list(list(text)) }));
    const step = this.job(tree, path, { ...FLOW_FIELDS, table, each: named((one, at) => this.values(one, at)) });
    const { file, columns, ...rest } = (
      typeof step.table === 'string' ? { file: step.table } : (step.table ?? {})
    ) as Fields;
    if (typeof file !== 'string' || Object.keys(rest).length > 0) return step;
    this.tables.push({ path, source: this.source(file, [...path, 'table']), columns: columns as string[] | undefined });
    return { ...step, table: undefined };
  }

  private job(tree: Tree, path: Path, more: Record<string, Field>): Fields {
    const { send = [], ...job } = readJob(tree, path, {
      ...more,
      environment: variables(this.around.variables),
      send: lines(text),
    });
    for (const typed of send as string[]) this.sent.push({ path, typed });
    return job;
  }

  private values(tree: Tree, path: Path): unknown {
    if (isMap(tree))
      return record({ from: integer, to: integer, step: integer, width: integer, files: text })(tree, path);
    if (Array.isArray(tree)) {
      const values = list(text)(tree, path);
      if (values.some(isRange)) throw faultAt(path, 'a range stands by itself, as in "n: 1..100", and not in a list');
      return values;
    }
    const typed = text(tree, path).trim();
    if (typed.startsWith('@')) return listFrom(this.source(typed.slice(1), path));
    return typed.includes('\n') ? lines(text)(typed, path) : from(readValues)(tree, path);
  }

  private source(typed: string, path: Path): Source {
    return within(path, '', () => this.around.source(typed));
  }

  private addTables(campaign: CampaignSpec): void {
    for (const { path, source, columns } of this.tables) {
      const step = partAt(campaign, path) as SweepStep;
      const wanted = columnsWanted(step, [...Object.keys(step.each ?? {}), ...(step.repeat ? ['round'] : [])]);
      try {
        step.table = tableFrom([source], wanted, columns, (place) =>
          this.findings.push({ level: 'warning', ...place }),
        );
      } catch (error) {
        if (error instanceof SourceError || !(error instanceof MigError)) throw error;
        throw faultAt([...path, 'table'], error.message);
      }
    }
  }

  private lineOf(path: Path): number {
    return this.file.lineOf(this.isBare && path[0] === 'steps' ? path.slice(2) : path);
  }
}

function partAt(campaign: CampaignSpec, path: Path): unknown {
  return path.reduce<unknown>((part, key) => (part as Fields)[key], campaign);
}

export function readWorkflow(bytes: Uint8Array, around: Surroundings): Reading {
  try {
    return new Reader(parseWorkflowFile(bytes), around).read();
  } catch (error) {
    if (error instanceof SourceError) return { findings: [{ level: 'error', ...error.place }] };
    if (error instanceof LineError) return { findings: [{ level: 'error', line: error.line, message: error.message }] };
    throw error;
  }
}
