const FORMAT_VERSION = 1;
/** The start of any module. */
const PREAMBLE = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
/** The name of the file's first section, after its length. */
const SECTION_NAME = [3, 0x6f, 0x6c, 0x63];
const SHARED_FLAG = 2;

/**
 * @typedef {{ cpu: string, probeBytes: number, deflatedBytes: number, moduleBytes: number, memoryFlags: number }} VariantEntry
 * @typedef {VariantEntry & { probe: Uint8Array<ArrayBuffer>, deflated: Uint8Array<ArrayBuffer> }} Variant
 * @typedef {object} Manifest
 * @property {number} version
 * @property {string} name
 * @property {VariantEntry[]} variants
 * @property {number} codeBytes
 * @property {number} dataHeaderBytes
 * @property {number} dataBytes
 * @property {number} dataAddress
 * @property {number} heapStart
 * @property {{ bytes: number, header: number[] } | null} weightsFile
 * @property {boolean} parallel
 * @typedef {{ manifest: Manifest, variants: Variant[], code: Uint8Array<ArrayBuffer>, bytes: number }} Head
 */

/**
 * Reads all that comes before the data.
 * @param {Input} input
 * @returns {Promise<Head>}
 */
async function readHead(input) {
  let bytes = 0;
  const take = async (/** @type {number} */ count) => {
    const target = new Uint8Array(count);
    await fill(input, target);
    bytes += count;
    return target;
  };
  const expect = async (/** @type {number[]} */ wanted) => {
    if ((await take(wanted.length)).some((byte, position) => byte !== wanted[position])) {
      throw new Error(`${input.name} is not a .wasm file as olc writes it`);
    }
  };
  const number = async () => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const [byte] = await take(1);
      value += (byte % 128) * scale;
      if (byte < 128) return value;
    }
  };
  await expect([...PREAMBLE, 0]);
  await number();
  await expect(SECTION_NAME);
  /** @type {Manifest} */
  const manifest = JSON.parse(new TextDecoder().decode(await take(await number())));
  if (manifest.version !== FORMAT_VERSION) {
    throw new Error(
      `${input.name} has version ${manifest.version} of the format, and this loader reads version ` +
        `${FORMAT_VERSION}: use the loader that was written with it`,
    );
  }
  const variants = [];
  for (const entry of manifest.variants) {
    variants.push({ ...entry, probe: await take(entry.probeBytes), deflated: await take(entry.deflatedBytes) });
  }
  const code = await take(manifest.codeBytes);
  await take(manifest.dataHeaderBytes);
  return { manifest, variants, code, bytes };
}

/**
 * Fills `target` from a weights file, which is refused at its header if it is not the model's.
 * @param {Input} input
 * @param {number[]} header
 * @param {Uint8Array} target
 * @param {(count: number) => void} advance
 */
async function readWeights(input, header, target, advance) {
  await fill(input, target.subarray(0, header.length), advance);
  if (header.some((byte, position) => byte !== target[position])) {
    throw new Error(`${input.name} is not the weights file that was written with this model`);
  }
  await fill(input, target.subarray(header.length), advance);
}

/** @param {Variant} variant */
function canRun({ probe, deflatedBytes }) {
  if (!WebAssembly.validate(probe) || (deflatedBytes > 0 && !globalThis.DecompressionStream)) return false;
  const { missing } = new WebAssembly.Instance(new WebAssembly.Module(probe)).exports;
  return /** @type {() => number} */ (missing)() === 0;
}

/**
 * The best variant that this engine can run, or the one for `cpu`.
 * @param {Variant[]} variants
 * @param {string} [cpu]
 */
function chooseVariant(variants, cpu) {
  const allowed = variants.filter(variant => cpu === undefined || variant.cpu === cpu);
  const names = (/** @type {Variant[]} */ list) => list.map(variant => variant.cpu).join(', ');
  if (allowed.length === 0) throw new Error(`the model has no code for ${cpu}: it has ${names(variants)}`);
  const best = allowed.find(canRun);
  if (!best) throw new Error(`this engine cannot run the model's code, which is for ${names(allowed)}`);
  return best;
}

/**
 * @param {Head} head
 * @param {Variant} variant
 * @param {boolean} isShared Whether the memory is.
 */
async function compile(head, variant, isShared) {
  const stream =
    variant.deflatedBytes > 0
      ? new Blob([variant.deflated]).stream().pipeThrough(new DecompressionStream('deflate'))
      : new Blob([new Uint8Array(PREAMBLE), head.code]).stream();
  const input = streamInput('the code', stream);
  const bytes = new Uint8Array(variant.moduleBytes);
  await fill(input, bytes);
  if (isShared) bytes[variant.memoryFlags] |= SHARED_FLAG;
  return WebAssembly.compile(bytes);
}

