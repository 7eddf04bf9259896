/** A DAG: one step for each node. */
import { MOST_STEPS, STEP_NAME } from '../campaign/limits.ts';
import type { CampaignSpec } from '../campaign/model.ts';
import type { Expression } from '../classads/tree.ts';
import { likelyMeant, malformed, quote } from '../mrsl/findings.ts';
import type { JobSpec } from '../spec.ts';
import type { Description } from './description.ts';
import { readJob } from './job.ts';
import { Claims, isPlainJob, type NodeReader } from './nodes.ts';
import type { Outputs } from './sandboxes.ts';
import { Setting } from './setting.ts';

interface Vertex {
  name: string;
  description: Description | undefined;
  /** With the dependency that makes each a parent. */
  parents: Map<Vertex, Setting>;
  children: Vertex[];
  job?: JobSpec;
  outputs?: Outputs;
}

const NODE_EXAMPLE = '[description = [Executable = "/bin/date"]] or [file = "a.jdl"]';
const PAIR_EXAMPLE = '{ {parent, child}, {{parent1, parent2}, child} }';
/** These may stand among the nodes. */
const NOT_NODES = ['dependencies', 'max_running_nodes'];
const MOST_NAMES_IN_CYCLE = 10;

class Graph {
  /** By name in lower case. */
  readonly vertices = new Map<string, Vertex>();

  constructor(private readonly nodes: NodeReader) {}

  addNode(setting: Setting): void {
    const { name } = setting;
    if (!STEP_NAME.test(name)) setting.error('the name of a node is up to 64 letters, digits, ".", "_" and "-"');
    const description = this.#descriptionOf(setting);
    this.vertices.set(name.toLowerCase(), { name, description, parents: new Map(), children: [] });
  }

  #descriptionOf(setting: Setting): Description | undefined {
    const entry = this.nodes.record(setting, NODE_EXAMPLE);
    if (!entry) return undefined;
    const [inline, file] = [entry.get('Description'), entry.get('File')];
    if (inline && !file) return this.nodes.record(inline, '[Executable = "/bin/date"]');
    if (file && !inline) return this.nodes.file(file);
    return setting.error(`a node has either a description or a file: ${NODE_EXAMPLE}`);
  }

  addDependencies(setting: Setting | undefined): void {
    if (!setting) return;
    const { expression } = setting;
    for (const pair of expression.kind === 'list' ? expression.items : [expression]) {
      const item = setting.part(pair);
      item.attempt(() => this.#addPair(item));
    }
  }

  #addPair(item: Setting): void {
    const { expression } = item;
    if (expression.kind !== 'list' || expression.items.length !== 2) {
      throw malformed(`expected a list of pairs, such as ${PAIR_EXAMPLE}`);
    }
    const [parents = [], children = []] = expression.items.map((side) => this.#verticesIn(side));
    if (parents.length > 1 && children.length > 1) {
      throw malformed('only one side of a pair may name several nodes. Write a pair for each child');
    }
    for (const child of children) {
      for (const parent of parents) {
        if (!child.parents.has(parent)) parent.children.push(child);
        child.parents.set(parent, item);
      }
    }
  }

  #verticesIn(side: Expression): Vertex[] {
    if (side.kind === 'list') return side.items.flatMap((item) => this.#verticesIn(item));
    if (side.kind === 'name') return [this.#named(side.name)];
    if (side.kind === 'literal' && typeof side.value === 'string') return [this.#named(side.value)];
    throw malformed(`expected the names of nodes, such as ${PAIR_EXAMPLE}`);
  }

  #named(name: string): Vertex {
    const vertex = this.vertices.get(name.toLowerCase());
    if (vertex) return vertex;
    const key = STEP_NAME.test(name) ? likelyMeant(name.toLowerCase(), [...this.vertices.keys()]) : undefined;
    const meant = this.vertices.get(key ?? '');
    throw malformed(`there is no node ${quote(name)}${meant ? `. Did you mean ${meant.name}?` : ''}`);
  }

  /** Parents first. A cycle is reported, and what waits for it comes last. */
  ordered(): Vertex[] {
    const waiting = new Map([...this.vertices.values()].map((vertex) => [vertex, vertex.parents.size]));
    const order = [...waiting.keys()].filter(({ parents }) => parents.size === 0);
    for (const vertex of order) {
      waiting.delete(vertex);
      for (const child of vertex.children) {
        const left = (waiting.get(child) as number) - 1;
        waiting.set(child, left);
        if (left === 0) order.push(child);
      }
    }
    if (waiting.size > 0) reportCycle(new Set(waiting.keys()));
    return [...order, ...waiting.keys()];
  }

  outputsFor(asker: Vertex, name: string): Outputs {
    const writer = this.#named(name);
    if (asker.parents.has(writer)) return writer.outputs ?? [];
    const ancestors = new Set(asker.parents.keys());
    for (const { parents } of ancestors) {
      if (ancestors.has(writer)) return writer.outputs ?? [];
      this.nodes.top.scope.source.report.spend(1 + parents.size);
      for (const parent of parents.keys()) ancestors.add(parent);
    }
    throw malformed(
      `${asker.name} does not wait for ${writer.name}. Add {${writer.name}, ${asker.name}} to Dependencies`,
    );
  }
}

/** Every one of `stuck` has a parent among them, so going from parent to parent comes round. */
function reportCycle(stuck: Set<Vertex>): void {
  const walked = new Set<Vertex>();
  let vertex = [...stuck][0] as Vertex;
  while (!walked.has(vertex)) {
    walked.add(vertex);
    vertex = [...vertex.parents.keys()].find((parent) => stuck.has(parent)) as Vertex;
  }
  const path = [...walked];
  const cycle = [...path.slice(path.indexOf(vertex)), vertex];
  const names = cycle.map(({ name }) => name).reverse();
  if (names.length > MOST_NAMES_IN_CYCLE)
    names.splice(MOST_NAMES_IN_CYCLE - 2, names.length - MOST_NAMES_IN_CYCLE + 1, '…');
  vertex.parents.get(cycle[1] as Vertex)?.error(`these nodes wait for each other in a cycle: ${names.join(' → ')}`);
}

export function readDag(nodes: NodeReader): Pick<CampaignSpec, 'steps' | 'atOnce'> {
  const { top } = nodes;
  const setting = top.get('Nodes');
  const { source } = top.scope;
  const example = 'Nodes = [ a = [file = "a.jdl"]; b = [file = "b.jdl"] ]';
  const holder = setting && nodes.record(setting, example, { holdsNodes: true });
  const members = holder?.scope.record.attributes.filter(({ key }) => !NOT_NODES.includes(key)) ?? [];
  if (!setting || (holder && members.length === 0)) top.error(`a DAG needs nodes, such as ${example}`);
  if (!holder || members.length === 0) return { steps: {} };
  if (members.length > MOST_STEPS) throw source.abandon(setting.at, `Nodes: a DAG has at most ${MOST_STEPS} nodes`);

  const graph = new Graph(nodes);
  const claims = new Claims();
  for (const { name, value, at } of members) {
    graph.addNode(new Setting(name, value, holder.scope, at));
  }
  for (const place of [top, holder]) graph.addDependencies(place.get('Dependencies'));
  for (const vertex of graph.ordered()) {
    const { name, description } = vertex;
    if (!description || !isPlainJob(description)) continue;
    const { job, outputs } = readJob({ description, name }, (writer) => graph.outputsFor(vertex, writer));
    Object.assign(vertex, { job, outputs });
    claims.outputs(job, description);
  }

  const steps = [...graph.vertices.values()].map(({ name, job, parents }) => {
    const after = [...parents.keys()].map((parent) => parent.name);
    return [name, { jobs: job ? [job] : [], after, mayFail: false }] as const;
  });
  const atOnce = (top.get('max_running_nodes') ?? holder.get('max_running_nodes'))?.integer(1);
  return { steps: Object.fromEntries(steps), ...(atOnce && { atOnce }) };
}
