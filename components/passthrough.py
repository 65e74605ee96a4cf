"""Checks the provider arguments that `proxmox.vm` and its siblings pass through, against the provider's SDK."""

from collections.abc import Iterator
from inspect import signature

from .config.block import nearest, to_camel
from .config.faults import Fault
from .plan.model import Plan

# The SDK's class for each key, and the arguments whose change would lose a disk, an address or a mark.
_KEYS = {
    "vm": ("VmLegacyArgs", "clone disks initialization name networkDevices nodeName started tags template vmId"),
    "disk_options": ("VmLegacyDiskArgs", "datastoreId fileId importFrom interface pathInDatastore serial size"),
    "nic_options": ("VmLegacyNetworkDeviceArgs", "bridge macAddress vlanId"),
}


def passthrough_faults(plan: Plan) -> Iterator[Fault]:
    used = {
        (key, path, name)
        for node in plan.nodes
        for path, layer in node.layers
        for key in _KEYS
        for name in getattr(getattr(layer, "proxmox", None), key, ())
    }
    for key, path, name in used:
        import pulumi_proxmoxve  # Slow to load, and few stacks get here.

        arguments, owned = _KEYS[key]
        known = [to_camel(parameter) for parameter in signature(getattr(pulumi_proxmoxve, arguments)).parameters]
        here = f"{path}proxmox.{to_camel(key)}.{name}"
        if name in owned.split():
            yield Fault(here, "is set by Boatyard. Use its own key for that: see docs/config.md.")
        elif name not in known:
            fix = f"Did you mean '{meant}'?" if (meant := nearest(name, known)) else "Remove it."
            yield Fault(here, f"is not an argument of the Proxmox provider. {fix}")
