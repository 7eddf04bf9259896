/** The part of a workflow that is on this machine: its tables, and the files that it sends. */
import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { MigError } from '../../protocol/errors.ts';
import { addLocalInput, type Reading } from '../../protocol/jobs/reading.ts';
import { MOST_TABLE_BYTES } from '../../protocol/jobs/tables/text.ts';
import { readWorkflow } from '../../protocol/jobs/workflow/read.ts';
import { quoted } from '../files/text.ts';
import { readStartOfFile } from './local-bytes.ts';
import { sendOption } from './send.ts';

export function readWorkflowFile(bytes: Uint8Array, workflow: string): Reading {
  const folder = dirname(workflow);
  return readWorkflow(bytes, {
    variables: process.env,
    source(typed) {
      const file = isAbsolute(typed) ? typed : join(folder, typed);
      if (existsSync(file)) return { file, bytes: readStartOfFile(file, MOST_TABLE_BYTES) };
      throw new MigError('not-found', `there is no file ${quoted(file)}. It is looked for beside the workflow`);
    },
    send: (job, typed) => [addLocalInput(job, sendOption(typed, folder))],
  });
}
