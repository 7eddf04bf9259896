/** Patterns of reading, on 1 Gbit/s at 20 ms unless the title says otherwise. */

import { formatSize } from '../../protocol/units.ts';
import type { Dataset } from '../lab/fixtures.ts';
import { describeLink, LINKS, type Link } from '../link/links.ts';
import { RCLONE } from '../peers/rclone.ts';
import { XROOTD } from '../peers/xrootd.ts';
import { GiB, KiB, MiB, noiseFile, smallFiles } from '../workloads/datasets.ts';
import { pick } from '../workloads/noise.ts';
import { balanced, checksum, pattern, STATIC } from '../workloads/workload.ts';
import { Race } from './race.ts';
import { atMost, type Bench, type Target, within } from './target.ts';

const { bandwidth, roundTrip } = LINKS.wan;
/** XRootD pays a round trip for every read, so it runs only where there are few. */
const ALL_PEERS = [...RCLONE, XROOTD];

const noise = (bench: Bench, size: number): Promise<Dataset> => noiseFile(bench.lab, bench.scaled(size));
const wireSeconds = (race: Race): number => race.median('local', 'bytesRead') / bandwidth;

function dependentReads(count: number, factor: number, mostBytes: number): Target {
  return {
    id: `chase${count}`,
    title: `${count} dependent random 4 KiB reads in 1 GiB`,
    async measure(bench) {
      const file = await noise(bench, GiB);
      const workload = (repeat: number) => pattern('chase', file, 4 * KiB, count, pick(2 ** 32, repeat, count));
      const race = await Race.run(bench, workload, { peers: ALL_PEERS });
      const limit = count * roundTrip;
      return [race.time(limit, within(factor, 'limit', limit)), race.moved(atMost(mostBytes))];
    },
  };
}

function otherWayIn(id: string, title: string, name: string, numbers: number[]): Target {
  return {
    id,
    title,
    async measure(bench) {
      const workload = pattern(name, await noise(bench, 256 * MiB), ...numbers);
      const race = await Race.run(bench, workload);
      return [race.time(wireSeconds(race), within(1.15, 'limit', wireSeconds(race)))];
    },
  };
}

function onLoopback(scheme: 'http' | 'https', factor: number): Target {
  return {
    id: `loopback-${scheme}`,
    title: `1 GiB in 2,000-byte reads, loopback, ${scheme.toUpperCase()}`,
    async measure(bench) {
      const peers = scheme === 'http' ? RCLONE : [];
      const race = await Race.run(bench, checksum(await noise(bench, GiB)), { link: LINKS.loopback, scheme, peers });
      return [race.time(race.median('local'), within(factor, 'local', race.median('local')))];
    },
  };
}

type Case = [name: string, link: Link, size: number];

function passAgainstCopy([name, link, size]: Case): Target {
  return {
    id: `pass-${name}`,
    title: `one pass over ${formatSize(size)}, ${describeLink(link)}`,
    async measure(bench) {
      const race = await Race.run(bench, checksum(await noise(bench, size)), { link, copy: true });
      return [race.time(bench.scaled(size) / link.bandwidth || undefined, within(1, 'copy', race.median('copy')))];
    },
  };
}

function denseAgainstCopy([name, link, size]: Case): Target {
  return {
    id: `dense-${name}`,
    title: `random 4 KiB reads of all of ${formatSize(size)}, ${describeLink(link)}`,
    async measure(bench) {
      const workload = pattern('chase', await noise(bench, size), 4 * KiB, bench.scaled(size / (4 * KiB)), 0);
      const race = await Race.run(bench, workload, { link, copy: true });
      return [race.time(bench.scaled(size) / link.bandwidth || undefined, within(2, 'copy', race.median('copy')))];
    },
  };
}

const AGAINST_COPY: Case[] = [
  ['lan', LINKS.lan, 32 * MiB],
  ['wan', LINKS.wan, 256 * MiB],
  ['far', LINKS.far, 32 * MiB],
  ['loopback', LINKS.loopback, GiB],
  ['small', LINKS.wan, 4 * MiB],
];

export const READ_TARGETS: Target[] = [
  {
    id: 'byte',
    title: '1 byte',
    async measure(bench) {
      const race = await Race.run(bench, pattern('head', await noiseFile(bench.lab, 1), 1), { peers: ALL_PEERS });
      return [race.time(roundTrip, within(1, 'peer', race.bestPeerSeconds))];
    },
  },
  {
    id: 'scan',
    title: '1 GiB in 2,000-byte reads',
    async measure(bench) {
      const race = await Race.run(bench, checksum(await noise(bench, GiB)), { peers: RCLONE });
      return [race.time(wireSeconds(race), within(1.03, 'limit', wireSeconds(race)))];
    },
  },
  otherWayIn('static', '256 MiB in 64 KiB reads by a static program', `${STATIC}scan`, [64 * KiB, 0, 1]),
  otherWayIn('mapped', '256 MiB through a mapping', 'mapped', []),
  onLoopback('http', 1.5),
  onLoopback('https', 2),
  {
    id: 'balanced',
    title: '256 MiB, computing as long as the transfer',
    async measure(bench) {
      const workload = await balanced(bench.lab, await noise(bench, 256 * MiB), bandwidth);
      const race = await Race.run(bench, workload, { peers: RCLONE });
      const limit = Math.max(wireSeconds(race), race.median('local'));
      return [race.time(limit, within(1.1, 'limit', limit))];
    },
  },
  dependentReads(4, 1.25, 512 * KiB),
  dependentReads(100, 1.12, 8 * MiB),
  {
    id: 'stride',
    title: '64 KiB of every 4 MiB, over 1 GiB',
    async measure(bench) {
      const workload = pattern('stride', await noise(bench, GiB), 64 * KiB, 4 * MiB);
      const race = await Race.run(bench, workload, { peers: ALL_PEERS });
      return [
        race.time(roundTrip + wireSeconds(race), within(0.1, 'peer', race.bestPeerSeconds)),
        race.moved(within(1.5, 'read', race.median('local', 'bytesRead'))),
      ];
    },
  },
  {
    id: 'backward',
    title: '16 MiB backward in 64 KiB reads',
    async measure(bench) {
      const workload = pattern('backward', await noise(bench, 16 * MiB), 64 * KiB);
      const race = await Race.run(bench, workload, { peers: ALL_PEERS });
      return [race.time(roundTrip + wireSeconds(race), within(0.1, 'peer', race.bestPeerSeconds))];
    },
  },
  {
    id: 'streams',
    title: '8 interleaved streams of 64 KiB reads, 64 MiB',
    async measure(bench) {
      const workload = pattern('streams', await noise(bench, 64 * MiB), 64 * KiB, 8);
      const race = await Race.run(bench, workload, { peers: RCLONE });
      const limit = roundTrip + wireSeconds(race);
      return [race.time(limit, within(1.5, 'limit', limit))];
    },
  },
  {
    id: 'files',
    title: '5,000 files of 4 KiB in listing order',
    async measure(bench) {
      const files = await smallFiles(bench.lab, bench.scaled(5000), 4 * KiB);
      const race = await Race.run(bench, pattern('folder', files, 64 * KiB));
      return [race.time(roundTrip + wireSeconds(race), atMost(bench.scaled(2000) / 1000))];
    },
  },
  ...AGAINST_COPY.map(passAgainstCopy),
  ...AGAINST_COPY.map(denseAgainstCopy),
  {
    id: 'crowd',
    title: '100 interleaved streams of 4 KiB reads, 256 MiB',
    async measure(bench) {
      const workload = pattern('streams', await noise(bench, 256 * MiB), 4 * KiB, 100);
      const race = await Race.run(bench, workload, { copy: true });
      return [race.time(wireSeconds(race), within(2, 'copy', race.median('copy')))];
    },
  },
  {
    id: 'waiting',
    title: '8 far reads during a scan of 256 MiB',
    async measure(bench) {
      const race = await Race.run(bench, pattern('detour', await noise(bench, GiB), 8));
      const values = race.values('remote', 'longestWait');
      return [
        { quantity: 'longest wait', unit: 'seconds', values, limit: roundTrip, goal: within(2, 'limit', roundTrip) },
      ];
    },
  },
  {
    id: 'passes',
    title: 'five passes over 1 GiB, loopback',
    async measure(bench) {
      const workload = pattern('scan', await noise(bench, GiB), 64 * KiB, 0, 5);
      const race = await Race.run(bench, workload, { link: LINKS.loopback });
      return [race.moved(within(2.1, 'size', bench.scaled(GiB)))];
    },
  },
];
