import { defineConfig } from 'vitest/config';

// Tests wait on real processes and sockets; these limits only catch a hang.
const patience = { testTimeout: 120_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    projects: [
      { test: { ...patience, name: 'default', include: ['test/**/*.test.ts'], exclude: ['test/system/**'] } },
      { test: { ...patience, name: 'system', include: ['test/system/**/*.test.ts'] } },
    ],
  },
});
