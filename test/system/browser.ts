/** Debian's Chromium, as a user of the portal. */
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { type Browser, chromium, type Page } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { need } from './needs.ts';

const AXE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8');

let browser: Promise<Browser> | undefined;
afterAll(async () => (await browser)?.close());

/** The test fails if the page throws, or breaks its own content security policy. */
export async function newPage(options = {}): Promise<Page> {
  need({ '/usr/bin/chromium': 'chromium' });
  browser ??= chromium.launch({ executablePath: '/usr/bin/chromium', args: ['--no-proxy-server'] });
  const context = await (await browser).newContext({ ignoreHTTPSErrors: true, locale: 'en-GB', ...options });
  const page = await context.newPage();
  const faults: string[] = [];
  page.setDefaultTimeout(60_000);
  page.on('pageerror', (error) => faults.push(error.message));
  page.on(
    'console',
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  return page;
}

export async function enter(link: string, options = {}): Promise<Page> {
  const page = await newPage(options);
  await page.goto(link);
  await press(page, /^Continue as/);
  await page.getByRole('heading', { name: 'Jobs', exact: true }).waitFor();
  return page;
}

export const press = (within, name: string | RegExp) => within.getByRole('button', { name, exact: true }).click();
export const follow = (page: Page, name: string | RegExp) =>
  page.getByRole('link', { name, exact: true }).first().click();
export const see = (within, text: string | RegExp) => within.getByText(text).first().waitFor();
export const visit = (page: Page, place: string) => page.goto(`${new URL(page.url()).origin}/#/${place}`);

/** Fills in the open dialog, and presses one of its buttons. */
export async function answer(page: Page, button: string, fields: Record<string, string> = {}): Promise<void> {
  const dialog = page.getByRole('dialog');
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label, { exact: true }).fill(value);
  await press(dialog, button);
}

export async function revealed(page: Page, title: string): Promise<string> {
  const text = await page.getByRole('textbox', { name: title }).inputValue();
  await answer(page, 'Close');
  return text;
}

export async function downloaded(page: Page, click: () => Promise<unknown>): Promise<Buffer> {
  const [download] = await Promise.all([page.waitForEvent('download'), click()]);
  return readFileSync(await download.path());
}

export async function seriousViolations(page: Page): Promise<string[]> {
  await page.evaluate(AXE);
  const { violations } = await page.evaluate('axe.run()');
  return violations
    .filter(({ impact }) => impact === 'serious' || impact === 'critical')
    .map(({ id, nodes }) => `${id} in ${page.url()}: ${nodes[0].html} ${nodes[0].failureSummary}`);
}
