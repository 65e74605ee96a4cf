"""Finding and running talosctl and kubectl."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .waiting import NotYet, Stop

_OLDEST_TALOSCTL = (1, 12)
_INSTALL = {
    "talosctl": "Install talosctl 1.12 or later (https://github.com/siderolabs/talos/releases), or run `make setup`.",
    "kubectl": "Install kubectl (https://kubernetes.io/docs/tasks/tools/), or run `make setup`.",
}


def find(tool: str) -> str:
    """The user's own comes first, then the one that `make setup` put beside the Python packages."""
    search = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.prefix, "tools"))])
    if not (path := shutil.which(tool, path=search)):
        raise Stop(f"{tool} is not on PATH. {_INSTALL[tool]}")
    return path


@cache
def require_talosctl() -> None:
    find("talosctl")
    try:
        found = re.search(r"v(\d+)\.(\d+)\S*", run("talosctl", "version", "--client", "--short"))
    except NotYet:
        found = None
    if not found or (int(found[1]), int(found[2])) < _OLDEST_TALOSCTL:
        problem = f"{found[0]} is too old" if found else "does not say its version"
        raise Stop(f"talosctl {problem}. {_INSTALL['talosctl']}")


def run(tool: str, *args: str, stdin: str = "", timeout: float = 60) -> str:
    """Its stdout. A failure is a NotYet with its stderr, as most are a machine that is not there yet."""
    files = [int(number) for arg in args for number in re.findall(r"/dev/fd/(\d+)$", arg)]
    try:
        done = subprocess.run(
            [find(tool), *args],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            pass_fds=files,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise NotYet(f"no answer within {timeout:.0f}s") from None
    except OSError as error:
        raise Stop(f"{tool} does not start: {error.strerror}. {_INSTALL[tool]}") from None
    if done.returncode:
        raise NotYet(done.stderr.strip() or f"{tool} exited with status {done.returncode}")
    return done.stdout


@contextmanager
def secret_file(text: str) -> Iterator[str]:
    """A path for one `run` to read `text` from. The file has no name, so not even kill -9 leaves it behind."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
        file.write(text)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
