// The imports that plugin.js uses, for type checkers. `jco guest-types wit` writes those of the whole API.

declare module "papr:plugin/fs@0.1.0" {
  export function read(path: string, offset: bigint, limit: bigint): { path: string; bytes: Uint8Array; size: bigint };
}
