// Tests of the loader, in the folder where wasm/mod.rs has compiled their models. The argument names the one to run.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import os from 'node:os';
import { pathToFileURL } from 'node:url';
import vm from 'node:vm';

/** @param {string} [file] */
const loader = async (file = 'model.mjs') => (await import(pathToFileURL(file).href)).load;

/**
 * @param {number[]} dims
 * @param {ArrayLike<number>} values
 */
const floats = (dims, values) => ({ type: 'float32', data: Float32Array.from(values), dims });
/** @param {number[]} values */
const indices = (...values) => ({ type: 'int64', data: BigInt64Array.from(values, BigInt), dims: [values.length] });

/** @param {number} rows */
const ones = rows => floats([rows, 1], Array(rows).fill(1));

const TABLE = { type: 'int32', data: Int32Array.of(7, 0, 9, 0, 5), dims: [5] };

/** What `dense` of models.rs gives for a row of ones. @param {number} width */
function denseOfOnes(width) {
  const column = (/** @type {number} */ c) => Array.from({ length: width }, (_, k) => ((k + 2 * c) % 5) - 2);
  return floats([1, width], Array.from({ length: width }, (_, c) => Math.max(0, column(c).reduce((a, b) => a + b))));
}

/** @param {any} session */
async function assertDense(session) {
  const width = session.description.inputs[0].shape[1];
  assert.deepEqual(await session.run({ x: floats([1, width], Array(width).fill(1)) }), { y: denseOfOnes(width) });
}

/** @type {Record<string, () => Promise<void>>} */
const TESTS = {
  async tensors() {
    const session = await (await loader())();
    assert.deepEqual([session.inputNames, session.outputNames], [['table', 'places'], ['picked', 'found']]);
    const first = await session.run({ table: TABLE, places: indices(4, 1, 0) });
    const many = await session.run({ table: TABLE, places: indices(...Array(50_000).fill(2)) }, ['found']);
    assert.deepEqual(Object.keys(many), ['found']);
    assert.equal(many.found.data[49_999], 49_999n);
    assert.deepEqual((await session.run({ table: TABLE, places: indices() })).found.dims, [1, 0]);
    assert.deepEqual(Object.keys(await session.run({ table: TABLE, places: indices(0) }, { picked: null })), ['picked']);
    // Later runs have not touched it.
    assert.deepEqual(first, {
      picked: { type: 'int32', data: Int32Array.of(5, 0, 7), dims: [3] },
      found: { ...indices(0, 2), dims: [1, 2] },
    });
  },

  async refusals() {
    const session = await (await loader())();
    const good = { table: TABLE, places: indices(0) };
    /** @type {[any, RegExp][]} */
    const calls = [
      [{ ...good, places: indices(5) }, /Gather.*range/],
      [{ ...good, table: { ...TABLE, dims: [5, 1] } }, /input "table" has the wrong rank: its shape must be \[5\]/],
      [{ ...good, table: { ...TABLE, dims: [5, ...Array(11).fill(1)] } }, /wrong rank/],
      [{ ...good, table: { ...TABLE, dims: [6] } }, /length 5, but the dims \[6\] need 6/],
      [{ ...good, table: { ...TABLE, dims: [-5] } }, /whole numbers/],
      [{ ...good, table: floats([5], TABLE.data) }, /has the type float32, but must have int32/],
      [{ ...good, table: { ...TABLE, data: [7, 0, 9, 0, 5] } }, /Array, but int32 needs Int32Array/],
      [{ ...good, table: null }, /must be a tensor/],
      [{ table: TABLE }, /input "places" is missing/],
      [{ ...good, other: TABLE }, /no input "other"/],
      [undefined, /takes an object/],
    ];
    for (const [feeds, message] of calls) {
      await assert.rejects(session.run(feeds), message);
      assert.deepEqual((await session.run(good)).picked.data, Int32Array.of(7));
    }
    await assert.rejects(session.run(good, ['other']), /no output "other"/);
    await assert.rejects(session.run(good, { picked: TABLE }), /cannot write into a tensor/);
    await session.release();
    await assert.rejects(session.run(good), /released/);
  },

  async memory() {
    const load = await loader();
    await assert.rejects(load({ maxMemory: 1 << 16 }), /no room for the 2 MiB/);
    for (const threads of [1, 2]) {
      const session = await load({ maxMemory: 64 << 20, threads });
      const sizes = async (/** @type {number} */ first, /** @type {number} */ second) => {
        const { a, b } = await session.run({ x: ones(first), y: ones(second) });
        assert.deepEqual([a.dims, b.dims, a.data.at(-1), b.data.at(-1)], [[first, first], [second, second], 2, 2]);
      };
      for (const count of [5000, 2 ** 15 - 1, 2 ** 15, 2 ** 16 + 1]) {
        await assert.rejects(sizes(count, 1), /memory cannot grow|too large for any memory/);
        await sizes(2, 3);
      }
      // Each fits alone, but not beside the room that the other has had.
      await sizes(3200, 1);
      await sizes(1, 3200);
    }
  },

  async addresses() {
    const session = await (await loader())({ threads: 2 });
    const { b } = await session.run({ x: ones(23_171), y: ones(3) }, ['b']);
    assert.deepEqual(b, floats([3, 3], Array(9).fill(2)));
  },

  async sources() {
    const load = await loader();
    const bytes = fs.readFileSync('model.wasm');
    const server = http.createServer((request, response) => {
      response.writeHead(request.url === '/model' ? 200 : 404).end(bytes);
    });
    await new Promise(resolve => server.listen(0, '127.0.0.1', () => resolve(0)).unref());
    const url = `http://127.0.0.1:${/** @type {any} */ (server.address()).port}`;
    let sent = 0;
    const trickle = new ReadableStream({
      pull: out => (sent < bytes.length ? out.enqueue(bytes.subarray(sent, (sent += 7))) : out.close()),
    });
    const ofAnotherRealm = vm.runInNewContext('Uint8Array.from(bytes).buffer', { bytes });
    const whole = [undefined, 'model.wasm', bytes, Uint8Array.from(bytes).buffer, ofAnotherRealm, new Blob([bytes])];
    for (const source of [...whole, `${url}/model`, fetch(`${url}/model`), new Response(trickle)]) {
      /** @type {{ loaded: number, total: number }[]} */
      const reports = [];
      await assertDense(await load({ source, onProgress: (/** @type {any} */ report) => reports.push(report) }));
      assert(reports.length > 1 && reports.slice(1).every(({ loaded }, at) => loaded > reports[at].loaded));
      assert.equal(reports.at(-1)?.loaded, reports[0].total);
    }

    const versioned = Buffer.from(bytes.toString('latin1').replace('"version":1', '"version":2'), 'latin1');
    /** @type {[object, RegExp][]} */
    const failures = [
      [{ source: `${url}/other` }, /other could not be fetched: the status is 404/],
      [{ source: 'other.wasm' }, /ENOENT/],
      [{ source: Buffer.from('<!doctype html>') }, /not a .wasm file as olc writes it/],
      [{ source: versioned }, /version 2 of the format/],
      [{ source: bytes.subarray(0, 100) }, /cut short/],
      [{ source: bytes.subarray(0, -9000), threads: 2 }, /cut short/],
      [{ source: 5 }, /a source must be/],
      [{ signal: AbortSignal.abort() }, /abort/],
      [{ cpu: 'avx2' }, /no code for avx2: it has relaxed-simd, simd128/],
      [{ threads: -1 }, /threads must be/],
      [{ maxMemory: 'lots' }, /maxMemory must be/],
    ];
    for (const [options, message] of failures) await assert.rejects(load(options), message);
    const stopper = new AbortController();
    const stalled = new ReadableStream({ pull: () => void setTimeout(() => stopper.abort(), 10) });
    await assert.rejects(load({ source: new Response(stalled), signal: stopper.signal }), /abort/);
    server.closeAllConnections();
  },

  async standalone() {
    const module = new WebAssembly.Module(fs.readFileSync('model.wasm'));
    assert.deepEqual(WebAssembly.Module.imports(module).map(({ kind }) => kind), ['memory']);
    const memory = new WebAssembly.Memory({ initial: 100, maximum: 100 });
    const describe = /** @type {Function} */ (new WebAssembly.Instance(module, { env: { memory } }).exports.model_describe);
    assert.match(Buffer.from(memory.buffer, describe(), 200).toString(), /"inputs":\[\{"name":"x"/);
  },

  async weights() {
    const load = await loader('code/model.mjs');
    await assertDense(await load());
    await assertDense(await load({ weights: fs.readFileSync('data/my #1.weights') }));
    await assert.rejects(load({ weights: Buffer.alloc(9) }), /cut short/);
    const foreign = fs.readFileSync('data/my #1.weights');
    foreign[30] ^= 1;
    await assert.rejects(load({ weights: foreign }), /not the weights file that was written with this model/);
    await assert.rejects(load({ weights: Promise.reject(new Error('there is none')) }), /there is none/);
  },

  async threads() {
    const load = await loader();
    const image = floats([1, 32, 12, 12], Array.from({ length: 32 * 144 }, (_, at) => Math.sin(at)));
    const onEachCore = await load({ threads: 0 });
    assert.equal(onEachCore.threads, os.availableParallelism());
    await onEachCore.release();
    for (const cpu of [undefined, 'simd128']) {
      const alone = await load({ cpu });
      assert.equal(alone.threads, 1);
      const expected = await alone.run({ image, places: indices(3, 47) });
      for (const threads of [2, 5]) {
        // It is never released, and must not keep the process alive.
        const session = await load({ cpu, threads });
        assert.equal(session.threads, threads);
        await assert.rejects(session.run({ image, places: indices(3, 48) }), /Gather/);
        for (let round = 0; round < 60; round++) {
          // Now and then the workers get time to fall asleep.
          if (round % 10 === 0) await new Promise(resolve => setTimeout(resolve, 10));
          assert.deepEqual(await session.run({ image, places: indices(3, 47) }), expected);
        }
      }
    }
  },

  async names() {
    const [file] = fs.readdirSync('.').filter(name => name.endsWith('.mjs'));
    const session = await (await loader(file))();
    const text = { type: 'string', data: ['', '\ufeffé😀', '</script>'], dims: [3] };
    const outputs = await session.run(Object.fromEntries([['__proto__', text]]));
    assert.deepEqual(Object.entries(outputs), [['*/"\'`${x}\\', text]]);
    await assert.rejects(session.run({}), /input "__proto__" is missing/);
    await assert.rejects(session.run(Object.fromEntries([['__proto__', { ...text, data: ['', '', '\0'] }]])), /NUL/);
  },

  async seeds() {
    const session = await (await loader())();
    const draw = async (/** @type {object} */ options) => (await session.run({}, options)).noise.data;
    assert.deepEqual(await draw({}), await draw({ seed: 0 }));
    assert.deepEqual(await draw({ seed: 7 }), await draw({ seed: 7n }));
    assert.notDeepEqual(await draw({ seed: 7 }), await draw({ seed: 2n ** 40n + 7n }));
  },
};

await TESTS[process.argv[2]]();
