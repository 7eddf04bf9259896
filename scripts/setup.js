// Makes a fresh clone ready, and costs a second when it already is. It runs before any dependency is installed.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';

const changed = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (changed('node_modules/.package-lock.json') < changed('package-lock.json')) {
  const options = ['--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
  const { status } = spawnSync('npm', ['ci', ...options], { stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}
await import('./build.js');
