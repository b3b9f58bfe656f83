// Runs a model in Node, for web.py. Each line of input is a request in JSON, and each line of output its answer.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import readline from 'node:readline';
import { pathToFileURL } from 'node:url';

/** A tensor, with strings or else its bytes in base 64. @typedef {{ type: string, dims: number[], data: string | string[] }} Sent */
/** @typedef {{ type: string, dims: number[], data: any }} Tensor */

/** The others are bytes. @type {Record<string, any>} */
const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int2: Int8Array,
  int4: Int8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

/** @param {Sent} sent */
function decode({ type, dims, data }) {
  if (typeof data !== 'string') return { type, dims, data };
  return { type, dims, data: new (ARRAYS[type] ?? Uint8Array)(Uint8Array.from(Buffer.from(data, 'base64')).buffer) };
}

/** @param {Tensor} tensor */
function encode({ type, dims, data }) {
  if (type === 'string') return { type, dims, data };
  return { type, dims, data: Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString('base64') };
}

/**
 * @param {Record<string, any>} tensors
 * @param {(tensor: any) => any} change
 */
const mapped = (tensors, change) => Object.fromEntries(Object.entries(tensors).map(([name, each]) => [name, change(each)]));

/**
 * Imports an engine, and gives the function that loads the model in it.
 * @param {{ file: string, peer?: string, options: object }} request `peer` is the folder that has onnxruntime-web.
 */
async function engine({ file, peer, options }) {
  if (!peer) {
    const { load } = await import(pathToFileURL(file).href);
    return { load: () => load(options), toTensor: (/** @type {Tensor} */ tensor) => tensor };
  }
  const ort = createRequire(path.join(peer, 'package.json'))('onnxruntime-web');
  ort.env.wasm.numThreads = 1;
  const beside = [`${file}.data`].filter(fs.existsSync);
  const externalData = () => beside.map(name => ({ path: path.basename(name), data: fs.readFileSync(name) }));
  return {
    load: () => ort.InferenceSession.create(fs.readFileSync(file), { executionProviders: ['wasm'], externalData: externalData() }),
    toTensor: (/** @type {Tensor} */ { type, data, dims }) => new ort.Tensor(type, data, dims),
  };
}

/** @type {any} */
let session;
/** @type {Record<string, Tensor>} */
let feeds = {};
let toTensor = (/** @type {Tensor} */ tensor) => tensor;

/** @type {Record<string, (request: any) => Promise<unknown>>} */
const COMMANDS = {
  async load(request) {
    await session?.release();
    const imported = await engine(request);
    toTensor = imported.toTensor;
    const start = performance.now();
    session = await imported.load();
    return { seconds: (performance.now() - start) / 1e3, cpu: session.cpu, threads: session.threads };
  },
  async run(request) {
    feeds = mapped(request.feeds, sent => toTensor(decode(sent)));
    const start = performance.now();
    const outputs = await session.run(feeds);
    return { seconds: (performance.now() - start) / 1e3, outputs: mapped(outputs, encode) };
  },
  async repeat() {
    await session.run(feeds);
    return {};
  },
};

for await (const line of readline.createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  const answer = await COMMANDS[request.command](request).catch(error => ({ error: String(error) }));
  console.log(JSON.stringify(answer));
}
