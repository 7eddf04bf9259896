/** `--send`: a local file becomes an input, kept in the home under its digest. */
import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, statSync } from 'node:fs';
import { basename, isAbsolute, normalize, resolve } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { codeOf, MigError } from '../../protocol/errors.ts';
import type { Home } from '../../protocol/home.ts';
import { parseOutput } from '../../protocol/jobs/file-options.ts';
import type { LocalInput } from '../../protocol/jobs/reading.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { publish, Upload } from '../../protocol/upload.ts';
import { quoted } from '../files/text.ts';
import type { JobSession } from './session.ts';

const FOLDER = 'job_input';
/** Any edit gives a file another time, so one that has this time still holds what its name says. */
const UNTOUCHED_MS = Date.UTC(2000, 0, 1);
/** As much of a `#!` line as Linux reads. */
const SHEBANG_BYTES = 256;
const FILES_AT_ONCE = 8;

export interface LocalFile {
  path: string;
  /** In the job's folder. */
  name: string;
}

/** A path below the working folder stays as it is, so that the command that runs here runs there. */
export function sendOption(text: string, folder?: string): LocalFile {
  const at = text.search(/(?<!\\)=/);
  const typed = text.slice(at + 1).replaceAll('\\=', '=');
  const path = folder === undefined ? typed : resolve(folder, typed);
  if (!statSync(path).isFile()) {
    throw new MigError(
      'usage',
      `--send takes a file, and ${quoted(typed)} is none. Copy it with mig put -r, and name it with -i`,
    );
  }
  if (at >= 0) return { path, name: parseOutput(text.slice(0, at), []).name };
  return { path, name: isAbsolute(typed) || normalize(typed).startsWith('../') ? basename(typed) : normalize(typed) };
}

async function hasWindowsShebang(path: string): Promise<boolean> {
  return /^#![^\n]*\r\n/.test(await textOf(createReadStream(path, { end: SHEBANG_BYTES })));
}

async function digestOf(path: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const bytes of createReadStream(path)) hash.update(bytes);
  return hash.digest('hex');
}

async function upload(home: Home, path: string, digest: string, to: string): Promise<void> {
  const stage = async () => {
    const staged = new Upload(home, () => {});
    const hash = createHash('sha256');
    const { pieces, size } = await staged.pour(
      createReadStream(path).map((bytes: Buffer) => {
        hash.update(bytes);
        return bytes;
      }),
    );
    if (hash.digest('hex') !== digest) {
      throw new MigError('changed-locally', `${quoted(path)} changed while it was sent; submit again once it is still`);
    }
    return { path: to, upload: staged.id, pieces, size, keep: 0, executable: true, mtimeMs: UNTOUCHED_MS };
  };
  await publish(home, [stage], []);
}

/** A sound copy is never replaced, even by a submission at the same moment: a job may be reading it. */
async function store(home: Home, path: string): Promise<string> {
  const digest = await digestOf(path);
  const from = `${FOLDER}/${digest}`;
  const present = await home.find(from);
  if (present?.type !== 'file' || present.mtimeMs !== UNTOUCHED_MS) {
    const temporary = `${from}.${randomUUID()}`;
    await upload(home, path, digest, temporary);
    try {
      await home.move(temporary, from, present !== undefined);
    } catch (error) {
      if (codeOf(error) !== 'exists') throw error;
      await home.remove(temporary, false);
    }
  }
  return from;
}

/** Each file is uploaded once, however many jobs use it. */
export async function send(session: JobSession, locals: LocalInput[]): Promise<void> {
  const stored = new Map<string, string>();
  await inParallel(new Set(locals.map(({ path }) => path)), FILES_AT_ONCE, async (path) => {
    if (await hasWindowsShebang(path)) {
      session.notify(
        `the #! line of ${quoted(path)} ends in a carriage return, so it will not start. Convert it with dos2unix`,
      );
    }
    stored.set(path, await store(session.files.home, path));
  });
  for (const { path, input } of locals) input.from = stored.get(path) as string;
}
