// Calls f0, f1 and so on of a module, each as f(input, output), and writes their outputs one after another.
// The arguments are the module, the file of the input, and the size of each output. The input ends where the memory does.
import fs from 'node:fs';

const [moduleFile, inputFile, ...sizes] = process.argv.slice(2);
const PAGES = 1024;
const OUTPUT = 32 << 20;
const memory = new WebAssembly.Memory({ initial: PAGES, maximum: PAGES });
const { instance } = await WebAssembly.instantiate(fs.readFileSync(moduleFile), { env: { memory } });
const bytes = new Uint8Array(memory.buffer);
const input = fs.readFileSync(inputFile);
bytes.set(input, bytes.length - input.length);
const outputs = sizes.map((size, number) => {
  const output = bytes.subarray(OUTPUT, OUTPUT + Number(size)).fill(0x55);
  /** @type {Function} */ (instance.exports[`f${number}`])(bytes.length - input.length, OUTPUT);
  return output.slice();
});
process.stdout.write(Buffer.concat(outputs));
