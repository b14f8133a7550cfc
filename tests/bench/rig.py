"""What the benchmarks share: a scripted model on loopback, and a user with a Papr of their own."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Delta = dict[str, Any]
DONE: Delta = {"content": "Done."}
BATCHES = 10


def calls(name: str, *arguments: dict[str, Any]) -> Delta:
    functions = [{"name": name, "arguments": json.dumps(each)} for each in arguments]
    return {"tool_calls": [{"index": n, "function": each} for n, each in enumerate(functions)]}


class Model:
    """Answers with the script's replies and then with one word, and notes the times."""

    def __init__(self) -> None:
        self.play([])
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                model.size = len(self.rfile.read(int(self.headers["content-length"])))
                model.asked.append(time.perf_counter())
                choice = {"delta": next(model.script, DONE), "finish_reason": "stop"}
                self.send_response(200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                reply = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode()
                model.answered.append(time.perf_counter())
                self.wfile.write(reply)

            def log_message(self, format: str, *args: object) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{server.server_port}/v1"

    def play(self, script: list[Delta]) -> None:
        self.script = iter(script)
        self.asked: list[float] = []
        self.answered: list[float] = []
        self.size = 0


class User:
    def __init__(self, papr: Path, root: Path, workspace: Path | None = None) -> None:
        self.papr = str(papr)
        self.workspace = workspace or root / "workspace"
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.model = Model()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "PAPR_HOME": str(root / "papr"),
            "PAPR_BASE_URL": self.model.url,
            "PAPR_MODEL": "scripted",
        }

    def run(self, *arguments: str) -> str:
        done = subprocess.run(
            [self.papr, *arguments],
            cwd=self.workspace,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise SystemExit(f"papr {arguments} failed:\n{done.stderr[-2000:]}")
        return done.stdout

    def start(self, *flags: str) -> float:
        """The seconds from starting a turn to its first request."""
        self.model.play([])
        started = time.perf_counter()
        self.run("run", *flags, "Hello")
        return self.model.asked[0] - started

    def gaps(self, script: list[Delta], *flags: str) -> list[float]:
        """Runs one turn, and gives the seconds from each reply to the next request."""
        self.model.play(script)
        self.run("run", "--yes", *flags, "Go")
        pairs = zip(self.model.answered[:-1], self.model.asked[1:], strict=True)
        return [after - before for before, after in pairs]


def medians(first: Callable[[], float], second: Callable[[], float], count: int) -> list[float]:
    """Takes turns, so that both meet the same load. The first batch only warms up."""
    times: tuple[list[float], list[float]] = ([], [])
    for batch in range(BATCHES + 1):
        for kept, measure in zip(times, (first, second), strict=True):
            taken = [measure() for _ in range(max(1, count // BATCHES))]
            kept.extend(taken if batch else [])
    return [statistics.median(kept) for kept in times]
