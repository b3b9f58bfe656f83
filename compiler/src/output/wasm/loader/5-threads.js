/** The pool's size, and the offsets of the fields that the loader sets. */
const POOL = { bytes: 256, workers: 0, run: 4, epoch: 192, stop: 200 };
/** The pool's `run` is the first function in the module's table. */
const POOL_RUN_POINTER = 1;
const STACK_BYTES = 1 << 16;
/** More seldom help, since a phone's other cores are slow. */
const USUAL_THREADS = 4;
const MAX_THREADS = 256;

/** What a worker does with its one message. It is text, so that no bundler rewrites it. */
const SERVE = `({ module, memory, stack, pool, worker }, ready) => {
  const { exports } = new WebAssembly.Instance(module, { env: { memory } });
  exports.__stack_pointer.value = stack;
  ready();
  exports['olc.pool_serve'](pool, worker);
}`;

/** @typedef {{ module: WebAssembly.Module, memory: WebAssembly.Memory, stack: number, pool: number, worker: number }} Job */

/**
 * How many threads to try for.
 * @param {Manifest} manifest
 * @param {number} [wanted]
 */
async function threadCount({ parallel }, wanted) {
  if (wanted !== undefined && !(Number.isInteger(wanted) && wanted >= 0 && wanted <= MAX_THREADS)) {
    throw new RangeError(`threads must be a whole number from 0 to ${MAX_THREADS}, not ${wanted}`);
  }
  if (wanted === undefined && (IS_NODE || !parallel)) return 1;
  if (!IS_NODE && !(globalThis.crossOriginIsolated && globalThis.Worker)) return 1;
  if (wanted) return wanted;
  /** @type {number} */
  const cores = IS_NODE ? (await nodeModule('node:os')).availableParallelism() : navigator.hardwareConcurrency;
  return Math.min(cores, wanted === undefined ? USUAL_THREADS : MAX_THREADS);
}

/**
 * Settles once the worker is serving, or has failed to start.
 * @param {Job} job
 */
async function startWorker(job) {
  if (IS_NODE) {
    const { Worker } = await nodeModule('node:worker_threads');
    const code = `import('node:worker_threads').then(t => (${SERVE})(t.workerData, () => t.parentPort.postMessage(0)))`;
    const worker = new Worker(code, { eval: true, workerData: job });
    await new Promise((resolve, reject) => worker.once('message', resolve).once('error', reject));
    worker.unref();
    return;
  }
  const code = `onmessageerror = () => { throw 0; }; onmessage = ({ data }) => { (${SERVE})(data, () => postMessage(0)); close(); }`;
  const url = URL.createObjectURL(new Blob([code], { type: 'text/javascript' }));
  try {
    const worker = new Worker(url);
    await new Promise((resolve, reject) => {
      worker.addEventListener('message', resolve);
      worker.addEventListener('error', event => (event.preventDefault(), reject(event)));
      worker.postMessage(job);
    });
  } finally {
    URL.revokeObjectURL(url);
  }
}

/** An `olc_executor` in a model's memory, and its workers. Their stacks follow it. */
class Pool {
  /** The calling one included. */
  threads = 1;

  /**
   * @param {WebAssembly.Memory} memory
   * @param {number} address
   */
  constructor(memory, address) {
    this.memory = memory;
    this.address = address;
  }

  /** @param {number} threads */
  static bytes = threads => POOL.bytes + (threads - 1) * STACK_BYTES;

  /** @param {number} offset */
  field(offset) {
    return new Int32Array(this.memory.buffer, this.address + offset, 1);
  }

  /**
   * If the page refuses any worker, the calling thread works alone.
   * @param {WebAssembly.Module} module
   * @param {number} threads
   */
  async start(module, threads) {
    const { memory, address: pool } = this;
    this.field(POOL.workers)[0] = threads;
    this.field(POOL.run)[0] = POOL_RUN_POINTER;
    const workers = Array.from({ length: threads - 1 }, (_, position) => position + 1);
    const starts = workers.map(worker => startWorker({ module, memory, pool, worker, stack: pool + Pool.bytes(worker + 1) }));
    this.threads = threads;
    if ((await Promise.allSettled(starts)).some(({ status }) => status === 'rejected')) this.stop();
  }

  stop() {
    if (this.threads === 1) return;
    this.threads = 1;
    Atomics.store(this.field(POOL.stop), 0, 1);
    Atomics.add(this.field(POOL.epoch), 0, 1);
    Atomics.notify(this.field(POOL.epoch), 0);
  }
}

/** Stops the workers of a session that is dropped without being released. */
const ABANDONED = new FinalizationRegistry((/** @type {Pool} */ pool) => pool.stop());

