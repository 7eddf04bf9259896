/** What becomes of the attributes that nothing has acted on. */
import { distance } from 'fastest-levenshtein';
import { likelyMeant, quote } from '../mrsl/findings.ts';
import type { Scope } from './scope.ts';

/** Without these a job would do something else, or its results would go missing. */
const DECISIVE = [
  'Type',
  'JobType',
  'Executable',
  'Arguments',
  'StdInput',
  'StdOutput',
  'StdError',
  'Prologue',
  'PrologueArguments',
  'Epilogue',
  'EpilogueArguments',
  'InputSandbox',
  'InputSandboxBaseURI',
  'OutputSandbox',
  'OutputSandboxDestURI',
  'OutputSandboxBaseDestURI',
  'Environment',
  'Requirements',
  'Parameters',
  'ParameterStart',
  'ParameterStep',
  'Nodes',
  'Dependencies',
  'Description',
] as const;

const OTHERS = [
  'Rank',
  'FuzzyRank',
  'RetryCount',
  'ShallowRetryCount',
  'DefaultNodeRetryCount',
  'DefaultNodeShallowRetryCount',
  'CpuNumber',
  'NodeNumber',
  'HostNumber',
  'SMPGranularity',
  'WholeNodes',
  'ExpiryTime',
  'NodeName',
  'File',
  'max_running_nodes',
] as const;

export type AttributeName = (typeof DECISIVE)[number] | (typeof OTHERS)[number];

/** They only qualify another attribute, which is checked for itself. */
const HARMLESS_IF_MISPLACED = ['JobType', 'InputSandboxBaseURI', 'ParameterStart', 'ParameterStep'];

const NO_CATALOGUE = 'there is no file catalogue. List the files in InputSandbox, as local paths or http(s) URLs';
const NO_STORAGE = 'there are no storage elements. List the files in OutputSandbox, which goes to your home';
const NO_SCRIPTS = 'nothing runs on the server. Use Prologue or Epilogue, or add a node';
const REFUSED = {
  InputData: NO_CATALOGUE,
  DataRequirements: NO_CATALOGUE,
  OutputData: NO_STORAGE,
  pre: NO_SCRIPTS,
  post: NO_SCRIPTS,
};

const NO_PERUSAL = 'Follow a running job with mig logs -f';
const IGNORED = {
  VirtualOrganisation: 'The job runs in the group that everyone is in',
  MyProxyServer: 'Jobs need no proxy certificate',
  SubmitTo: 'To choose a resource, write Requirements = other.Name == "…"',
  PerusalFileEnable: NO_PERUSAL,
  PerusalTimeInterval: NO_PERUSAL,
  PerusalFilesDestURI: NO_PERUSAL,
  UserTags: '',
  AllowZippedISB: '',
  ShortDeadlineJob: '',
  DataAccessProtocol: '',
  OutputSE: '',
  StorageIndex: '',
  LBAddress: '',
  HLRLocation: '',
  NodesCollocation: '',
};

const byKey = <Value>(entries: [string, Value][]) => new Map(entries.map(([name, it]) => [name.toLowerCase(), it]));
const REFUSALS = byKey(Object.entries(REFUSED));
const ADVICE = byKey(Object.entries(IGNORED));
const NAMES = byKey([...DECISIVE, ...OTHERS, ...Object.keys({ ...REFUSED, ...IGNORED })].map((name) => [name, name]));
const KEYS = [...NAMES.keys()];
const DECISIVE_KEYS = new Set([...DECISIVE.map((name) => name.toLowerCase()), ...REFUSALS.keys()]);
/** A name further than this from ours may well be the user's own. */
const SURE_SLIP = 2;
const LONGEST_SLIP = 64;

/** Unless the reading `isComplete`, an attribute of ours may be unused only because of a mistake elsewhere. */
export function reportUnused(scope: Scope, isComplete: boolean): void {
  const { source } = scope;
  for (const { at, key, name, value } of scope.record.attributes) {
    const known = NAMES.get(key);
    const refusal = REFUSALS.get(key);
    const advice = ADVICE.get(key);
    if (refusal) {
      const isEmpty = value.kind === 'list' && value.items.length === 0;
      if (!isEmpty) source.note('refusal', at, `${known}: ${refusal}`);
    } else if (advice !== undefined) {
      source.note('warning', at, `${known} is ignored${advice && `. ${advice}`}`);
    } else if (!scope.isUsed(key)) {
      if (!known) reportUnknown(scope, at, name);
      else if (isComplete) reportMisplaced(scope, at, known);
    }
  }
}

function reportMisplaced({ source }: Scope, at: number, name: string): void {
  if (DECISIVE_KEYS.has(name.toLowerCase()) && !HARMLESS_IF_MISPLACED.includes(name)) {
    source.note('refusal', at, `${name} would have no effect in this place. Move it to where it applies, or remove it`);
  } else {
    source.note('warning', at, `${name} is ignored: it has no effect in this place`);
  }
}

function reportUnknown(scope: Scope, at: number, name: string): void {
  const { source } = scope;
  const key = name.toLowerCase();
  // Comparing with every name that we know is slow.
  source.report.spend(1000);
  const meant = key.length > LONGEST_SLIP ? undefined : likelyMeant(key, KEYS);
  const hint = meant ? `. Did you mean ${NAMES.get(meant)}?` : '';
  if (meant && DECISIVE_KEYS.has(meant) && meant.length > 5 && distance(key, meant) <= SURE_SLIP && !scope.has(meant)) {
    source.note('refusal', at, `${quote(name)} is not known, and ignoring it could change the result${hint}`);
  } else {
    source.note('warning', at, `${quote(name)} is not known, and is ignored${hint}`);
  }
}
