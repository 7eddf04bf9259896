import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';
import { buildNative, isBuilt } from './build-native.js';
import { buildPilot } from './build-pilot.js';
import { buildRun } from './build-run.js';

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

const missing = [process.env.CC ?? 'cc', 'make', 'python3'].filter((tool) => spawnSync(tool, ['--version']).error);
if (missing.length > 0) {
  console.error(`Building MiG needs ${missing.join(' and ')}. On Debian: apt-get install gcc libc6-dev make python3`);
  process.exit(1);
}

if (!isBuilt(inProject('native'), inProject('dist/native'))) buildNative(inProject('native'), inProject('dist/native'));
buildPilot(inProject(''));
buildRun(inProject(''));
buildSync({
  entryPoints: ['main.tsx', 'index.html', 'icon.svg'].map((name) => inProject(`server/portal/app/${name}`)),
  outdir: inProject('dist/portal'),
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
  logLevel: 'error',
});
const compiler = spawnSync(inProject('node_modules/.bin/tsc'), ['-p', inProject('')], { stdio: 'inherit' });
process.exitCode = compiler.status ?? 1;
