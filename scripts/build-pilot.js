import { copyFileSync, cpSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { create } from 'tar';

const KOFFI_FILES = [
  'koffi/package.json',
  'koffi/LICENSE.txt',
  'koffi/index.cjs',
  'koffi/src/koffi/index.cjs',
  'koffi/src/koffi/src/static.cjs',
  '@koromix/koffi-linux-x64/package.json',
  '@koromix/koffi-linux-x64/index.js',
  '@koromix/koffi-linux-x64/linux_x64/koffi.node',
];

/** For bundles in ES module format that take in CommonJS libraries. */
const BUNDLING = {
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  logLevel: 'error',
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
};

/** Makes dist/pilot.tar: all that a resource needs but Node. The same sources give the same bytes, so caches stay good. */
export function buildPilot(root) {
  const folder = mkdtempSync(join(root, 'dist/pilot-'));
  try {
    buildSync({
      ...BUNDLING,
      absWorkingDir: root,
      entryPoints: ['resource/main.ts'],
      outfile: join(folder, 'pilot.mjs'),
    });
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ imports: { '#dist/*': './*' } }));
    cpSync(join(root, 'dist/native'), join(folder, 'native'), { recursive: true });
    for (const file of KOFFI_FILES) cpSync(join(root, 'node_modules', file), join(folder, 'node_modules', file));
    const files = readdirSync(folder, { recursive: true }).sort();
    const archive = join(folder, 'pilot.tar');
    create(
      { sync: true, cwd: folder, file: archive, portable: true, noDirRecurse: true, mtime: new Date(1e12) },
      files,
    );
    renameSync(archive, join(root, 'dist/pilot.tar'));
    copyFileSync(join(root, 'resource/install.sh'), join(root, 'dist/install.sh'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
