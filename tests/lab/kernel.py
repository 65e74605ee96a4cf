"""What Linux hosts borrow from this machine's kernel, outside any namespace: cgroups and loop devices."""

import asyncio
import os
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from . import RUN, sh


@cache
def _own_cgroup():
    (RUN / "cgroup").mkdir()
    sh("mount", "-t", "cgroup2", "lab", RUN / "cgroup")
    return RUN / "cgroup" / Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()


def new_cgroup():
    (folder := _own_cgroup() / f"boatyard-lab-{uuid.uuid4().hex}").mkdir()
    return str(folder)


async def remove_cgroup(folder):
    """Returns once its last process has ended."""
    while Path(folder).exists():
        for inner, _, _ in os.walk(folder, topdown=False):
            with suppress(OSError):
                Path(inner).rmdir()
        await asyncio.sleep(0.05)


def block_device(disk):
    """A MiB stands for each GiB of the disk."""
    image = Path(disk["folder"], "blocks")
    image.touch()
    os.truncate(image, max(disk["size"] >> 30, 8) << 20)
    sh("losetup", "--set-capacity", device := _loop(image))
    return device


@cache
def _loop(image):
    device = sh("losetup", "--find", "--show", image).strip()
    # Detached while this process has it open, it is freed when the lab ends, however that happens.
    os.open(device, os.O_RDONLY)
    sh("losetup", "--detach", device)
    return device
