"""The lab stands where the hardware would. docs/lab.md says which of its parts are real."""

import json
import socket
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
RUN = Path("/run/lab")
"""Private to one lab, and gone with it."""
PROJECT = RUN / "project"
SERVICES = "198.18.0.1"
"""The address of the lab's stand-in for the internet."""


def sh(*args, **options):
    done = subprocess.run(list(map(str, args)), capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise OSError(f"{args[0]} {args[1]}: {done.stderr.strip()}")
    return done.stdout


def note(machine, event, **details):
    with (RUN / "events.jsonl").open("a") as file:
        file.write(json.dumps({"time": round(time.time(), 2), "machine": machine, "event": event, **details}) + "\n")


def events():
    return [json.loads(line) for line in (RUN / "events.jsonl").read_text().splitlines()]


def keep_secret(*values):
    """Name values that `lab verify` must find nowhere."""
    with (RUN / "secrets").open("a") as file:
        file.write("".join(f"{value}\n" for value in values if value))


def expose(place, text):
    """Keep text that others could have seen, for `lab verify`."""
    with (RUN / "seen" / place).open("a", errors="replace") as file:
        file.write(text + "\n")


def ask(action, *args):
    """Have the lab's main process do something."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(RUN / "control"))
        connection.sendall(json.dumps([action, *args]).encode() + b"\n")
        answer = json.loads(connection.makefile().readline())
    if "error" in answer:
        raise OSError(answer["error"])
    return answer["result"]
