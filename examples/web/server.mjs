// Serves this folder on this machine. Any server will do, but only one that sends these headers allows threads.
import fs from 'node:fs/promises';
import http from 'node:http';
import { extname } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ISOLATION = { 'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp' };
/** @type {Record<string, string>} */
const TYPES = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.mjs': 'text/javascript',
  '.wasm': 'application/wasm',
};

/**
 * @param {number} port 0 takes any that is free.
 * @param {Record<string, string>} headers
 * @returns {Promise<{ url: string, close(): void }>}
 */
export function serve(port, headers) {
  const server = http.createServer(async (request, response) => {
    try {
      // Parsing takes out each `..`, so the path stays in this folder.
      const path = new URL(request.url ?? '/', 'http://localhost').pathname.replace(/\/$/, '/index.html');
      const contents = await fs.readFile(new URL(`.${path}`, import.meta.url));
      response.writeHead(200, { ...headers, 'Content-Type': TYPES[extname(path)] ?? 'text/plain' }).end(contents);
    } catch {
      response.writeHead(404).end();
    }
  });
  return new Promise((resolve, reject) => {
    server.once('error', reject).listen(port, '127.0.0.1', () => {
      const address = /** @type {import('node:net').AddressInfo} */ (server.address());
      resolve({ url: `http://localhost:${address.port}/`, close: () => server.close() });
    });
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  console.log(`Open ${(await serve(Number(process.argv[2] ?? 8000), ISOLATION)).url}`);
}
