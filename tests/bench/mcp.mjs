// The time of one call to server-everything's echo tool: through Papr's bridge, and through the official TypeScript client.
// Usage: node tests/bench/mcp.mjs [PAPR] [CALLS]. `./x tools` installs the server and the client.
//
// Papr's figure includes the hop from this script to `papr serve`, which a turn does not pay. That hop is also timed alone.

import { createRequire } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { serve } from "../mcp/papr.mjs";

const target = process.env.CARGO_TARGET_DIR ?? fileURLToPath(new URL("../../target", import.meta.url));
const program = resolve(process.argv[2] ?? `${target}/release/papr`);
const calls = Number(process.argv[3] ?? 5000);
const BATCH = 100;

const require = createRequire(`${target}/tools/`);
const { Client } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");
const command = `${target}/tools/node_modules/.bin/mcp-server-everything`;

const client = new Client({ name: "bench", version: "1" });
await client.connect(new StdioClientTransport({ command, stderr: "ignore" }));
await client.listTools();
const papr = serve(program);
await papr.call("mcp/add", { name: "everything", entry: { command } });
const session = (await papr.call("session/create")).session.id;

async function echo(call, message) {
  const { content } = await call({ message });
  if (content[0].text !== `Echo: ${message}`) throw new Error(`a wrong answer: ${content[0].text}`);
}
const ways = {
  official: (message) => echo((args) => client.callTool({ name: "echo", arguments: args }), message),
  papr: (message) => echo((args) => papr.call("tools/call", { session, name: "mcp__everything__echo", arguments: args }), message),
  hop: () => papr.call("session/cancel", { session }),
};

// Batches alternate, so that all meet the same machine. The first half warms both servers up.
const times = { official: [], papr: [], hop: [] };
for (let done = -calls; done < calls; done += BATCH) {
  for (const [name, call] of Object.entries(ways)) {
    for (let n = 0; n < BATCH; n++) {
      const start = performance.now();
      await call(`call ${done + n}`);
      if (done >= 0) times[name].push((performance.now() - start) * 1000);
    }
  }
}
await Promise.all([client.close(), papr.close()]);

const median = (name) => times[name].sort((a, b) => a - b)[times[name].length >> 1];
const official = median("official");
const row = (what, micros) => console.log(`${what.padEnd(36)}${micros.toFixed(0).padStart(6)} µs  ${(micros / official).toFixed(2)}×`);
console.log(`Median of ${calls} calls, and its ratio to the official client's (target: at most 1)`);
row("Official TypeScript client", official);
row("Papr, called through `papr serve`", median("papr"));
row("Papr, less that hop", median("papr") - median("hop"));
