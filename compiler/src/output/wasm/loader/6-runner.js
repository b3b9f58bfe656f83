const PAGE_BYTES = 1 << 16;
const LINE_BYTES = 64;
const MAX_RANK = 8;
const STATUS = { ok: 0, grow: 1 };

/** The structs of olc_abi.h, where pointers have 32 bits. A tensor starts with its buffer. */
const BUFFER = { bytes: 12, data: 0, capacity: 4, needed: 8 };
const TENSOR = { bytes: 88, dtype: 12, rank: 16, shape: 24 };
const CONTEXT = { bytes: 32, size: 0, executor: 4, weights: 8, weightsSize: 12, seed: 16 };

/** @param {number} bytes */
const wholeLines = bytes => Math.ceil(bytes / LINE_BYTES) * LINE_BYTES;
/** @param {number} bytes */
const inMiB = bytes => `${Math.ceil(bytes / 2 ** 20)} MiB`;

/**
 * @typedef {object} Loaded
 * @property {WebAssembly.Instance} instance
 * @property {WebAssembly.Memory} memory
 * @property {Manifest} manifest
 * @property {Pool} pool
 * @property {number} freeStart Runs have the memory from here on.
 */

/** Calls a model through its C interface. Each run lays out the free memory anew, so nothing is ever freed. */
class Runner {
  /** @param {Loaded} loaded */
  constructor(loaded) {
    this.loaded = loaded;
    /** @type {Description} */
    this.description = JSON.parse(readText(this.bytes(), this.call('describe')));
    /** What earlier runs needed for each output, and then for the workspace. */
    this.capacities = Array.from({ length: this.description.outputs.length + 1 }, () => 0);
  }

  bytes() {
    return new Uint8Array(this.loaded.memory.buffer);
  }

  /**
   * @param {string} name
   * @param {number[]} args
   * @returns {number}
   */
  call(name, ...args) {
    const { instance, manifest } = this.loaded;
    return /** @type {Function} */ (instance.exports[`${manifest.name}_${name}`])(...args);
  }

  /**
   * Whether the memory has, or can be given, so many bytes.
   * @param {number} end
   */
  reserve(end) {
    const { memory } = this.loaded;
    try {
      if (end > memory.buffer.byteLength) memory.grow(Math.ceil((end - memory.buffer.byteLength) / PAGE_BYTES));
      return true;
    } catch {
      return false;
    }
  }

  /**
   * The address of each part of a call.
   * @param {Feed[]} feeds
   */
  layOut(feeds) {
    let end = this.loaded.freeStart;
    const take = (/** @type {number} */ bytes) => {
      const start = end;
      end += wholeLines(bytes);
      return start;
    };
    const textBytes = (/** @type {Feed} */ feed) => feed.texts.reduce((sum, text) => sum + text.length, 0);
    return {
      context: take(CONTEXT.bytes),
      inputs: take(TENSOR.bytes * feeds.length),
      // The workspace's buffer stands where one more output would.
      outputs: take(TENSOR.bytes * this.capacities.length),
      feeds: feeds.map(feed => take(feed.bytes.length + textBytes(feed))),
      buffers: this.capacities.map(take),
      end: take(0) + LINE_BYTES,
    };
  }

  /**
   * @param {Feed[]} feeds
   * @param {ReturnType<Runner['layOut']>} places
   * @param {bigint} seed
   */
  writeArguments(feeds, places, seed) {
    const { manifest, pool } = this.loaded;
    const memory = this.bytes();
    const view = new DataView(memory.buffer);
    const set = (/** @type {number} */ address, /** @type {number} */ word) => view.setUint32(address, word, true);
    memory.fill(0, places.context, places.context + CONTEXT.bytes);
    set(places.context + CONTEXT.size, CONTEXT.bytes);
    set(places.context + CONTEXT.executor, pool.threads > 1 ? pool.address : 0);
    set(places.context + CONTEXT.weights, manifest.heapStart);
    set(places.context + CONTEXT.weightsSize, manifest.weightsFile?.bytes ?? 0);
    view.setBigUint64(places.context + CONTEXT.seed, seed, true);
    feeds.forEach(({ dims, bytes, texts }, position) => {
      const tensor = places.inputs + TENSOR.bytes * position;
      const data = places.feeds[position];
      set(tensor + BUFFER.data, data);
      set(tensor + BUFFER.capacity, bytes.length);
      set(tensor + TENSOR.dtype, this.description.inputs[position].dtype);
      set(tensor + TENSOR.rank, dims.length);
      dims.slice(0, MAX_RANK).forEach((size, axis) => view.setBigInt64(tensor + TENSOR.shape + 8 * axis, BigInt(size), true));
      memory.set(bytes, data);
      let next = data + bytes.length;
      texts.forEach((text, index) => {
        set(data + STRING_BYTES * index, next);
        memory.set(text, next);
        next += text.length;
      });
    });
    this.capacities.forEach((capacity, position) => {
      const buffer = places.outputs + TENSOR.bytes * position;
      set(buffer + BUFFER.data, places.buffers[position]);
      set(buffer + BUFFER.capacity, capacity);
      set(buffer + BUFFER.needed, 0);
    });
  }

  /**
   * @param {number} tensor Its address.
   * @returns {Tensor}
   */
  readOutput(tensor) {
    const memory = this.bytes();
    const view = new DataView(memory.buffer);
    const get = (/** @type {number} */ offset) => view.getUint32(tensor + offset, true);
    const size = (/** @type {number} */ axis) => Number(view.getBigInt64(tensor + TENSOR.shape + 8 * axis, true));
    const bytes = memory.subarray(get(BUFFER.data), get(BUFFER.data) + get(BUFFER.needed));
    return {
      type: ELEMENT_TYPES[get(TENSOR.dtype)][0],
      data: toData(get(TENSOR.dtype), memory, bytes),
      dims: Array.from({ length: get(TENSOR.rank) }, (_, axis) => size(axis)),
    };
  }

  /**
   * @param {Feed[]} feeds
   * @param {number[]} wanted The positions of the outputs to copy.
   * @param {bigint} seed
   */
  run(feeds, wanted, seed) {
    let hasLeftovers = this.capacities.some(capacity => capacity > 0);
    for (;;) {
      const places = this.layOut(feeds);
      if (!this.reserve(places.end)) {
        this.capacities.fill(0);
        if (!hasLeftovers) throw new RangeError(`the memory cannot grow to the ${inMiB(places.end)} that this run needs`);
        // Some of that room may have been for other inputs.
        hasLeftovers = false;
        continue;
      }
      this.writeArguments(feeds, places, seed);
      const output = (/** @type {number} */ position) => places.outputs + TENSOR.bytes * position;
      const status = this.call('run', places.inputs, output(0), output(this.capacities.length - 1), places.context);
      if (status === STATUS.ok) return wanted.map(position => this.readOutput(output(position)));
      if (status !== STATUS.grow) throw new Error(readText(this.bytes(), this.call('message', status)));
      const view = new DataView(this.loaded.memory.buffer);
      const needed = (/** @type {number} */ position) => view.getUint32(output(position) + BUFFER.needed, true);
      this.capacities = this.capacities.map((capacity, position) => Math.max(capacity, needed(position)));
    }
  }
}

