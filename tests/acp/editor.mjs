// An editor, on the protocol's official SDK. It drives `papr acp` and prints what it saw, as JSON.
// Usage: node editor.mjs SDK PAPR MCP_SERVER

import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";

const [sdk, papr, mcpServer] = process.argv.slice(2);
const { client, methods, ndJsonStream, PROTOCOL_VERSION } = await import(sdk);
const { session } = methods.agent;
const cwd = process.cwd();

async function connect(work) {
  const child = spawn(papr, ["acp"], { cwd: "/", stdio: ["pipe", "pipe", "inherit"] });
  const seen = { updates: [], permissions: [], onUpdate() {} };
  await client({ name: "editor" })
    .onNotification(methods.client.session.update, ({ params }) => {
      seen.updates.push(params.update);
      seen.onUpdate(params.update);
    })
    .onRequest(methods.client.session.requestPermission, ({ params }) => {
      seen.permissions.push(params);
      const { optionId } = params.options.find((option) => option.kind === "allow_once");
      return { outcome: { outcome: "selected", optionId } };
    })
    .connectWith(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (agent) => {
      await agent.request(methods.agent.initialize, { protocolVersion: PROTOCOL_VERSION });
      await work(agent, seen);
    });
  child.stdin.end();
  [seen.exit] = await once(child, "exit");
  return seen;
}

let sessionId;
const first = await connect(async (agent, seen) => {
  const mcpServers = [{ name: "given", command: process.execPath, args: [mcpServer, cwd], env: [] }];
  ({ sessionId, modes: seen.modes } = await agent.request(session.new, { cwd, mcpServers }));
  const prompt = (...blocks) => agent.request(session.prompt, { sessionId, prompt: blocks });
  const text = (words) => ({ type: "text", text: words });
  const attached = { type: "resource", resource: { uri: "file:///notes.md", text: "unsaved text" } };
  seen.stops = [await prompt(text("Tidy up, as in "), attached)];

  await agent.request(session.setMode, { sessionId, modeId: "plan" });
  seen.onUpdate = (update) => update.content?.text === "Stalling" && agent.notify(session.cancel, { sessionId });
  seen.stops.push(await prompt(text("Now plan")));
  seen.failure = await prompt(text("Fail")).catch((error) => error.message);
});
const second = await connect(async (agent, seen) => {
  ({ sessions: seen.sessions } = await agent.request(session.list, { cwd }));
  ({ modes: seen.modes } = await agent.request(session.load, { sessionId, cwd, mcpServers: [] }));
});
console.log(JSON.stringify({ first, second }));
