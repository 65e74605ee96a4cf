"""A stand-in for the k3s binary, with its start-up decision, its token checks and its refusals.

It runs in a lab host, under systemd, but from the lab's own files.
"""

import os
import shlex
import sys
from pathlib import Path

from .. import HERE, RUN

HOST = Path("/proc/1/root")
DATA = HOST / "var/lib/rancher/k3s"


def binary(version):
    start = ["chroot", "/.lab", "env", "-C", HERE.parent, f"PATH={RUN}/real:/usr/sbin:/usr/bin:/sbin:/bin"]
    command = shlex.join(map(str, [*start, sys.executable, "-m", "lab.k3s", version]))
    return (
        f'#!/bin/sh\n[ "$1" != --version ] || exec echo "k3s version {version} (lab)"\nexec {command} "$@"\n'.encode()
    )


def fatal(message):
    print(f'level=fatal msg="{message}"', flush=True)
    os._exit(1)
