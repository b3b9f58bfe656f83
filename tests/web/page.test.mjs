// Uses examples/web in headless Chromium, and through it the loader in a browser. tests/web/run starts this.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { ISOLATION, serve } from '../../examples/web/server.mjs';
import { ROOT, browser } from './browser.mjs';

/** @import { BrowserContextOptions, Page } from '../../target/ci-javascript/node_modules/playwright-core/index.js' */

const SCREENSHOTS = path.join(ROOT, 'target/web');
const PHOTO = path.join(ROOT, 'examples/images/pictures/nv12_letterbox608.jpg');
const DESKTOP = { viewport: { width: 1280, height: 720 } };
const PHONE = { viewport: { width: 360, height: 740 }, deviceScaleFactor: 2, isMobile: true, hasTouch: true };
/** One stroke for each, in hundredths of the pad. @type {Record<number, number[][]>} */
const DIGITS = {
  0: [[50, 12], [32, 25], [28, 50], [34, 78], [50, 88], [66, 76], [72, 50], [66, 24], [50, 12]],
  1: [[50, 12], [50, 88]],
  2: [[30, 26], [42, 14], [60, 16], [64, 34], [50, 62], [32, 84], [76, 86]],
  3: [[30, 18], [52, 12], [64, 26], [46, 46], [68, 58], [68, 80], [50, 88], [30, 84]],
  6: [[58, 12], [38, 30], [30, 62], [40, 86], [62, 86], [70, 68], [56, 54], [32, 62]],
};

/**
 * Runs a test on the loaded page. The page must throw nothing.
 * @param {string} name
 * @param {{ headers?: Record<string, string>, device?: BrowserContextOptions }} setting
 * @param {(page: Page) => Promise<void>} body
 */
function onPage(name, { headers = ISOLATION, device = DESKTOP }, body) {
  test(name, async () => {
    const server = await serve(0, headers);
    const page = await browser.newPage(device);
    /** @type {Error[]} */
    const errors = [];
    page.on('pageerror', error => errors.push(error));
    try {
      await page.goto(server.url);
      await page.getByText('The pad is empty.').waitFor();
      await page.getByText('256 × 192 pixels took').waitFor();
      await body(page);
      assert.deepEqual(errors, []);
    } finally {
      await page.close();
      server.close();
    }
  });
}

/**
 * @param {Page} page
 * @param {number} digit
 */
async function strokeOf(page, digit) {
  const box = await page.locator('#pad').boundingBox();
  assert(box);
  return DIGITS[digit].map(([x, y]) => ({ x: box.x + (box.width * x) / 100, y: box.y + (box.height * y) / 100 }));
}

/** @param {Page} page */
const verdict = page => page.locator('#verdict').textContent();
/** @param {Page} page */
const cartoon = page => page.locator('#after').evaluate(canvas => /** @type {HTMLCanvasElement} */ (canvas).toDataURL());

/** @param {Page} page */
async function choosePhoto(page) {
  await page.locator('#file').setInputFiles(PHOTO);
  await page.getByText('608 × 608 pixels took').waitFor();
}

onPage('digits that are drawn with a mouse are recognised', {}, async page => {
  for (const digit of Object.keys(DIGITS).map(Number)) {
    await page.getByRole('button', { name: 'Clear' }).click();
    assert.equal(await verdict(page), 'The pad is empty.');
    for (const [position, { x, y }] of (await strokeOf(page, digit)).entries()) {
      await page.mouse.move(x, y);
      if (position === 0) await page.mouse.down();
    }
    await page.mouse.up();
    assert.equal(await verdict(page), `That looks like a ${digit}.`);
  }
  await page.screenshot({ path: path.join(SCREENSHOTS, 'desktop.png'), fullPage: true });
});

onPage('it fits a phone, and takes a finger', { device: PHONE }, async page => {
  const protocol = await page.context().newCDPSession(page);
  for (const [position, point] of (await strokeOf(page, 3)).entries()) {
    await protocol.send('Input.dispatchTouchEvent', { type: position ? 'touchMove' : 'touchStart', touchPoints: [point] });
  }
  await protocol.send('Input.dispatchTouchEvent', { type: 'touchEnd', touchPoints: [] });
  await page.getByText('That looks like a 3.').waitFor();
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
  await page.screenshot({ path: path.join(SCREENSHOTS, 'phone.png'), fullPage: true });
});

onPage('the keyboard alone can do everything', { device: { ...DESKTOP, colorScheme: 'dark' } }, async page => {
  const press = async (/** @type {string[]} */ ...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press('Tab', 'Space', ...Array(10).fill('ArrowDown'));
  assert.equal(await verdict(page), 'That looks like a 1.');
  await page.screenshot({ path: path.join(SCREENSHOTS, 'keyboard.png'), fullPage: true });
  await press('Tab', 'Enter');
  assert.equal(await verdict(page), 'The pad is empty.');

  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), press('Tab', 'Enter')]);
  await chooser.setFiles(PHOTO);
  await page.getByText('608 × 608 pixels took').waitFor();
  const before = await cartoon(page);
  await press('Tab', 'End');
  assert.notEqual(await cartoon(page), before);
});

onPage('a dropped picture is drawn, and another file is named', {}, async page => {
  const drop = (/** @type {string} */ name, /** @type {number[]} */ bytes) =>
    page.evaluate(
      file => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(file.bytes)], file.name));
        document.getElementById('drop')?.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }));
      },
      { name, bytes },
    );
  await drop('<b>notes.txt', [1, 2, 3]);
  await page.getByText('<b>notes.txt is not a picture').waitFor();
  await drop('square.png', [...fs.readFileSync(path.join(ROOT, 'examples/images/pictures/bilinear224.png'))]);
  await page.getByText('224 × 224 pixels took').waitFor();
});

/** The cartoon of the photograph, by the number of threads and the reason for that. @type {string[]} */
const cartoons = [];
for (const { name, headers, hasThreads } of [
  { name: 'an isolated page has threads', headers: ISOLATION, hasThreads: true },
  { name: 'another page has one, and the same result', headers: {}, hasThreads: false },
  {
    name: 'so has a page that forbids workers',
    headers: { ...ISOLATION, 'Content-Security-Policy': "worker-src 'none'" },
    hasThreads: false,
  },
]) {
  onPage(name, { headers }, async page => {
    const cores = await page.evaluate(() => navigator.hardwareConcurrency);
    assert.match(await page.locator('#engine').innerText(), hasThreads && cores > 1 ? /\d threads/ : /one thread/);
    await choosePhoto(page);
    cartoons.push(await cartoon(page));
    assert(cartoons.at(-1) === cartoons[0]);
  });
}

onPage('a model that has no work to share starts no workers', {}, async page => {
  const loader = new URL('models/digits.mjs', page.url()).href;
  assert.equal(await page.evaluate(async url => (await (await import(url)).load()).threads, loader), 1);
});

onPage('the loader works in a worker, with workers of its own', {}, async page => {
  const outcome = await page.evaluate(() => {
    const code = `import { load } from '${new URL('models/cartoon.mjs', location.href)}';
      const photo = { type: 'uint8', data: new Uint8Array(640 * 480 * 4).map((_, at) => at * at / 4096), dims: [480, 640, 4] };
      const results = [];
      for (const options of [{ threads: 1 }, { threads: 3 }, { threads: 3, cpu: 'simd128' }]) {
        const session = await load(options);
        const { cartoon } = await session.run({ photo, edge: { type: 'uint8', data: Uint8Array.of(90), dims: [] } });
        results.push({ threads: session.threads, hash: cartoon.data.reduce((hash, byte) => (hash * 31 + byte) % 1e9, 0) });
        await session.release();
      }
      postMessage(results);`;
    const worker = new Worker(URL.createObjectURL(new Blob([code], { type: 'text/javascript' })), { type: 'module' });
    return new Promise((resolve, reject) => {
      worker.addEventListener('message', ({ data }) => resolve(data));
      worker.addEventListener('error', ({ message }) => reject(new Error(message)));
    });
  });
  const { hash } = outcome[0];
  assert.deepEqual(outcome, [{ threads: 1, hash }, { threads: 3, hash }, { threads: 3, hash }]);
});

test('a model that is missing is reported in the page', async () => {
  const server = await serve(0, {});
  const page = await browser.newPage();
  try {
    await page.route('**/digits.wasm', route => route.fulfill({ status: 404 }));
    await page.goto(server.url);
    await page.getByText(/did not load: .*digits.wasm could not be fetched: the status is 404/).waitFor();
  } finally {
    await page.close();
    server.close();
  }
});
