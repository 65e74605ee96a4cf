"""Checks the provider arguments that `proxmox.vm` and its siblings pass through, against the provider's SDK."""

import re
from collections.abc import Iterator
from inspect import signature
from itertools import product

from .config.block import nearest, to_camel
from .config.faults import Fault
from .plan.model import Plan

# The SDK's class for each key, and the arguments whose change would lose a disk, an address or a mark.
_KEYS = {
    "vm": ("VmLegacyArgs", "clone disks initialization name networkDevices nodeName smbios started tags template vmId"),
    "disk_options": ("VmLegacyDiskArgs", "datastoreId fileId importFrom interface pathInDatastore serial size"),
    "nic_options": ("VmLegacyNetworkDeviceArgs", "bridge macAddress vlanId"),
}


def passthrough_faults(plan: Plan) -> Iterator[Fault]:
    blocks = {path: getattr(layer, "proxmox", None) for node in plan.nodes for path, layer in node.layers}
    for (path, block), (key, (arguments, owned)) in product(blocks.items(), _KEYS.items()):
        if given := getattr(block, key, None):
            import pulumi_proxmoxve  # Slow to load, and few stacks get here.

            here = f"{path}proxmox.{to_camel(key)}"
            for name in given.keys() & owned.split():
                yield Fault(f"{here}.{name}", "is set by Boatyard. Use its own key for that: see docs/config.md.")
            free = {name: value for name, value in given.items() if name not in owned.split()}
            yield from _unknown(here, free, getattr(pulumi_proxmoxve, arguments))


def _unknown(path: str, given: object, arguments: type) -> Iterator[Fault]:
    import pulumi_proxmoxve

    if not isinstance(given, dict):
        yield Fault(path, "is not a map. Write `key: value` lines under it.")
        return
    known = {to_camel(name): repr(about.annotation) for name, about in signature(arguments).parameters.items()}
    for name, value in given.items():
        if name not in known:
            fix = f"Did you mean '{meant}'?" if (meant := nearest(name, list(known))) else "Remove it."
            yield Fault(f"{path}.{name.partition(':')[0]}", f"is not an argument of the Proxmox provider. {fix}")
        elif nested := re.search(r"VmLegacy\w+Args", known[name]):
            for item in value if isinstance(value, list) else [value] * (value is not None):
                yield from _unknown(f"{path}.{name}", item, getattr(pulumi_proxmoxve, nested[0]))
