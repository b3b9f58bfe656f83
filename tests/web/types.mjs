// Is only checked by tsc: the declarations that olc writes must accept right calls, and refuse wrong ones.
import { load } from '../../examples/web/models/digits.mjs';

const session = await load({ threads: 2, source: fetch('digits.wasm') });
const pixels = /** @type {const} */ ({ type: 'float32', data: new Float32Array(64), dims: [1, 64] });

/** @type {Float32Array} */
export const scores = (await session.run({ pixels }, ['scores'], { seed: 1n })).scores.data;

// @ts-expect-error An input is missing.
await session.run({});
// @ts-expect-error The array has another type.
await session.run({ pixels: { ...pixels, data: new Uint8Array(64) } });
// @ts-expect-error There is no such output.
await session.run({ pixels }, ['logits']);
