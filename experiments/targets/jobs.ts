/** The job pipeline, with the server and a pilot on loopback. */
import { inParallel } from '../../protocol/parallel.ts';
import type { Dataset } from '../lab/fixtures.ts';
import { withPilot } from '../lab/pilot.ts';
import { now } from '../lab/processes.ts';
import { LINKS } from '../link/links.ts';
import { median } from '../report/statistics.ts';
import { noiseFile, sparseFile } from '../workloads/datasets.ts';
import { SAME } from './costs.ts';
import { alternate, atMost, type Target, within } from './target.ts';

const SUBMIT_ROUNDS = 15;
const SLOTS = 8;

export const JOB_TARGETS: Target[] = [
  {
    id: 'submit',
    title: 'from the submit request until the program starts, idle pilot',
    async measure(bench) {
      const [byte, sparse] = [await noiseFile(bench.lab, 1), await sparseFile(bench.lab, 100e9)];
      const { small, large } = await withPilot(bench.lab, LINKS.loopback, 1, (submitter) => {
        const start = (dataset: Dataset) => async (): Promise<number> =>
          (await submitter.sample({ dataset, args: ['head', '/dev/null', 1] })).startSeconds;
        return alternate(bench, SUBMIT_ROUNDS, { small: start(byte), large: start(sparse) });
      });
      return [
        { quantity: '1-byte input', unit: 'seconds', values: small, goal: atMost(0.05) },
        { quantity: '100 GB input', unit: 'seconds', values: large, goal: atMost(0.05) },
        { quantity: '100 GB input', unit: 'seconds', values: large, goal: within(SAME, '1 byte', median(small)) },
      ];
    },
  },
  {
    id: 'jobs',
    title: `500 jobs of /bin/true, each submitted and awaited, ${SLOTS} slots`,
    async measure(bench) {
      const count = bench.scaled(500);
      const { rate: values } = await withPilot(bench.lab, LINKS.loopback, SLOTS, (submitter) => {
        const rate = async (): Promise<number> => {
          const began = now();
          // More than the slots, so that a job is always waiting.
          await inParallel(Array(count).keys(), 3 * SLOTS, () => submitter.runJob({ commands: ['/bin/true'] }));
          return count / (now() - began);
        };
        return alternate(bench, 1, { rate });
      });
      return [{ quantity: 'jobs', unit: 'a second', values, goal: { bound: 'at least', factor: 1, base: 50 } }];
    },
  },
];
