"""Times the first run ever, and resuming a session of 10,000 items among 1,000 against starting a new one.

Usage: sessions.py PAPR. In a window of 200,000 tokens the session has been compacted on its way; in
one of 2,000,000 every item is sent again.
"""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from rig import User, calls, medians

ITEMS = 10_000
SESSIONS = 1000
CALLS_A_ROUND = 4


def measure(user: User, window: int) -> None:
    user.env["PAPR_CONTEXT_TOKENS"] = str(window)
    user.start()
    first = json.loads(user.run("sessions", "list", "--json"))[0]["id"]
    for _ in range(SESSIONS - 2):
        user.run("sessions", "fork", first)
    (user.workspace / "a.txt").write_text("fn main() { println!(); }\n" * 8)
    reads = calls("read", *[{"path": "a.txt"}] * CALLS_A_ROUND)
    user.gaps([reads] * (ITEMS // (CALLS_A_ROUND + 1)), "--max-rounds", str(ITEMS))
    long = json.loads(user.run("sessions", "list", "--json"))[0]["id"]
    new, resumed = medians(user.start, lambda: user.start("--session", long), 20)
    print(
        f"Window of {window:,}: new {new * 1e3:.1f} ms, resumed {resumed * 1e3:.1f} ms, "
        f"{resumed / new:.1f}x, with a request of {user.model.size / 1e6:.1f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("papr", type=Path)
    papr = parser.parse_args().papr.resolve()
    with tempfile.TemporaryDirectory() as folder:
        firsts = [User(papr, Path(folder, str(number))).start() for number in range(11)]
        print(f"First run ever: {statistics.median(firsts) * 1e3:.1f} ms")
    for window in (200_000, 2_000_000):
        with tempfile.TemporaryDirectory() as folder:
            user = User(papr, Path(folder))
            # A curator's request would take one of the script's replies.
            user.run("config", "set", "plugins.memory.model", "")
            measure(user, window)


if __name__ == "__main__":
    main()
