import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const root = dirname(createRequire(import.meta.url).resolve('#package'));

/** The same from the sources and from dist. */
export const inPackage = (path: string): string => join(root, path);

export const MIG = [process.execPath, inPackage('bin/mig.js')];
