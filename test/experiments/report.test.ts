import { expect, test } from 'vitest';
import { barPanel, figure } from '../../experiments/report/figure.ts';
import { formatSpread } from '../../experiments/report/format.ts';
import { csv, markdownTable } from '../../experiments/report/report.ts';
import { fitLink } from '../../experiments/report/statistics.ts';
import { select } from '../../experiments/select.ts';
import { atMost, type Goal, judge, within } from '../../experiments/targets/target.ts';

test('the fit recovers a link', () => {
  const { latency, bandwidth } = fitLink(
    [1e4, 1e5, 1e6, 1e7].map((bytes) => ({ bytes, seconds: 0.02 + bytes / 125e6 })),
  );
  expect(latency).toBeCloseTo(0.02, 9);
  expect(bandwidth / 125e6).toBeCloseTo(1, 9);
});

test('a target is judged by the median, and not at all without its peer', () => {
  const of = (goal: Goal) => judge({ quantity: 'time', unit: 'seconds', values: [9, 1, 2], goal });
  expect(of(atMost(2))).toEqual({ ratio: 1, verdict: 'met' });
  expect(of(within(1.5, 'limit', 1))).toEqual({ ratio: 2, verdict: 'missed' });
  expect(of({ bound: 'at least', factor: 0.35, base: 5 })).toEqual({ ratio: 0.4, verdict: 'met' });
  expect(of(within(1, 'peer', undefined))).toEqual({ verdict: 'not judged' });
  expect(formatSpread([0.009, 0.01, 0.011], 'seconds')).toBe('10 ms ±10%');
});

test('--only takes ids and families, and refuses others', () => {
  const items = ['pass-lan', 'pass-wan', 'passes'].map((id) => ({ id }));
  expect(select(items, ['pass'])).toEqual(items.slice(0, 2));
  expect(() => select(items, ['pas'])).toThrow(/no "pas". Choose from pass-lan/);
});

test("a user's text is never a formula, a column or markup", () => {
  const rows = ['=1+1', ' @SUM(A1)', '-x', '\t+1', 'a,"b"'].map((title) => ({ title, seconds: -1 }));
  expect(csv(rows)).toBe(`title,seconds\n'=1+1,-1\n' @SUM(A1),-1\n'-x,-1\n'\t+1,-1\n"a,""b""",-1\n`);
  expect(markdownTable([['a|b']])).toBe('| a\\|b |\n| --- |');
  const svg = figure([barPanel('<script>', [{ label: '<b>&', seconds: [1], isOurs: true }])], 1, ['<i>\0']);
  expect(svg).not.toMatch(/<script|<b>|<i>|\0/);
});
