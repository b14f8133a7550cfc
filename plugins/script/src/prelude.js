/**
 * Sets up what a script can use, and gives the function that runs one.
 * @param {(name: string, json: string) => string} call
 * @param {(line: string, failed: boolean) => void} print
 */
// oxlint-disable-next-line no-unused-vars
function prepare(call, print) {
  /** @param {unknown} value */
  const show = (value) =>
    typeof value !== "object" || value instanceof Error
      ? String(value)
      : JSON.stringify(value, (_, inner) => (inner instanceof Map || inner instanceof Set ? [...inner] : inner));
  /** @param {unknown[]} values */
  const log = (...values) => print(values.map(show).join(" "), false);
  Object.assign(globalThis, {
    console: { log, info: log, warn: log, error: log, debug: log },
    tools: new Proxy({}, { get: (_, name) => (args = {}) => call(String(name), JSON.stringify(args)) }),
  });
  const AsyncFunction = (async () => {}).constructor;
  return async (/** @type {string} */ code) => {
    try {
      const result = await AsyncFunction(code)();
      if (result !== undefined) log(result);
    } catch (error) {
      print(`Uncaught ${show(error)}`, true);
    }
  };
}
