"""Times the terminal chat on a pseudo-terminal: its start, and the CPU to show a long reply.

Give the native programs, not launchers. Linux only. With Codex, run it where only loopback exists:
unshare -rnpf --mount-proc sh -c 'ip link set lo up && python3 tests/bench/terminal.py PAPR CODEX'.
"""

from __future__ import annotations

import argparse
import fcntl
import json
import os
import pty
import re
import select
import signal
import statistics
import struct
import subprocess
import tempfile
import termios
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DELTAS = 20_000
BURST = 20
LAST_WORD = "ZZFINISHEDZZ"
PROBE = "qzqzq"
PATIENCE = 300.0
SECTION = (
    "## A heading\n\nThe parser reads **each token** once and keeps `state` on a small stack, so "
    "that a long input costs no more for each line than a short one does. It stops at the first "
    "error, and says where that was.\n\n- one point to note\n- and another, with *stress*\n\n"
    '```rust\nfn main() {\n    let total = add(1, 2);\n    println!("{total}");\n}\n```\n\n'
)
# What a terminal answers when asked for its cursor, colours, keyboard protocol and identity.
ANSWERS = {
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b]10;?": b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x1b\\",
    b"\x1b[?u": b"\x1b[?0u",
    b"\x1b[c": b"\x1b[?62;22c",
}
QUERY = re.compile(b"|".join(map(re.escape, ANSWERS)))
ESCAPE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")


def deltas() -> list[str]:
    words: list[str] = re.findall(r"\S+\s*", SECTION)
    whole = words * ((DELTAS - 1) // len(words))
    return [*whole, *["more "] * (DELTAS - 1 - len(whole)), f"\n\n{LAST_WORD}\n"]


def reply(pieces: list[str]) -> Iterator[bytes]:
    """The pieces as a stream of the Responses API, which both programs speak."""

    def event(kind: str, **fields: object) -> bytes:
        data = json.dumps({"type": f"response.{kind}", **fields})
        return f"event: response.{kind}\ndata: {data}\n\n".encode()

    item = {"id": "m", "type": "message", "role": "assistant", "content": []}
    yield event("created", response={"id": "r"})
    yield event("output_item.added", output_index=0, item=item)
    for piece in pieces:
        yield event("output_text.delta", output_index=0, item_id="m", content_index=0, delta=piece)
    done = {**item, "content": [{"type": "output_text", "text": "".join(pieces)}]}
    yield event("output_item.done", output_index=0, item=done)
    usage = {"input_tokens": 9, "output_tokens": 9, "total_tokens": 18}
    response = {"id": "r", "status": "completed", "output": [done], "usage": usage}
    yield event("completed", response=response)


REQUESTED = threading.Event()


def serve(seconds: float) -> str:
    """Starts a model that spreads its reply over about that long, and gives its address."""
    long, short = list(reply(deltas())), list(reply(["A title"]))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            # A request without tools is a side job, such as naming the session.
            is_turn = bool(request.get("tools"))
            if is_turn:
                REQUESTED.set()
            events = long if is_turn and PROBE in json.dumps(request["input"]) else short
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for at in range(0, len(events), BURST):
                self.wfile.write(b"".join(events[at : at + BURST]))
                time.sleep(seconds * BURST / DELTAS)

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def papr_env(url: str, home: Path, work: Path) -> dict[str, str]:
    return {
        "PAPR_HOME": str(home / ".papr"),
        "PAPR_PROVIDER": "responses",
        "PAPR_BASE_URL": url,
        "PAPR_API_KEY": "key",
        "PAPR_MODEL": "scripted",
    }


def codex_env(url: str, home: Path, work: Path) -> dict[str, str]:
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(f"""
        model = "scripted"
        model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        [projects."{work}"]
        trust_level = "trusted"
        [model_providers.scripted]
        name = "scripted"
        base_url = "{url}"
        env_key = "SCRIPTED_API_KEY"
        wire_api = "responses"
    """)
    return {"SCRIPTED_API_KEY": "key"}


@dataclass
class Program:
    name: str
    path: Path
    env: dict[str, str]
    work: Path


class Terminal:
    """A program on an 80x24 pseudo-terminal."""

    def __init__(self, program: Program, *args: str) -> None:
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        self.output = b""
        self.started = time.perf_counter()
        # setsid(1) makes the terminal the program's own, without a slow fork of this process.
        self.process = subprocess.Popen(
            ["setsid", "--ctty", program.path, *args],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=program.work,
            env=program.env,
        )
        os.close(slave)

    def read(self, seconds: float) -> None:
        if select.select([self.master], [], [], seconds)[0]:
            data = os.read(self.master, 1 << 16)
            self.output = self.output[-8192:] + data
            for query in QUERY.findall(data):
                os.write(self.master, ANSWERS[query])

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in ESCAPE.sub(b"", self.output):
            if time.monotonic() > deadline:
                raise SystemExit(f"never saw {text!r} in {ESCAPE.sub(b' ', self.output)!r}")
            self.read(1)

    def rest(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.read(left)

    def cpu(self) -> float:
        """Seconds used by the program and all below it that still run."""

        def used(pid: int) -> float:
            threads = Path(f"/proc/{pid}/task").glob("*/children")
            below = [int(child) for file in threads for child in file.read_text().split()]
            # The clock that clock_getcpuclockid(3) gives for that process.
            return time.clock_gettime((~pid << 3) | 2) + sum(map(used, below))

        return used(self.process.pid)

    def close(self) -> None:
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.master)

    def type_at_prompt(self) -> None:
        self.wait_for("›")
        os.write(self.master, PROBE.encode())
        self.wait_for(PROBE)


def start_to_prompt(program: Program) -> float:
    """Seconds until typed text shows at the prompt."""
    with closing(Terminal(program)) as terminal:
        terminal.type_at_prompt()
        seconds = time.perf_counter() - terminal.started
        terminal.rest(0.5)
        return seconds


def start_to_request(program: Program) -> float:
    """Seconds until the chat's first message reaches the model. A prompt may echo long before."""
    REQUESTED.clear()
    with closing(Terminal(program, "hello")) as terminal:
        while not REQUESTED.is_set():
            if time.perf_counter() - terminal.started > PATIENCE:
                raise SystemExit(f"{program.name} sent no request")
            terminal.read(0.0005)
        seconds = time.perf_counter() - terminal.started
        terminal.rest(0.5)
        return seconds


def reply_cpu(program: Program) -> float:
    """CPU seconds from Enter to the reply's end."""
    with closing(Terminal(program)) as terminal:
        terminal.type_at_prompt()
        # Start-up work ends, and Enter is not taken for part of a paste.
        terminal.rest(1.5)
        before = terminal.cpu()
        os.write(terminal.master, b"\r")
        terminal.wait_for(LAST_WORD)
        terminal.rest(0.2)
        return terminal.cpu() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("papr", type=Path)
    parser.add_argument("codex", type=Path, nargs="?")
    parser.add_argument("--starts", type=int, default=11, help="runs for the start figure")
    parser.add_argument("--replies", type=int, default=3, help="runs for the CPU figure")
    parser.add_argument("--seconds", type=float, default=2, help="how long a reply streams")
    args = parser.parse_args()
    url = serve(args.seconds)
    wanted: list[tuple[str, Path | None, Callable[[str, Path, Path], dict[str, str]]]] = [
        ("papr", args.papr, papr_env),
        ("codex", args.codex, codex_env),
    ]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        programs = []
        for name, path, own_env in wanted:
            if path:
                home, work = Path(folder, name, "home"), Path(folder, name, "work")
                home.mkdir(parents=True)
                subprocess.run(["git", "init", "-q", work], check=True)
                env = {"PATH": os.environ["PATH"], "HOME": str(home), "TERM": "xterm-256color"}
                programs.append(Program(name, path.resolve(), env | own_env(url, home, work), work))
                # The first run ever makes the program's own files, and is not counted.
                start_to_request(programs[-1])
        for title, runs, measure in [
            ("Start to a usable prompt", args.starts, start_to_prompt),
            ("Start to the first message sent", args.starts, start_to_request),
            (f"CPU to show {DELTAS:,} deltas", args.replies, reply_cpu),
        ]:
            rounds = [[measure(each) for each in programs] for _ in range(runs)]
            medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
            pairs = zip(programs, medians, strict=True)
            figures = ", ".join(f"{each.name} {median * 1000:.1f} ms" for each, median in pairs)
            ratio = f" ({medians[1] / medians[0]:.1f}x)" if args.codex else ""
            print(f"{title}, median of {runs}: {figures}{ratio}", flush=True)


if __name__ == "__main__":
    main()
