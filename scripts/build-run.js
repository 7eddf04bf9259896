import { rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { buildSync } from 'esbuild';
import { BYTECODE, compile, SCRIPT } from '../bin/precompiled.js';

/** Makes what bin/precompiled.js starts. */
export function buildRun(root) {
  // V8 would take old bytecode for that of any script of the same length.
  rmSync(dirname(SCRIPT), { recursive: true, force: true });
  buildSync({
    absWorkingDir: root,
    entryPoints: ['cli/run-main.ts'],
    outfile: SCRIPT,
    bundle: true,
    platform: 'node',
    format: 'cjs',
    target: 'node20',
    logLevel: 'error',
    supported: { 'dynamic-import': false },
    define: { 'import.meta.url': 'scriptUrl' },
    banner: { js: "(function (require, scriptUrl) { 'use strict';" },
    footer: { js: '})' },
  });
  setFlagsFromString('--no-lazy');
  const script = compile();
  setFlagsFromString('--lazy'); // bytecode is accepted only under the flags that it was saved with
  writeFileSync(BYTECODE, script.createCachedData());
}
