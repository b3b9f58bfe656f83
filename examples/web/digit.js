// Scores what is on the pad, with the network of examples/digits.
import { load } from './models/digits.mjs';
import { makePad } from './pad.js';
import { contextOf, element, loadShowing, say } from './page.js';

/** The network takes 8 by 8 cells, each of which counts the inked ones among 4 by 4 dots. */
const CELLS = 8;
const DOTS = 32;
/** The digits that it was trained on are as tall as the picture, and at most about this wide. */
const WIDEST = 22;
/** Their strokes are about this many dots thick, whatever their size was. */
const BLOT = 0.8;

const canvas = element('pad', HTMLCanvasElement);
const verdict = element('verdict', HTMLElement);
const rows = Array.from({ length: 10 }, (_, digit) => {
  const row = element('scores', HTMLElement).appendChild(document.createElement('li'));
  const [label, bar, percent] = ['label', 'bar', 'percent'].map(className =>
    row.appendChild(Object.assign(document.createElement('span'), { className })),
  );
  label.textContent = String(digit);
  return { row, bar, percent };
});

/** The drawing as the network takes it, unless there is none. */
function pixels() {
  const { data, width } = contextOf(canvas).getImageData(0, 0, canvas.width, canvas.height);
  const box = { left: Infinity, right: -1, top: Infinity, bottom: -1 };
  const inked = [];
  for (let at = 0; at < data.length / 4; at++) {
    if (data[4 * at + 3] < 128) continue;
    const point = { x: at % width, y: Math.floor(at / width) };
    inked.push(point);
    box.left = Math.min(box.left, point.x);
    box.right = Math.max(box.right, point.x + 1);
    box.top = Math.min(box.top, point.y);
    box.bottom = point.y + 1;
  }
  if (inked.length === 0) return undefined;
  const down = DOTS / (box.bottom - box.top);
  const across = Math.min(down, WIDEST / (box.right - box.left));
  const dots = new Set();
  for (const { x, y } of inked) {
    const row = Math.floor((y - box.top) * down);
    const column = (x - (box.left + box.right) / 2) * across + DOTS / 2;
    dots.add(row * DOTS + Math.floor(column - BLOT)).add(row * DOTS + Math.floor(column + BLOT));
  }
  const cells = new Float32Array(CELLS * CELLS);
  const cell = (/** @type {number} */ dot) => Math.floor((dot * CELLS) / DOTS);
  for (const dot of dots) cells[cell(Math.floor(dot / DOTS)) * CELLS + cell(dot % DOTS)]++;
  return cells;
}

const session = await loadShowing(load, verdict);

async function score() {
  const data = pixels();
  const outputs = data && (await session.run({ pixels: { type: 'float32', data, dims: [1, CELLS * CELLS] } }));
  const scores = outputs?.scores.data ?? new Float32Array(rows.length);
  const best = outputs ? scores.indexOf(Math.max(...scores)) : -1;
  rows.forEach(({ row, bar, percent }, digit) => {
    row.classList.toggle('best', digit === best);
    bar.style.setProperty('--score', `${100 * scores[digit]}%`);
    percent.textContent = `${Math.round(100 * scores[digit])}%`;
  });
  say(verdict, outputs ? `That looks like ${best === 8 ? 'an' : 'a'} ${best}.` : 'The pad is empty.');
}

element('clear', HTMLElement).addEventListener('click', makePad(canvas, element('pen', HTMLElement), score));
await score();
