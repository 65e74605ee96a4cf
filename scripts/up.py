"""`make up`: `pulumi up` for real, with a Pulumi that is new enough and a place for its state."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import toolchain

OLDEST = (3, 131)
"""Older engines can corrupt the state after a failed replacement."""


def own_pulumi_will_do() -> bool:
    if not shutil.which("pulumi"):
        return False
    said = subprocess.run(["pulumi", "version"], capture_output=True, text=True, check=False).stdout
    return tuple(map(int, re.findall(r"\d+", said)[:2])) >= OLDEST


def logged_in() -> bool:
    if os.environ.get("PULUMI_BACKEND_URL") or os.environ.get("PULUMI_ACCESS_TOKEN"):
        return True
    credentials = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi", "credentials.json")
    return credentials.exists() and bool(json.loads(credentials.read_text()).get("current"))


def main(stack: str) -> None:
    if not Path(f"Pulumi.{stack}.yaml").exists():
        sys.exit(f"There is no Pulumi.{stack}.yaml. Name a stack that has a file, like `make up STACK=dev`.")
    if not own_pulumi_will_do():
        tools = Path(sys.prefix, "tools")
        print(f"There is no Pulumi {OLDEST[0]}.{OLDEST[1]} or later on PATH, so this uses {tools / 'pulumi'}.")
        helpers = toolchain.conda(*toolchain.PULUMI).glob("pulumi-*")
        toolchain.link(tools, toolchain.current_pulumi(), *helpers)
        os.environ["PATH"] = f"{tools}{os.pathsep}{os.environ['PATH']}"
    if not logged_in():
        state = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "boatyard")
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ["PULUMI_BACKEND_URL"] = f"file://{state}"
        print(f"The state, with the cluster's keys, goes to {state}. Back up that folder and your passphrase.")
        print(f"For other pulumi commands, first run: pulumi login file://{state}")
    sys.stdout.flush()
    if selected := subprocess.call(["pulumi", "stack", "select", "--create", stack]):
        sys.exit(selected)
    os.execvp("pulumi", ["pulumi", "up"])


if __name__ == "__main__":
    main(sys.argv[1])
