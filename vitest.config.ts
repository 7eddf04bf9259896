import { defineConfig } from 'vitest/config';

// Tests wait on real processes and sockets; these limits only catch a hang.
const patience = { testTimeout: 120_000, hookTimeout: 120_000 };

/** These also run with each server on PostgreSQL, and so as one of several. */
const ON_BOTH_DATABASES = [
  'test/server/{attempts,campaigns,choosing,commit,departures,jobs,notices,scheduling,write}.test.ts',
  'test/resource/results.test.ts',
];

export default defineConfig({
  test: {
    projects: [
      { test: { ...patience, name: 'default', include: ['test/**/*.test.ts'], exclude: ['test/{system,cluster}/**'] } },
      { test: { ...patience, name: 'system', include: ['test/system/**/*.test.ts'] } },
      {
        test: {
          ...patience,
          name: 'postgres',
          include: [...ON_BOTH_DATABASES, 'test/cluster/*.test.ts'],
          globalSetup: 'test/postgres.ts',
        },
      },
    ],
  },
});
