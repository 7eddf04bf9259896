/** The benchmark: every promise about speed and size, measured and judged. */
import { codeOf, messageOf } from '../../protocol/errors.ts';
import type { Lab } from '../lab/lab.ts';
import { describeLink, LINKS } from '../link/links.ts';
import { unlessAbsent } from '../peers/peer.ts';
import { format, formatSpread, threeDigits } from '../report/format.ts';
import type { Findings, Row } from '../report/report.ts';
import { spreadOf } from '../report/statistics.ts';
import { select } from '../select.ts';
import { CAMPAIGN_TARGETS } from './campaigns.ts';
import { COST_TARGETS } from './costs.ts';
import { JOB_TARGETS } from './jobs.ts';
import { OPERATION_TARGETS } from './operations.ts';
import { PROGRAM_TARGETS } from './programs.ts';
import { READ_TARGETS } from './reads.ts';
import { SERVER_TARGET } from './server.ts';
import { type Bench, type Check, judge, type Target } from './target.ts';
import { WRITE_TARGETS } from './writes.ts';

export const TARGETS = [
  ...READ_TARGETS,
  ...WRITE_TARGETS,
  ...COST_TARGETS,
  ...JOB_TARGETS,
  ...CAMPAIGN_TARGETS,
  ...OPERATION_TARGETS,
  SERVER_TARGET,
  ...PROGRAM_TARGETS,
];

export interface TargetOptions {
  only?: string[];
  scale: number;
  peers: boolean;
}

const HEADING = ['id', 'what', 'quantity', 'measured', 'limit', 'best peer', 'target', 'ratio', 'verdict'];

function describeGoal({ goal, unit }: Check): string {
  if (!goal) return '';
  const [sign, base] = [goal.bound === 'at most' ? '≤' : '≥', format(goal.base, unit)];
  if (!goal.of) return `${sign} ${base}`;
  const hasColumn = goal.of === 'limit' || goal.of === 'peer';
  return `${sign} ${goal.factor} × ${goal.of}${hasColumn ? '' : ` (${base})`}`;
}

function cells({ id, title }: Target, check: Check, index: number): string[] {
  const { quantity, values, unit, limit, peers: [peer] = [] } = check;
  const { ratio, verdict } = judge(check);
  return [
    ...(index === 0 ? [id, title] : ['', '']),
    quantity,
    formatSpread(values, unit),
    format(limit, unit),
    peer ? `${peer.name} ${format(peer.value, unit)}` : '',
    describeGoal(check),
    ratio === undefined ? '' : threeDigits(ratio),
    verdict,
  ];
}

function row({ id, title }: Target, check: Check): Row {
  const { quantity, unit, values, limit, peers = [] } = check;
  const rivals = Object.fromEntries(peers.map(({ name, value }) => [name, value]));
  return {
    id,
    title,
    quantity,
    unit,
    ...spreadOf(values),
    limit,
    target: describeGoal(check),
    ...judge(check),
    ...rivals,
  };
}

/** A row that fails does not lose the others' figures, but it fails the run. A missed target does not. */
export async function measureTargets(lab: Lab, { only, scale, peers }: TargetOptions): Promise<Findings> {
  const [table, rows] = [[HEADING], [] as Row[]];
  for (const target of select(TARGETS, only)) {
    const bench: Bench = { lab, id: target.id, withPeers: peers, scaled: (full) => Math.ceil(full * scale) };
    try {
      const checks = (await unlessAbsent(lab, target.id, () => target.measure(bench))) ?? [];
      table.push(...checks.map((check, index) => cells(target, check, index)));
      rows.push(...checks.map((check) => row(target, check)));
    } catch (error) {
      if (lab.interrupted.aborted || codeOf(error) === 'cancelled') throw error;
      lab.notes.add(`Failed: ${target.id}: ${messageOf(error)}`);
      table.push([target.id, target.title, ...HEADING.slice(3).fill(''), 'failed']);
      rows.push({ id: target.id, title: target.title, verdict: 'failed' });
      process.exitCode = 1;
    }
  }
  if (scale !== 1) lab.notes.add(`Sizes and counts are ${scale} times those in the titles.`);
  return { settings: { link: `${describeLink(LINKS.wan)} unless said`, scale }, tables: [table], rows };
}
