// A canvas that is drawn on with a mouse, a finger or the keyboard.
import { contextOf } from './page.js';

const STROKE = 26;
const KEY_STEP = 16;
/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * Returns the function that clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {HTMLElement} marker Shows where the pen is.
 * @param {() => void} changed
 */
export function makePad(canvas, marker, changed) {
  const context = contextOf(canvas);
  context.lineWidth = STROKE;
  context.lineCap = 'round';
  const pen = { x: canvas.width / 2, y: canvas.height / 4, isDown: false };

  /**
   * @param {number} x
   * @param {number} y
   * @param {boolean} isDown
   */
  function move(x, y, isDown) {
    if (isDown) {
      context.beginPath();
      // A line of no length would leave no dot.
      context.moveTo((pen.isDown ? pen.x : x) + 0.01, pen.isDown ? pen.y : y);
      context.lineTo(x, y);
      context.stroke();
      changed();
    }
    Object.assign(pen, { x, y, isDown });
    marker.style.left = `${(100 * x) / canvas.width}%`;
    marker.style.top = `${(100 * y) / canvas.height}%`;
    marker.classList.toggle('down', isDown);
  }

  const lift = () => move(pen.x, pen.y, false);

  function clear() {
    context.clearRect(0, 0, canvas.width, canvas.height);
    lift();
    changed();
  }

  /** @param {PointerEvent} event */
  function follow({ offsetX, offsetY }) {
    const scale = canvas.width / canvas.clientWidth;
    move(offsetX * scale, offsetY * scale, true);
  }

  canvas.addEventListener('pointerdown', event => {
    canvas.setPointerCapture(event.pointerId);
    lift();
    follow(event);
  });
  canvas.addEventListener('pointermove', event => canvas.hasPointerCapture(event.pointerId) && follow(event));
  canvas.addEventListener('lostpointercapture', lift);
  canvas.addEventListener('keydown', event => {
    const inside = (/** @type {number} */ position) => Math.min(Math.max(position, KEY_STEP), canvas.width - KEY_STEP);
    const arrow = ARROWS[event.key];
    if (arrow) move(inside(pen.x + arrow[0] * KEY_STEP), inside(pen.y + arrow[1] * KEY_STEP), pen.isDown);
    else if (event.key === ' ') move(pen.x, pen.y, !pen.isDown);
    else if (event.key === 'Delete' || event.key === 'Backspace') clear();
    else return;
    event.preventDefault();
  });
  lift();
  return clear;
}
