// `node node.mjs FILE.wasm ROUNDS` runs a program under V8, in the current folder. The CPU time of the
// compilation and of the run go to the standard error, in milliseconds.

import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

function timed(work) {
  const start = process.cpuUsage();
  const result = work();
  const { user, system } = process.cpuUsage(start);
  console.error((user + system) / 1000);
  return result;
}

const args = process.argv.slice(2);
const bytes = readFileSync(args[0]);
const wasi = new WASI({ version: "preview1", args, preopens: { ".": "." }, returnOnExit: true });
const module = timed(() => new WebAssembly.Module(bytes));
const instance = new WebAssembly.Instance(module, wasi.getImportObject());
process.exitCode = timed(() => wasi.start(instance));
