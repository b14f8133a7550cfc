// Loaded before a server that would listen on every interface: gives it a free loopback port, and prints that.

import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function (...args) {
  this.on("listening", () => console.log(`port ${this.address().port}`));
  return listen.call(this, 0, "127.0.0.1", args.at(-1));
};
