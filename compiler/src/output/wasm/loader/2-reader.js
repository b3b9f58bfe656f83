const IS_NODE = Boolean(/** @type {any} */ (globalThis).process?.versions?.node);
/** How much of a local file is read between two reports of progress. */
const PIECE_BYTES = 8 << 20;

/**
 * The name is no literal, so that bundlers for the browser pass over it.
 * @param {string} name
 * @returns {Promise<any>}
 */
const nodeModule = name => import(/* webpackIgnore: true */ /* @vite-ignore */ `${name}`);

/**
 * Bytes in order, from anywhere. `read` fills the start of its target and gives the count, or 0 at the end.
 * @typedef {{ name: string, read(target: Uint8Array): Promise<number>, close(): Promise<void> }} Input
 */

/**
 * @param {string} name
 * @param {ReadableStream<Uint8Array>} stream
 * @returns {Input}
 */
function streamInput(name, stream) {
  const reader = stream.getReader();
  /** @type {Uint8Array} */
  let rest = new Uint8Array();
  return {
    name,
    async read(target) {
      while (rest.length === 0) {
        const { value } = await reader.read();
        if (!value) return 0;
        rest = value;
      }
      const count = Math.min(rest.length, target.length);
      target.set(rest.subarray(0, count));
      rest = rest.subarray(count);
      return count;
    },
    close: () => reader.cancel().catch(() => {}),
  };
}

/**
 * @param {URL | string} path
 * @returns {Promise<Input>}
 */
async function fileInput(path) {
  const file = await (await nodeModule('node:fs/promises')).open(path);
  return {
    name: String(path),
    read: async target => (await file.read(target, 0, Math.min(target.length, PIECE_BYTES))).bytesRead,
    close: () => file.close(),
  };
}

/**
 * @param {Source} source
 * @param {AbortSignal} [signal]
 * @returns {Promise<Input>}
 */
async function openInput(source, signal) {
  let given = await source;
  if (typeof given === 'string' || given instanceof URL) {
    if (IS_NODE && String(given).startsWith('file:')) return fileInput(new URL(given));
    if (IS_NODE && !/^(https?|data|blob):/.test(String(given))) return fileInput(given);
    given = await fetch(given, { signal });
  }
  if (classOf(given) === 'ArrayBuffer') given = new Uint8Array(/** @type {ArrayBuffer} */ (given));
  if (ArrayBuffer.isView(given)) {
    const bytes = bytesOf(given);
    return streamInput('the file', new ReadableStream({ start: out => (out.enqueue(bytes), out.close()) }));
  }
  if (given instanceof Blob) return streamInput('the file', given.stream());
  if (!(given instanceof Response)) throw new TypeError('a source must be a URL, a Response, a Blob or bytes');
  const name = given.url || 'the file';
  if (!given.ok || !given.body) throw new Error(`${name} could not be fetched: the status is ${given.status}`);
  return streamInput(name, given.body);
}

/**
 * @param {Input} input
 * @param {Uint8Array} target
 * @param {(count: number) => void} [advance] Is told of each piece.
 */
async function fill(input, target, advance) {
  for (let done = 0; done < target.length; ) {
    const count = await input.read(target.subarray(done));
    if (count === 0) throw new Error(`${input.name} is cut short`);
    done += count;
    advance?.(count);
  }
}

/**
 * A name, unlike a class, is the same for a value from another frame.
 * @param {unknown} value
 */
const classOf = value => Object.prototype.toString.call(value).slice('[object '.length, -1);

/** @param {ArrayBufferView} view */
const bytesOf = view => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

