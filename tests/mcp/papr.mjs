// A client of `papr serve`, with a fresh home and workspace.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export function serve(program, onEvent = () => {}) {
  const root = mkdtempSync(join(tmpdir(), "papr-mcp-"));
  const cwd = join(root, "workspace");
  mkdirSync(cwd);
  const env = { PATH: process.env.PATH, HOME: root, PAPR_HOME: join(root, "papr") };
  const child = spawn(program, ["serve"], { cwd, env, stdio: ["pipe", "pipe", "inherit"] });
  const waiting = new Map();
  let lastId = 0;
  createInterface({ input: child.stdout }).on("line", (line) => {
    const { id, result, error, params } = JSON.parse(line);
    if (params) return onEvent(params.event);
    const { resolve, reject } = waiting.get(id);
    waiting.delete(id);
    return error ? reject(new Error(error.message)) : resolve(result);
  });
  return {
    call: (method, params = {}) =>
      new Promise((resolve, reject) => {
        waiting.set(++lastId, { resolve, reject });
        child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: lastId, method, params })}\n`);
      }),
    async close() {
      child.stdin.end();
      await once(child, "exit");
      rmSync(root, { recursive: true });
    },
  };
}
