"""Times plugins: a trivial call against the same tool as a Node MCP server, and the start with 100 installed.

Usage: plugins.py PAPR. It needs cargo, and the npm packages that `./x tools` installs.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from rig import User, medians

TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or Path(__file__).parents[2] / "target").resolve()

PLUGIN = """use papr::prelude::*;

/// Give the text back as it is, to check that calls get through.
#[derive(Deserialize, JsonSchema)]
struct Echo {
    /// What to give back.
    text: String,
}

fn echo(args: Echo) -> Result<String> {
    Ok(args.text)
}

papr::export!(Plugin::new().tool(Tool::new("echo_number_000", echo).read_only()));
"""
TOOL = "echo_number_000"
SERVER = """
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const server = new McpServer({ name: "echo", version: "1.0.0" });
server.registerTool("echo_number_000", { inputSchema: z.object({ text: z.string() }) }, ({ text }) => ({
  content: [{ type: "text", text }],
}));
await server.connect(new StdioServerTransport());
"""


class Peer:
    """A program that speaks JSON-RPC, one message a line."""

    def __init__(self, command: list[str], folder: Path, env: dict[str, str]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, cwd=folder, env=env, stdin=pipe, stdout=pipe)
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout

    def send(self, message: dict[str, Any]) -> None:
        self.input.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.input.flush()

    def call(self, method: str, params: dict[str, Any]) -> Any:
        self.send({"id": 1, "method": method, "params": params})
        return json.loads(self.output.readline())["result"]

    def echo(self, **more: str) -> float:
        start = time.perf_counter()
        result = self.call("tools/call", {"name": TOOL, "arguments": {"text": "hi"}, **more})
        took = time.perf_counter() - start
        assert result["content"] == [{"type": "text", "text": "hi"}], result
        return took

    def hop(self, session: str) -> float:
        """A request that does nothing. A call within a turn does not pay for this trip."""
        start = time.perf_counter()
        self.call("session/cancel", {"session": session})
        return time.perf_counter() - start

    def close(self) -> None:
        self.input.close()
        self.process.wait()


def build(papr: Path, root: Path) -> bytes:
    subprocess.run([papr, "plugin", "new", "echo"], cwd=root, check=True, stdout=subprocess.DEVNULL)
    (root / "echo/src/lib.rs").write_text(PLUGIN)
    env = {**os.environ, "PAPR_HOME": str(root / "author"), "CARGO_TARGET_DIR": str(TARGET / "bench-plugins")}
    subprocess.run([papr, "plugin", "build", "echo"], cwd=root, env=env, check=True)
    return (root / "echo/plugin.wasm").read_bytes()


def install(user: User, component: bytes, count: int) -> None:
    """Each is a component of its own, with a tool of its own, a setting and some rights."""
    for number in range(count):
        folder = user.workspace.parent / f"echo-{number}"
        folder.mkdir()
        (folder / "plugin.wasm").write_bytes(component.replace(TOOL.encode(), f"echo_number_{number:03}".encode()))
        (folder / "plugin.toml").write_text(
            f'name = "echo-{number}"\nversion = "1.0.0"\ndescription = "Gives text back."\n'
            '[settings.style]\ndescription = "How to answer"\ndefault = "plain"\n[fs]\nread = ["$workspace"]\n'
        )
        user.run("plugin", "install", "--yes", str(folder))


def time_calls(user: User, count: int) -> None:
    papr = Peer([user.papr, "serve"], user.workspace, user.env)
    session = papr.call("session/create", {})["session"]["id"]
    node = Peer(["node", "--input-type=module", "--eval", SERVER], TARGET / "tools", user.env)
    client = {"name": "bench", "version": "1.0.0"}
    node.call("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
    node.send({"method": "notifications/initialized"})
    ours, theirs = medians(lambda: papr.echo(session=session), node.echo, count)
    hop = statistics.median(papr.hop(session) for _ in range(count))
    papr.close()
    node.close()
    print(f"A call: plugin {ours * 1e6:.0f} µs, Node MCP server {theirs * 1e6:.0f} µs, {theirs / ours:.2f}x faster")
    print(f"Less the hop to papr serve: {(ours - hop) * 1e6:.0f} µs, {theirs / (ours - hop):.2f}x faster")


def time_starts(none: User, many: User, plugins: int, count: int) -> None:
    bare, full = medians(none.start, many.start, count)
    print(
        f"Start to first request: none {bare * 1e3:.2f} ms, {plugins} plugins {full * 1e3:.2f} ms, {full / bare:.2f}x"
    )
    print(f"First request: none {none.model.size} bytes, {plugins} plugins {many.model.size} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("papr", type=Path)
    parser.add_argument("--plugins", type=int, default=100)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--starts", type=int, default=100)
    arguments = parser.parse_args()
    papr = arguments.papr.resolve()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        none, many = User(papr, root / "none"), User(papr, root / "many")
        install(many, build(papr, root), arguments.plugins)
        time_calls(many, arguments.calls)
        time_starts(none, many, arguments.plugins, arguments.starts)


if __name__ == "__main__":
    main()
