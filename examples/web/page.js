// What both halves of the page need of it.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function element(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return found;
}

/** @param {HTMLCanvasElement} canvas */
export const contextOf = canvas =>
  /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d', { willReadFrequently: true }));

/**
 * @param {HTMLElement} status
 * @param {string} text
 * @param {boolean} [isProblem]
 */
export function say(status, text, isProblem = false) {
  status.textContent = text;
  status.classList.toggle('problem', isProblem);
}

/**
 * Loads a model, and shows its progress or its failure in `status`.
 * @template T
 * @param {(options: { onProgress(progress: { loaded: number, total: number }): void }) => Promise<T>} load
 * @param {HTMLElement} status
 */
export async function loadShowing(load, status) {
  try {
    return await load({ onProgress: ({ loaded, total }) => say(status, `Loading… ${Math.round((100 * loaded) / total)}%`) });
  } catch (error) {
    say(status, `The model did not load: ${error instanceof Error ? error.message : error}.`, true);
    throw error;
  }
}
