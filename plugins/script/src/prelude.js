// Sets up what a script can use, from the host's `call` and `print`, and gives the function that runs one.
(call, print) => {
  const show = (value) =>
    typeof value !== "object" || value instanceof Error
      ? String(value)
      : JSON.stringify(value, (_, inner) => (inner instanceof Map || inner instanceof Set ? [...inner] : inner));
  const log = (...values) => print(values.map(show).join(" "), false);
  globalThis.console = { log, info: log, warn: log, error: log, debug: log };
  globalThis.tools = new Proxy({}, { get: (_, name) => (args = {}) => call(name, JSON.stringify(args)) });
  const AsyncFunction = (async () => {}).constructor;
  return async (code) => {
    try {
      const result = await new AsyncFunction(code)();
      if (result !== undefined) log(result);
    } catch (error) {
      print(`Uncaught ${show(error)}`, true);
    }
  };
};
