// Runs a program for WASI in the current folder: wasi.mjs PROGRAM [ARGUMENT...].
import fs from 'node:fs';
import { WASI } from 'node:wasi';

const args = process.argv.slice(2);
const wasi = new WASI({ version: 'preview1', args, preopens: { '.': '.' } });
const { instance } = await WebAssembly.instantiate(fs.readFileSync(args[0]), { wasi_snapshot_preview1: wasi.wasiImport });
process.exitCode = wasi.start(instance);
