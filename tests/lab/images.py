"""A lab image is a real, blank qcow2 file with a last line that says which system it holds."""

import json
from functools import cache

from . import RUN, sh

_MARK = b"\nLAB IMAGE "
STOCK = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"


def system(version, platform, schematic=STOCK, extensions=()):
    version = "v" + version.strip().lstrip("vV")
    return {"version": version, "platform": platform, "schematic": schematic, "extensions": list(extensions)}


def own(node, agent=False):
    """What the user's own image or template for `node` holds."""
    if "k3s" in node.layers[0]:
        return {"platform": "linux", "agent": agent, "sshPort": node.get("ssh", "port", default=22)}
    return system(node.get("talos", "version"), "nocloud", extensions=["siderolabs/qemu-guest-agent"] * agent)


@cache
def _blank():
    sh("qemu-img", "create", "-f", "qcow2", RUN / "blank.qcow2", "1G")
    return (RUN / "blank.qcow2").read_bytes()


def pack(held):
    return _blank() + _MARK + json.dumps(held).encode() + b"\n"


def unpack(data):
    _, found, rest = data.partition(_MARK)
    return json.loads(rest.partition(b"\n")[0]) if found else None
