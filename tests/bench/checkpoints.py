"""Times snapshots of 20,000 files and 200 MB through the real program, beside git.

Usage: checkpoints.py PAPR [--files N]. A scripted model asks for `true`, again and again. Each command has a snapshot
on either side, so a snapshot takes half of what a round takes more than it does in an empty workspace.
"""

from __future__ import annotations

import argparse
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from rig import User, calls

ROUNDS = 12
RUNS = 3


def fill(folder: Path, files: int) -> None:
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(2000)]
    lines = [" ".join(rng.choices(words, k=9)) + ";\n" for _ in range(50_000)]
    for number in range(files):
        path = folder / f"m{number // 1000}/d{number // 50}/f{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(rng.choices(lines, k=156)))


def rounds(papr: Path, workspace: Path, home: Path) -> list[float]:
    return User(papr, home, workspace).gaps([calls("bash", {"command": "true"})] * ROUNDS)


def git_snapshot(workspace: Path, store: Path) -> float:
    git = ["git", f"--git-dir={store}", f"--work-tree={workspace}"]
    env = {"PATH": os.environ["PATH"]}
    started = time.monotonic()
    for action in (["add", "-A"], ["write-tree"]):
        subprocess.run([*git, *action], cwd=workspace, env=env, capture_output=True, check=True)
    return time.monotonic() - started


def measure(papr: Path, large: Path, empty: Path, home: Path) -> list[tuple[float, float]]:
    """Papr's and git's seconds for a first snapshot, a later one, and a later one in a new process."""
    home.mkdir()
    rounds(papr, empty, home)
    base = rounds(papr, empty, home)
    os.sync()
    first = rounds(papr, large, home)
    saved = sum(pack.stat().st_size for pack in home.rglob("*.pack"))
    if saved < sum(file.stat().st_size for file in large.rglob("*.txt")):
        raise SystemExit("the snapshot did not save every file")
    os.sync()
    again = rounds(papr, large, home)
    later = (statistics.median(again[1:]) - statistics.median(base[1:])) / 2

    subprocess.run(["git", "init", "-q", "--bare", home / "git"], check=True)
    git_first = git_snapshot(large, home / "git")
    os.sync()
    git_later = statistics.median(git_snapshot(large, home / "git") for _ in range(ROUNDS))
    shutil.rmtree(home)
    return [
        (first[0] - base[0] - later, git_first),
        (later, git_later),
        (again[0] - base[0] - later, git_later),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("papr", type=Path)
    parser.add_argument("--files", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        large, empty, home = (Path(folder, name) for name in ("large", "empty", "home"))
        empty.mkdir()
        fill(large, options.files)
        runs = [measure(options.papr.resolve(), large, empty, home) for _ in range(RUNS)]
    names = ("first snapshot", "later snapshot", "later, new process")
    for name, pairs in zip(names, zip(*runs, strict=True), strict=True):
        ours, gits = (statistics.median(side) * 1000 for side in zip(*pairs, strict=True))
        print(f"{name:<20}{ours:9.1f} ms   git {gits:9.1f} ms   {gits / ours:5.1f}x")


if __name__ == "__main__":
    main()
