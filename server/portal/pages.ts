/** Serves the portal, which is one page and its assets. All else goes through the same API as the command line's. */
import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import type { FastifyInstance } from 'fastify';

const ASSETS = {
  '/': ['index.html', 'text/html'],
  '/portal/main.js': ['main.js', 'text/javascript'],
  '/portal/main.css': ['main.css', 'text/css'],
  '/portal/icon.svg': ['icon.svg', 'image/svg+xml'],
} as const;

/** Users' files share the origin, but come as octet streams with nosniff, which no browser takes for script or style. */
const POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  ...['base-uri', 'form-action', 'frame-ancestors', 'trusted-types'].map((directive) => `${directive} 'none'`),
  "require-trusted-types-for 'script'",
].join('; ');

export function addPageRoutes(app: FastifyInstance): void {
  for (const [url, [name, type]] of Object.entries(ASSETS)) {
    app.get(url, async (request, reply) => {
      const bytes = await readFile(createRequire(import.meta.url).resolve(`#dist/portal/${name}`));
      const etag = `"${hash('sha256', bytes, 'base64url')}"`;
      reply.type(`${type}; charset=utf-8`).headers({
        etag,
        'cache-control': 'no-cache',
        'content-security-policy': POLICY,
        'cross-origin-opener-policy': 'same-origin',
        'referrer-policy': 'same-origin',
        'x-content-type-options': 'nosniff',
      });
      return request.headers['if-none-match'] === etag ? reply.code(304).send() : bytes;
    });
  }
}
