// Loads and runs a model that olc has compiled to WebAssembly. It is generated: do not edit it.

/** @import { Description, LoadOptions, RunOptions, Source, Tensor } from './MODEL.d.ts' */

// Bundlers know this form, and copy the file that it names.
const modelFile = () => new URL('./MODEL.wasm', import.meta.url);
/** @type {() => URL | undefined} */
const weightsFile = () => undefined;

