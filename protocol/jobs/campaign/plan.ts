/** Which steps wait for which, and whether a campaign makes sense. */
import { parseExpression, referencesIn } from '../classads/syntax.ts';
import { likelyMeant } from '../mrsl/findings.ts';
import { CampaignError, within } from './errors.ts';
import { checkExpressions } from './job-expressions.ts';
import { MOST_JOBS, MOST_STEPS } from './limits.ts';
import type { CampaignSpec, Step } from './model.ts';
import { jobsOf, patternsOf } from './sweep.ts';

export { jobsOf } from './sweep.ts';

/** What a condition can ask about a step. */
const FACTS = ['state', 'exitCode', 'output', 'finished', 'failed', 'round'];
const isFact = (name = ''): boolean => FACTS.some((fact) => fact.toLowerCase() === name.toLowerCase());

const OUTPUT_AS_NUMBER = /^[^"]*\boutput\s*([<>]=?|[=!]=)\s*-?\.?\d/i;

export interface Dependency {
  step: string;
  on: 'success' | 'failure' | 'either';
}

export interface Node {
  name: string;
  step: Step;
  after: Dependency[];
}

/** Steps' names ignore letter case, as all names in a condition do. */
class StepNames {
  private readonly byLowerCase = new Map<string, string>();

  constructor(names: string[]) {
    for (const name of names) {
      const twin = this.byLowerCase.get(name.toLowerCase());
      if (twin) throw new CampaignError(['steps', name], `the steps ${twin} and ${name} differ only in letter case`);
      this.byLowerCase.set(name.toLowerCase(), name);
    }
  }

  find(typed: string): string {
    const name = this.byLowerCase.get(typed.toLowerCase());
    if (name) return name;
    const meant = likelyMeant(typed, [...this.byLowerCase.values()]);
    throw new CampaignError([], `there is no step "${typed}"${meant ? `. Did you mean ${meant}?` : ''}`);
  }
}

/** `self` is the step whose facts may stand bare. */
function stepsNamedIn(condition: string | undefined, names: StepNames, self?: string): string[] {
  if (condition === undefined) return [];
  if (OUTPUT_AS_NUMBER.test(condition))
    throw new CampaignError([], 'output is text. To use it as a number, write real(output)');
  return referencesIn(parseExpression(condition)).flatMap(([first = '', fact, ...rest]) => {
    if (fact === undefined && isFact(first)) {
      if (self) return [];
      const advice =
        first === 'FAILED' ? 'a state is text: write "FAILED"' : `say whose ${first} is meant, as in STEP.${first}`;
      throw new CampaignError([], advice);
    }
    if (fact === undefined && /^(FINISHED|SKIPPED|CANCELED)$/.test(first))
      throw new CampaignError([], `a state is text: write "${first}"`);
    const step = names.find(first);
    if (!isFact(fact) || rest.length > 0) throw new CampaignError([], `ask for ${step}.${FACTS.join(`, ${step}.`)}`);
    return step === self ? [] : step;
  });
}

function dependenciesOf(name: string, { after, when, repeat }: Step, names: StepNames): Dependency[] {
  const ways = new Map<string, Dependency['on']>();
  for (const [at, entry] of after.entries()) {
    const { step: typed, on }: Dependency = typeof entry === 'string' ? { step: entry, on: 'success' } : entry;
    const step = within(['after', at], '', () => names.find(typed));
    if ((ways.get(step) ?? on) !== on)
      throw new CampaignError(['after', at], `it waits for ${step} in two ways; write "on: either"`);
    ways.set(step, on);
  }
  const named = [
    ...within(['when'], 'when: ', () => stepsNamedIn(when, names)),
    ...within(['repeat', 'until'], 'until: ', () => stepsNamedIn(repeat?.until, names, name)),
  ];
  for (const step of named) if (!ways.has(step)) ways.set(step, 'either');
  return Array.from(ways, ([step, on]) => ({ step, on }));
}

function cycleAmong(stuck: Map<string, Node>): CampaignError {
  const trail = new Set<string>();
  let name = stuck.keys().next().value as string;
  while (!trail.has(name)) {
    trail.add(name);
    name = stuck.get(name)?.after.find(({ step }) => stuck.has(step))?.step as string;
  }
  const cycle = [...trail].slice([...trail].indexOf(name));
  return new CampaignError(['steps', name, 'after'], `the steps wait in a circle: ${[...cycle, name].join(' after ')}`);
}

/** Says which step is meant, if there is a choice. */
export function stepPrefix(stepCount: number, name: string): string {
  return stepCount > 1 ? `step ${name}: ` : '';
}

/** Predecessors first, and otherwise as written. */
export function graphOf({ steps }: CampaignSpec): Node[] {
  const written = Object.entries(steps);
  if (written.length === 0 || written.length > MOST_STEPS) {
    throw new CampaignError(['steps'], `a campaign has from 1 to ${MOST_STEPS} steps`);
  }
  const names = new StepNames(Object.keys(steps));
  const waiting = new Map<string, Node>();
  const followers = new Map(written.map(([name]) => [name, [] as { node: Node; unmet: number }[]]));
  for (const [name, step] of written) {
    const after = within(['steps', name], stepPrefix(written.length, name), () => dependenciesOf(name, step, names));
    const node = { name, step, after };
    const follower = { node, unmet: after.length };
    waiting.set(name, node);
    for (const dependency of after) followers.get(dependency.step)?.push(follower);
  }
  const order = [...waiting.values()].filter(({ after }) => after.length === 0);
  for (const { name } of order) {
    waiting.delete(name);
    for (const follower of followers.get(name) ?? []) if (--follower.unmet === 0) order.push(follower.node);
  }
  if (waiting.size > 0) throw cycleAmong(waiting);
  return order;
}

export function inOrder(campaign: CampaignSpec): string[] {
  return graphOf(campaign).map(({ name }) => name);
}

/** All that can be told without the user's files. */
export function checkCampaign(campaign: CampaignSpec): void {
  const graph = graphOf(campaign);
  let total = 0;
  for (const { name, step } of graph) {
    within(['steps', name], stepPrefix(graph.length, name), () => {
      total += jobsOf(step).size;
      for (const job of patternsOf(step)) checkExpressions(job);
    });
  }
  if (total > MOST_JOBS)
    throw new CampaignError([], `that makes ${total} jobs, and a campaign has at most ${MOST_JOBS}`);
}
