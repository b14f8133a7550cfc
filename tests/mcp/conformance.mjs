// Papr as the client of a conformance scenario. This plays only the user, the browser and the model's choice of calls.
// Usage: conformance.mjs PAPR URL

import { serve } from "./papr.mjs";

const [program, url] = process.argv.slice(2);
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const MOST_LOGINS = 3;

// The user accepts, and leaves each field at its default, or else takes the first choice.
const papr = serve(program, ({ type, id, question }) => {
  if (type !== "question") return;
  const answers = question.question.includes("(blank for") ? [""] : [question.options[0]?.label ?? "text"];
  papr.call("question/answer", { session, id, answers });
});
const session = (await papr.call("session/create")).session.id;
await papr.call("session/subscribe", { session });

const oauth = {
  clientId: context.client_id,
  clientSecret: context.client_secret,
  clientMetadataUrl: "https://conformance-test.local/client-metadata.json",
};
await papr.call("mcp/add", { name: "s", entry: { url, oauth, permissionMode: "dangerous" } });

let logins = 0;
async function loggedIn(work) {
  try {
    return await work();
  } catch (error) {
    if (!error.message.includes("papr mcp login") || ++logins > MOST_LOGINS) throw error;
    await fetch(await papr.call("mcp/login", { name: "s" }));
    await papr.call("mcp/await_login", { name: "s" });
    return loggedIn(work);
  }
}

const call = (name, args) =>
  loggedIn(async () => {
    const output = await papr.call("tools/call", { session, name: `mcp__s__${name}`, arguments: args });
    const text = output.content.map((part) => part.text).join("\n");
    if (output.is_error) throw new Error(text);
    return text;
  });

async function use(tools) {
  for (const { name: whole, parameters } of tools) {
    const name = whole.replace("mcp__s__", "");
    if (name === "resources" || name === "prompts") {
      const first = (await call(name, {})).split(/: |\n| /)[0];
      if (first !== "(nothing)") await call(name, { [name === "prompts" ? "name" : "uri"]: first });
      continue;
    }
    const other = tools.find((tool) => tool.parameters.$defs)?.parameters;
    const samples = { number: 2, integer: 2, string: "text", boolean: true, object: other ?? {} };
    const sample = (key) => [key, samples[parameters.properties[key].type]];
    await call(name, Object.fromEntries((parameters.required ?? []).map(sample))).catch((error) => {
      console.error(error.message);
    });
  }
}

try {
  const tools = await loggedIn(() => papr.call("mcp/test", { name: "s" }));
  for (const given of context.toolCalls ?? []) await call(given.name, given.arguments);
  if (!context.toolCalls) await use(tools);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
await papr.close();
