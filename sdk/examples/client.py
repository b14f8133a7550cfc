"""Runs one turn through `papr serve`, and denies whatever asks. Usage: client.py PROMPT [PAPR]"""

import itertools
import json
import subprocess
import sys
from typing import Any

program = sys.argv[2] if len(sys.argv) > 2 else "papr"
papr = subprocess.Popen([program, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
ids = itertools.count(1)


def send(method: str, **params: Any) -> None:
    assert papr.stdin
    request = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
    papr.stdin.write(json.dumps(request).encode() + b"\n")
    papr.stdin.flush()


def receive() -> Any:
    assert papr.stdout
    message = json.loads(papr.stdout.readline())
    if "error" in message:
        sys.exit(message["error"]["message"])
    return message


send("session/create")
session = receive()["result"]["session"]["id"]
send("session/subscribe", session=session)
send("session/prompt", session=session, content=[{"type": "text", "text": sys.argv[1]}])
while True:
    match receive().get("params", {}).get("event"):
        case {"type": "approval", "id": number, "approval": {"action": action}}:
            print("denying:", action, file=sys.stderr)
            send("approval/answer", session=session, id=number, decision="deny")
        case {"type": "question", "id": number}:
            send("question/answer", session=session, id=number, answers=[])
        case {"type": "entry", "item": {"type": "turn_end", **end}}:
            print(end["answer"])
            papr.communicate()
            sys.exit(0 if end["outcome"] == "done" else str(end["message"]))
