// A server on the official SDK that speaks only the revision of 2026-07-28.
// Usage: modern.mjs TOOLS_FOLDER stdio|http

import { createServer } from "node:http";
import { createRequire } from "node:module";
import { Readable } from "node:stream";

const [folder, transport] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const { McpServer, createMcpHandler, inputRequired, fromJsonSchema } = require("@modelcontextprotocol/server");
const text = (value) => ({ content: [{ type: "text", text: value }] });
const annotations = { readOnlyHint: true };

function make() {
  const server = new McpServer({ name: "modern", version: "1" });
  const inputSchema = fromJsonSchema({ type: "object", properties: { message: { type: "string", "x-mcp-header": "Message" } } });
  server.registerTool("echo", { annotations, inputSchema }, ({ message }) => text(`Echo: ${message}`));
  server.registerTool("book", { annotations }, ({ mcpReq }) => {
    if (mcpReq.inputResponses) return text(JSON.stringify(mcpReq.inputResponses.seats));
    const requestedSchema = { type: "object", properties: { count: { type: "integer", minimum: 1 } }, required: ["count"] };
    return inputRequired({ inputRequests: { seats: inputRequired.elicit({ message: "How many seats?", requestedSchema }) } });
  });
  return server;
}

if (transport === "stdio") {
  require("@modelcontextprotocol/server/stdio").serveStdio(make, { legacy: "reject" });
} else {
  const handler = createMcpHandler(make, { legacy: "reject" });
  createServer(async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? Readable.toWeb(request) : undefined;
    const answer = await handler.fetch(new Request(`http://${headers.host}${request.url}`, { method, headers, body, duplex: "half" }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    for await (const chunk of answer.body ?? []) response.write(chunk);
    response.end();
  }).listen(() => {});
}
