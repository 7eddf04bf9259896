#!/usr/bin/env node
// This folder is CommonJS because starting Node's loader of ES modules would be a third of what `mig run` adds to a job.
if (process.argv[2] === 'run') require('./precompiled.js').start();
else import('../dist/cli/main.js');
