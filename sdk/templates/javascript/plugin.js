// A tool that counts a file's words, written against the WIT with no SDK.

import { read } from "papr:plugin/fs@0.1.0";

const MAX_BYTES = 1n << 20n;

export const about = {
  describe: () =>
    JSON.stringify({
      tools: [
        {
          name: "my_plugin",
          description: "Count the words in a file.",
          parameters: { type: "object", properties: { path: { type: "string" } }, required: ["path"] },
          read_only: true,
        },
      ],
    }),
};

export const tools = {
  /**
   * What an import throws is a `types.error`, so a denial passes on to the model as it is.
   * @param {string} _name
   * @param {string} json
   */
  call(_name, json) {
    const { bytes, size } = read(JSON.parse(json).path, 0n, MAX_BYTES);
    if (size > MAX_BYTES) throw { kind: "too-large", message: "the file is over 1 MB" };
    const isSpace = (/** @type {number | undefined} */ byte) => byte === undefined || byte <= 32;
    const words = bytes.filter((byte, at) => !isSpace(byte) && isSpace(bytes[at - 1])).length;
    return JSON.stringify({ content: [{ type: "text", text: `${words} words` }] });
  },
  discover: () => "[]",
};
