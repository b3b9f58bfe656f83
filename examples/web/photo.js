// Runs cartoon.toml on a photograph, and at first on the gallery's scene, which another pipeline draws.
import { load } from './models/cartoon.mjs';
import { load as loadScene } from './models/scene.mjs';
import { contextOf, element, loadShowing, say } from './page.js';

/** A phone's browser refuses a canvas of many more pixels. */
const LONGEST_SIDE = 4096;
/** An engine compiles code quickly at first and well later, so the time is the least of a few runs. */
const RUNS = 3;

const before = element('before', HTMLCanvasElement);
const after = element('after', HTMLCanvasElement);
const timing = element('timing', HTMLElement);
const ink = element('ink', HTMLInputElement);
const file = element('file', HTMLInputElement);
const zone = element('drop', HTMLElement);

const session = await loadShowing(load, timing);

/**
 * @param {HTMLCanvasElement} canvas
 * @param {ImageData} image
 */
function show(canvas, image) {
  canvas.width = image.width;
  canvas.height = image.height;
  contextOf(canvas).putImageData(image, 0, 0);
}

async function draw() {
  const { data, width, height } = contextOf(before).getImageData(0, 0, before.width, before.height);
  const run = () =>
    session.run({
      photo: { type: 'uint8', data, dims: [height, width, 4] },
      edge: { type: 'uint8', data: Uint8Array.of(255 - ink.valueAsNumber), dims: [] },
    });
  try {
    let least = Infinity;
    for (let round = 1; round <= RUNS; round++) {
      const start = performance.now();
      const { cartoon } = await run();
      least = Math.min(least, performance.now() - start);
      if (round === RUNS) show(after, new ImageData(new Uint8ClampedArray(cartoon.data.buffer), width, height));
    }
    say(timing, `${width} × ${height} pixels took ${least.toFixed(1)} ms.`);
  } catch (error) {
    say(timing, `The pipeline failed: ${error instanceof Error ? error.message : error}.`, true);
  }
}

/** @param {File | undefined} photo */
async function openPhoto(photo) {
  if (!photo) return;
  const bitmap = await createImageBitmap(photo).catch(() => undefined);
  if (!bitmap) return say(timing, `${photo.name} is not a picture that this browser can read.`, true);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  before.width = Math.ceil(bitmap.width * scale);
  before.height = Math.ceil(bitmap.height * scale);
  const context = contextOf(before);
  // The pipeline drops the alpha channel, so what is transparent needs a colour.
  context.fillStyle = 'white';
  context.fillRect(0, 0, before.width, before.height);
  context.drawImage(bitmap, 0, 0, before.width, before.height);
  bitmap.close();
  await draw();
}

async function drawScene() {
  const scene = await loadShowing(options => loadScene({ ...options, threads: 1 }), timing);
  const image = new ImageData(before.width, before.height);
  const blank = new Uint8Array(3 * image.width * image.height);
  const { boat } = await scene.run({ canvas: { type: 'uint8', data: blank, dims: [image.height, image.width, 3] } });
  await scene.release();
  image.data.forEach((_, at) => (image.data[at] = at % 4 === 3 ? 255 : boat.data[at - (at >> 2)]));
  show(before, image);
}

await drawScene();
const threads = session.threads === 1 ? 'one thread' : `${session.threads} threads`;
element('engine', HTMLElement).textContent = `The code is for ${session.cpu}, and runs on ${threads}.`;
element('choose', HTMLElement).addEventListener('click', () => file.click());
file.addEventListener('change', () => openPhoto(file.files?.[0]));
ink.addEventListener('input', draw);
// The whole page takes a drop, since a browser would leave it to show a file that missed.
document.addEventListener('dragover', event => {
  event.preventDefault();
  zone.classList.add('dropping');
});
document.addEventListener('dragleave', () => zone.classList.remove('dropping'));
document.addEventListener('drop', event => {
  event.preventDefault();
  zone.classList.remove('dropping');
  openPhoto(event.dataTransfer?.files[0]);
});
await draw();
