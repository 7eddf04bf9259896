import { MOST_SUBMISSION_BYTES } from '../protocol/jobs/campaign/limits.ts';

const KiB = 1024;
const MiB = 1024 * KiB;

/** Every limit that a client can meet. docs/server.md lists them for operators. */
export const limits = {
  /** Linux's NAME_MAX. */
  nameBytes: 255,
  /** Leaves a quarter of Linux's PATH_MAX for the data folder's own path. */
  pathBytes: 3 * KiB,
  pathDepth: 128,
  /** Fits a move between two of the longest paths with every byte percent-encoded. */
  headerBytes: 32 * KiB,
  rangesPerRequest: 256,
  listingEntries: 1_000_000,
  /** A piece is held in memory until its digest has been checked. */
  pieceBytes: 8 * MiB,
  /** Further bodies of the same user wait their turn, which bounds that memory. */
  bufferedBodiesPerUser: 32,
  piecesPerUpload: 500_000,
  uploadsPerUser: 100_000,
  filesPerCommit: 100_000,
  commitBytes: 64 * MiB,
  /** Writes stop short of a full disk, so that journals and new folders always fit. */
  spareDiskBytes: 16 * MiB,
  /** Silence in the middle of a request or a reply. A slow transfer may take as long as it needs. */
  stallMs: 120_000,
  /** A job may compute for minutes between two reads. */
  keepAliveMs: 600_000,
  submissionBytes: MOST_SUBMISSION_BYTES,
  /** A commit, and the last of the logs. */
  reportBytes: 72 * MiB,
  enquiryBytes: 4 * MiB,
  /** Any other JSON. */
  apiBodyBytes: MiB,
  inputsPerJob: 200_000,
  /** Of a sweep's jobs, written out. */
  campaignBytes: 2048 * MiB,
  warnings: 10,
  jobsPerPage: 10_000,
  personalResources: 100,
  passesOfOneKind: 100,
  /** Of a job file that the server reads, and of each file that it names. */
  jobFileBytes: 256 * KiB,
  tableBytes: 8 * MiB,
  /** Below the minute after which proxies tend to cut a silent connection. */
  pollMs: 25_000,
  waitSeconds: 100,
  peekBytes: MiB,
  peekMs: 15_000,
  verifyBytes: 16 * MiB,
  verifyMs: 2000,
} as const;
