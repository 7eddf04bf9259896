// `mig run` as one script, with the bytecode of all its functions, so that a job's first reads wait for no compiler.
const { existsSync, readFileSync } = require('node:fs');
const { join } = require('node:path');
const { pathToFileURL } = require('node:url');
const { Script } = require('node:vm');

const SCRIPT = join(__dirname, '../dist/run/script.js');
/** Another release of Node compiles for itself, as does one whose V8 refuses these bytes. */
const BYTECODE = join(__dirname, `../dist/run/${process.version}.bytecode`);

function compile() {
  const cachedData = existsSync(BYTECODE) ? readFileSync(BYTECODE) : undefined;
  return new Script(readFileSync(SCRIPT, 'utf8'), { filename: SCRIPT, cachedData });
}

function start() {
  compile().runInThisContext()(require, pathToFileURL(SCRIPT).href);
}

/** The script cannot use `import()` itself. */
const importModule = (url) => import(url);

module.exports = { SCRIPT, BYTECODE, compile, start, importModule };
