// Bundles a page that loads a model, with each bundler's default settings, and runs the result in Chromium.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';

import { ROOT, TOOLS, browser } from './browser.mjs';

const OLC = path.resolve(ROOT, process.env.CARGO_TARGET_DIR ?? 'target', 'debug/olc');
const MAIN = `import { load } from './mon modèle.mjs';
load()
  .then(session => session.run({ pixels: { type: 'float32', data: new Float32Array(128), dims: [2, 64] } }))
  .then(({ scores }) => scores.dims.join(' by '), String)
  .then(text => (document.title = text));`;
const PAGE = '<!doctype html><meta charset="utf-8"><script type="module" src="./main.js"></script>';

/** Each leaves a site in `dist`. @type {Record<string, (folder: string) => Promise<void>>} */
const BUNDLERS = {
  async vite(folder) {
    execFileSync(path.join(TOOLS, 'node_modules/.bin/vite'), ['build'], { cwd: folder });
  },
  async webpack(folder) {
    const webpack = promisify(createRequire(path.join(TOOLS, 'package.json'))('webpack'));
    const stats = await webpack({ context: folder, entry: './main.js', output: { path: path.join(folder, 'dist') } });
    assert(!stats.hasErrors(), stats.toString());
    fs.writeFileSync(path.join(folder, 'dist/index.html'), PAGE.replace('type="module"', 'defer'));
  },
};

for (const [name, bundle] of Object.entries(BUNDLERS)) {
  test(`${name} takes the loader, the model and its weights`, async context => {
    const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'olc-'));
    context.after(() => fs.rmSync(folder, { recursive: true }));
    const model = path.join(ROOT, 'examples/digits/digits.onnx');
    execFileSync(OLC, ['compile', model, '-o', 'mon modèle.wasm', '--weights', 'mon modèle.weights'], { cwd: folder });
    fs.writeFileSync(path.join(folder, 'main.js'), MAIN);
    fs.writeFileSync(path.join(folder, 'index.html'), PAGE);
    await bundle(folder);

    const page = await browser.newPage();
    await page.route('**', route => {
      const file = path.join(folder, 'dist', decodeURIComponent(new URL(route.request().url()).pathname));
      return route.fulfill(fs.existsSync(file) ? { path: file } : { status: 404 });
    });
    await page.goto('http://localhost/index.html');
    await page.waitForFunction(() => document.title);
    assert.equal(await page.title(), '2 by 10');
  });
}
