import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readdirSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const PRODUCTS = ['mig-shim.so', 'mig-audit.so', 'mig-exec', 'mig-job'];

/** Builds the C sources in `source` with node-gyp, and puts the products in `target`. */
export function buildNative(source, target, gypOptions = []) {
  // The shim is no Node addon. This stands in for the headers that node-gyp would download.
  const headers = join(source, 'build', 'no-headers');
  mkdirSync(headers, { recursive: true });
  writeFileSync(join(headers, 'common.gypi'), "{'target_defaults': {'configurations': {'Release': {}}}}\n");
  const compiler = process.env.CC ?? 'cc';
  const gyp = (...args) =>
    execFileSync(process.execPath, [createRequire(import.meta.url).resolve('node-gyp/bin/node-gyp.js'), ...args], {
      cwd: source,
      // gyp links with the C++ compiler unless told otherwise.
      env: { ...process.env, CC: compiler, LINK: compiler, MAKEFLAGS: '-s', npm_config_nodedir: headers },
      stdio: ['ignore', 'ignore', 'inherit'],
    });
  gyp('configure', '--loglevel=error', '--', ...gypOptions);
  gyp('build', '--loglevel=error', '--jobs=max');

  mkdirSync(target, { recursive: true });
  for (const product of PRODUCTS) {
    const built = join(source, 'build', 'Release', product.replace('.so', '.node')); // node-gyp's name for any module
    copyFileSync(built, join(target, `${product}.new`));
    renameSync(join(target, `${product}.new`), join(target, product)); // a running job may have the old one mapped
  }
}

export function isBuilt(source, target) {
  const changed = (path) => (existsSync(path) ? statSync(path).mtimeMs : 0);
  const sources = readdirSync(source, { recursive: true }).filter((name) => !name.startsWith('build'));
  const newest = Math.max(...sources.map((name) => changed(join(source, name))));
  return PRODUCTS.every((product) => changed(join(target, product)) > newest);
}
