"""The programs that Boatyard and its lab need, installed on first use into a cache outside the checkout.

Run as a script, it links talosctl and kubectl into the virtual environment's `tools` folder.
"""

import asyncio
import fcntl
import hashlib
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "boatyard")
CLIENTS = ("talosctl=1.12.6", "kubernetes-client=1.34.3")
PULUMI = ("pulumi-core=3.125.0", "pulumi-sdk-python=3.125.0")
"""The newest that conda-forge has. The current engine also runs with its Python language host."""
ENGINE = "v3.277.0"


def conda(*specs: str) -> Path:
    """The `bin` folder of an environment with these conda-forge packages."""

    async def install(prefix: Path) -> None:
        import rattler

        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)

    doing = f"Installing {', '.join(specs)} from conda-forge"
    return cached("conda", " ".join(specs).encode(), doing, lambda prefix: asyncio.run(install(prefix))) / "bin"


def go_build(module: Path, package: str, name: str, takes: str, link: str = "") -> Path:
    """The program `name`, built from `package` with the versions that `module` pins."""

    def build(folder: Path) -> None:
        go = conda("go-nocgo=1.26") / "go"
        env = {key: value for key, value in os.environ.items() if key != "GOROOT"}
        # A module may need a later patch release of Go than conda-forge has.
        env |= {"CGO_ENABLED": "0", "GOTOOLCHAIN": "auto"}
        # Go downloads no more modules at once than it has threads, and there are hundreds.
        fetched = subprocess.run(
            [go, "list", "-deps", package], cwd=module, env=env | {"GOMAXPROCS": "24"}, capture_output=True, text=True
        )
        if fetched.returncode:
            sys.exit(fetched.stderr)
        # Unoptimised, it builds in half the time.
        flags = ["-buildvcs=false", "-trimpath", "-gcflags=all=-N -l -dwarf=false", f"-ldflags=-s -w {link}"]
        subprocess.run([go, "build", *flags, "-o", folder / name, package], cwd=module, env=env, check=True)

    sources = [module / "go.mod", *sorted((module / package).glob("*.go"))]
    key = b"".join(file.read_bytes() for file in sources)
    return cached(name, key, f"Building {name} from its Go modules, in {takes} on two cores", build) / name


def current_pulumi() -> Path:
    link = f"-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version={ENGINE}"
    package = "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi"
    return go_build(Path(__file__).parent / "engine", package, "pulumi", "about 4 minutes", link)


def link(folder: Path, *programs: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for program in programs:
        (folder / program.name).unlink(missing_ok=True)
        (folder / program.name).symlink_to(program)


def cached(name: str, key: bytes, doing: str, make: Callable[[Path], None]) -> Path:
    folder = CACHE / f"{name}-{hashlib.sha256(key).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".done").exists():
            print(f"{doing}. It is kept in {CACHE}.", file=sys.stderr, flush=True)
            make(folder)
            (folder / ".done").touch()
    return folder


if __name__ == "__main__":
    clients = conda(*CLIENTS)
    link(Path(sys.prefix, "tools"), clients / "talosctl", clients / "kubectl")
