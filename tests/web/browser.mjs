// Starts headless Chromium for the tests that import this, or else skips them.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { after } from 'node:test';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** Where .ci/javascript/check installs its packages. */
export const TOOLS = path.join(ROOT, 'target/ci-javascript');

const folders = (process.env.PATH ?? '').split(path.delimiter);
const executablePath = process.env.CHROMIUM ?? folders.map(folder => path.join(folder, 'chromium')).find(fs.existsSync);
if (!executablePath) {
  console.log('skipping: there is no chromium, and CHROMIUM names none');
  process.exit(0);
}
/** @type {typeof import('../../target/ci-javascript/node_modules/playwright-core/index.js')} */
const { chromium } = createRequire(path.join(TOOLS, 'package.json'))('playwright-core');
export const browser = await chromium.launch({ executablePath });
after(() => browser.close());
