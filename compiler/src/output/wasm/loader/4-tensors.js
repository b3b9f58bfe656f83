/** Its name in onnxruntime-web, its bits, and its array. @typedef {[string, number, any]} ElementType */

/** By ONNX's number. A string is a pointer in 64 bits. @type {Record<number, ElementType>} */
const ELEMENT_TYPES = {
  1: ['float32', 32, Float32Array],
  2: ['uint8', 8, Uint8Array],
  3: ['int8', 8, Int8Array],
  4: ['uint16', 16, Uint16Array],
  5: ['int16', 16, Int16Array],
  6: ['int32', 32, Int32Array],
  7: ['int64', 64, BigInt64Array],
  8: ['string', 64, Array],
  9: ['bool', 8, Uint8Array],
  10: ['float16', 16, /** @type {any} */ (globalThis).Float16Array ?? Uint16Array],
  11: ['float64', 64, Float64Array],
  12: ['uint32', 32, Uint32Array],
  13: ['uint64', 64, BigUint64Array],
  16: ['bfloat16', 16, Uint16Array],
  17: ['float8e4m3fn', 8, Uint8Array],
  18: ['float8e4m3fnuz', 8, Uint8Array],
  19: ['float8e5m2', 8, Uint8Array],
  20: ['float8e5m2fnuz', 8, Uint8Array],
  21: ['uint4', 4, Uint8Array],
  22: ['int4', 4, Int8Array],
  23: ['float4e2m1', 4, Uint8Array],
  24: ['float8e8m0', 8, Uint8Array],
  25: ['uint2', 2, Uint8Array],
  26: ['int2', 2, Int8Array],
  27: ['float6e2m3', 6, Uint8Array],
  28: ['float6e3m2', 6, Uint8Array],
};
const STRING_BYTES = 8;

/** An input, ready to be copied. @typedef {{ dims: readonly number[], bytes: Uint8Array, texts: Uint8Array[] }} Feed */

/**
 * Checks what the model cannot: that a tensor's parts agree.
 * @param {{ name: string, dtype: number }} port
 * @param {Tensor | undefined} tensor
 * @returns {Feed}
 */
function toFeed({ name, dtype }, tensor) {
  const refuse = (/** @type {string} */ problem) => new TypeError(`input "${name}" ${problem}`);
  if (tensor === undefined) throw refuse('is missing');
  const [type, bits, array] = ELEMENT_TYPES[dtype];
  const { data, dims } = tensor ?? {};
  if (!data || !Array.isArray(dims)) throw refuse('must be a tensor: { type, data, dims }');
  if (tensor.type !== type) throw refuse(`has the type ${tensor.type}, but must have ${type}`);
  if (!dims.every(size => Number.isSafeInteger(size) && size >= 0)) {
    throw refuse(`has the dims [${dims.join(', ')}], which must be whole numbers from 0 up`);
  }
  const given = classOf(data);
  const alternative = { uint8: 'Uint8ClampedArray', float16: 'Uint16Array' }[type];
  if (given !== array.name && given !== alternative) {
    throw refuse(`has data of the class ${given}, but ${type} needs ${array.name}`);
  }
  const count = dims.reduce((product, size) => product * size, 1);
  const length = bits < 8 ? Math.ceil((count * bits) / 8) : count;
  if (data.length !== length) {
    throw refuse(`has data of length ${data.length}, but the dims [${dims.join(', ')}] need ${length}`);
  }
  if (ArrayBuffer.isView(data)) return { dims, bytes: bytesOf(data), texts: [] };
  const encoder = new TextEncoder();
  const encode = (/** @type {unknown} */ text) => {
    if (typeof text !== 'string' || text.includes('\0')) throw refuse('must hold only strings, with no NUL');
    return encoder.encode(`${text}\0`);
  };
  return { dims, bytes: new Uint8Array(STRING_BYTES * count), texts: Array.from(data, encode) };
}

/**
 * @param {Uint8Array} memory
 * @param {number} address
 */
function readText(memory, address) {
  const start = address >>> 0;
  // A decoder takes no shared memory, and would drop a byte order mark.
  return new TextDecoder('utf-8', { ignoreBOM: true }).decode(memory.slice(start, memory.indexOf(0, start)));
}

/**
 * A copy of an output's elements.
 * @param {number} dtype
 * @param {Uint8Array} memory
 * @param {Uint8Array} bytes
 */
function toData(dtype, memory, bytes) {
  const array = ELEMENT_TYPES[dtype][2];
  const { buffer } = bytes.slice();
  if (array !== Array) return new array(buffer);
  return Array.from(new BigUint64Array(buffer), address => readText(memory, Number(address)));
}

