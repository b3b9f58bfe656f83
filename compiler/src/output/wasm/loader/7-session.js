const MAX_PAGES = 1 << 16;

class Session {
  /** @type {Runner | undefined} */
  #runner;

  /**
   * @param {Runner} runner
   * @param {string} cpu
   */
  constructor(runner, cpu) {
    this.#runner = runner;
    this.cpu = cpu;
    this.threads = runner.loaded.pool.threads;
    this.description = runner.description;
    this.inputNames = runner.description.inputs.map(port => port.name);
    this.outputNames = runner.description.outputs.map(port => port.name);
    if (this.threads > 1) ABANDONED.register(this, runner.loaded.pool, this);
  }

  /**
   * @param {Record<string, Tensor>} feeds
   * @param {readonly string[] | RunOptions} [fetches]
   * @param {RunOptions} [options]
   */
  async run(feeds, fetches, options) {
    const runner = this.#runner;
    if (!runner) throw new Error('the session has been released');
    if (typeof feeds !== 'object' || !feeds) throw new TypeError('run takes an object with a tensor for each input');
    const { inputs, declared } = runner.description;
    // The file may have inputs that the chosen outputs do not need.
    const unneeded = (declared?.inputs ?? []).filter(input => !input.value).map(input => input.name);
    const unknown = Object.keys(feeds).find(name => !this.inputNames.includes(name) && !unneeded.includes(name));
    if (unknown !== undefined) {
      throw new TypeError(`the model has no input "${unknown}": it takes ${JSON.stringify(this.inputNames)}`);
    }
    const names = fetchedNames(fetches, this.outputNames);
    const wanted = names.map(name => {
      if (this.outputNames.includes(name)) return this.outputNames.indexOf(name);
      throw new TypeError(`the model has no output "${name}": it gives ${JSON.stringify(this.outputNames)}`);
    });
    const { seed } = options ?? /** @type {RunOptions | undefined} */ (fetches) ?? {};
    const given = inputs.map(port => toFeed(port, Object.hasOwn(feeds, port.name) ? feeds[port.name] : undefined));
    const outputs = runner.run(given, wanted, BigInt(seed ?? 0));
    return Object.fromEntries(names.map((name, position) => [name, outputs[position]]));
  }

  async release() {
    ABANDONED.unregister(this);
    this.#runner?.loaded.pool.stop();
    this.#runner = undefined;
  }
}

/**
 * The outputs that the second argument of `run` asks for, in either form that onnxruntime-web takes.
 * @param {readonly string[] | RunOptions | undefined} fetches
 * @param {string[]} all
 * @returns {string[]}
 */
function fetchedNames(fetches, all) {
  if (Array.isArray(fetches)) return fetches;
  const entries = Object.entries(fetches ?? {});
  const filled = entries.find(([name, value]) => all.includes(name) && value?.dims);
  if (filled) throw new TypeError(`run cannot write into a tensor that it is given for "${filled[0]}": pass null`);
  const names = entries.filter(([, value]) => value === null).map(([name]) => name);
  return names.length > 0 ? names : all;
}

/**
 * @param {number} bytes What it starts with.
 * @param {number} maxBytes
 * @param {boolean} shared
 */
function createMemory(bytes, maxBytes, shared) {
  if (!(maxBytes >= 0)) throw new RangeError(`maxMemory must be a number of bytes, not ${maxBytes}`);
  const initial = Math.ceil(bytes / PAGE_BYTES);
  // A phone may lack the addresses for all that is allowed.
  for (let maximum = Math.min(Math.floor(maxBytes / PAGE_BYTES), MAX_PAGES); maximum >= initial; maximum >>= 1) {
    try {
      return new WebAssembly.Memory({ initial, maximum, shared });
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
  }
  throw new RangeError(`there is no room for the ${inMiB(bytes)} of memory that the model needs`);
}

/** @param {LoadOptions} [options] */
export async function load({ source = modelFile(), weights, onProgress, signal, ...options } = {}) {
  // It is awaited later, and must not count as unhandled until then.
  Promise.resolve(weights).catch(() => {});
  const input = await openInput(source, signal);
  const inputs = [input];
  const closeInputs = () => Promise.all(inputs.map(each => each.close()));
  signal?.addEventListener('abort', closeInputs);
  /** @type {Pool | undefined} */
  let pool;
  /** @type {Promise<unknown> | undefined} */
  let starting;
  try {
    signal?.throwIfAborted();
    const head = await readHead(input);
    const { manifest } = head;
    const threads = await threadCount(manifest, options.threads);
    const variant = chooseVariant(head.variants, options.cpu);
    const weightsBytes = manifest.weightsFile?.bytes ?? 0;
    const poolAddress = manifest.heapStart + wholeLines(weightsBytes);
    const freeStart = poolAddress + Pool.bytes(threads);
    const memory = createMemory(freeStart, options.maxMemory ?? Infinity, threads > 1);
    const ownPool = (pool = new Pool(memory, poolAddress));

    const start = async () => {
      const module = await compile(head, variant, threads > 1);
      await ownPool.start(module, threads);
      return WebAssembly.instantiate(module, { env: { memory } });
    };
    const instantiating = start();
    starting = Promise.allSettled([instantiating]);

    let loaded = head.bytes;
    const total = head.bytes + manifest.dataBytes + weightsBytes;
    const advance = (/** @type {number} */ count) => {
      signal?.throwIfAborted();
      loaded += count;
      onProgress?.({ loaded, total });
    };
    advance(0);
    await fill(input, new Uint8Array(memory.buffer, manifest.dataAddress, manifest.dataBytes), advance);
    if (manifest.weightsFile) {
      const file = weights ?? weightsFile();
      if (!file) throw new TypeError('the model has its weights in a file of their own: give that as `weights`');
      inputs.push(await openInput(file, signal));
      signal?.throwIfAborted();
      const target = new Uint8Array(memory.buffer, manifest.heapStart, weightsBytes);
      await readWeights(inputs[1], manifest.weightsFile.header, target, advance);
    }
    return new Session(new Runner({ instance: await instantiating, memory, manifest, pool, freeStart }), variant.cpu);
  } catch (error) {
    await starting;
    pool?.stop();
    throw signal?.aborted ? signal.reason : error;
  } finally {
    signal?.removeEventListener('abort', closeInputs);
    await closeInputs();
  }
}
