/** Helps one job to live with confinement. */
import type { Variables } from './job-script.ts';

const DENIAL = 'Permission denied';
const HINT =
  'Its stderr says "Permission denied": jobs are confined on this resource, and can write only in their own folder and $TMPDIR, not in /tmp';

export class ConfinedJob {
  /** Java ignores TMPDIR. Options from the set-up script come last, and so prevail. */
  readonly variables: Variables;
  /** What every JVM prints for that variable. It has no switch to keep it quiet. */
  private readonly notice: string;
  private wasDenied = false;
  private tail = '';

  constructor(temporary: string, { JAVA_TOOL_OPTIONS: others }: Variables) {
    const options = `-Djava.io.tmpdir="${temporary}"${others ? ` ${others}` : ''}`;
    this.variables = { JAVA_TOOL_OPTIONS: options };
    this.notice = Buffer.from(`Picked up JAVA_TOOL_OPTIONS: ${options}\n`).toString('latin1');
  }

  /** Looks at a piece of the job's stderr, and gives it without Java's notice. */
  sift(bytes: Buffer): Buffer {
    const text = bytes.toString('latin1');
    const seen = this.tail + text;
    this.wasDenied ||= seen.includes(DENIAL);
    this.tail = seen.slice(-DENIAL.length);
    return text.includes(this.notice) ? Buffer.from(text.replaceAll(this.notice, ''), 'latin1') : bytes;
  }

  /** The reason of a failure, with a hint if confinement may be behind it. */
  explain(reason?: string): string | undefined {
    return this.wasDenied ? `${reason}. ${HINT}` : reason;
  }
}
