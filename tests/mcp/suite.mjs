// Loaded before the conformance suite, so that it runs on Node 20 and on a busy machine.

import fs from "node:fs";
import { Server } from "node:http";
import { register } from "node:module";

// With all scenarios at once, 5 s can pass between two requests, and a connection would close as it is being used.
const listen = Server.prototype.listen;
Server.prototype.listen = function (...args) {
  this.keepAliveTimeout = 0;
  return listen.apply(this, args);
};

// It imports this function of Node 22, though its client scenarios never call it.
if (!fs.globSync) {
  const url = 'data:text/javascript,export * from "node:fs"; export const globSync = undefined';
  const hook = `export const resolve = (name, context, next) =>
    name === "fs" && context.parentURL.includes("/conformance/") ? { shortCircuit: true, url: '${url}' } : next(name, context)`;
  register(`data:text/javascript,${encodeURIComponent(hook)}`);
}
