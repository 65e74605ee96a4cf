"""Checks of each node's hardware and platform settings."""

import re
from collections import Counter
from collections.abc import Iterator

from ..config.faults import Fault
from ..config.values import show_size
from .model import SYSTEM_DISK, Node, Plan

_LEAST_DISK = 10 * 1024
_SHARING = ("libvirt.bridge", "libvirt.network", "libvirt.uri", "network.cidr")
_HOSTS = ("proxmox.hosts", "proxmox.host")


def machine_faults(plan: Plan) -> Iterator[Fault]:
    for node in plan.nodes:
        for check in (_scheduling, *_BY_PLATFORM.get(node.platform or "", ())):
            yield from node.scoped(check(node))
        for block in {"proxmox", "libvirt"} - {node.platform} if node.platform else ():
            for path in set(node.setters(block)) - {block}:
                yield Fault(path, f"has no effect on the platform {node.platform}. Remove it.", True, node.paths())
    yield from _own_network(plan)


def _scheduling(node: Node) -> Iterator[Fault]:
    if node.role == "worker" and not node.schedulable:
        yield Fault(node.where("schedulable"), "is for control planes. Give workers a taint.", unless=("role",))
    if node.role == "controlplane" and node.max_unavailable > 1:
        yield from node.idle("on control planes, which go one at a time", "max_unavailable")
    for (key, effect), count in Counter((taint.key, taint.effect) for taint in node.taints).items():
        if count > 1:
            yield Fault(node.where("taints"), f"has {key} twice with the effect {effect}. Keep one.")


def memory_faults(node: Node, worker: int) -> Iterator[Fault]:
    """`worker` is the least that a worker of the distribution needs."""
    if node.is_vm and node.memory < (least := 2048 if node.role == "controlplane" else worker):
        yield Fault(
            node.where("memory"),
            f"{show_size(node.memory)} is too little for a {node.role} node. Give it {show_size(least)} or more.",
        )


def _vm(node: Node) -> Iterator[Fault]:
    if node.disk < _LEAST_DISK or node.disk % 1024:
        yield Fault(
            node.where("disk"),
            f"{show_size(node.disk)} does not work as a system disk. Give it {show_size(_LEAST_DISK)} or more, "
            "in whole GiB.",
        )
    if node.gpu and not (node.platform == "proxmox" and (node.proxmox.pci_mappings or "hostpcis" in node.proxmox.vm)):
        yield Fault(
            node.where("gpu"),
            "needs a GPU in the VM. Pass one through with proxmox.pciMappings.",
            unless=("proxmox.pciMappings",),
        )
    yield from node.idle("on a VM, which installs to its system disk", "install_disk")
    for disk in node.data_disks:
        path = _disk_path(node, disk.name)
        if not disk.size or disk.size % 1024:
            yield Fault(
                f"{path}.size",
                "must be given, in whole GiB. Write it like 100GiB.",
                unless=(f"dataDisks.{disk.name}.size",),
            )
        if disk.name == SYSTEM_DISK:
            yield Fault(path, "is the name of the system disk. Pick another.")
    yield from _idle_disk_keys(node, "on a VM, which gets a new disk", "device")


def _disk_path(node: Node, name: str) -> str:
    return [f"{path}dataDisks.{name}" for path, layer in node.layers if name in getattr(layer, "data_disks", ())][-1]


def _idle_disk_keys(node: Node, reason: str, *keys: str) -> Iterator[Fault]:
    for path, layer in node.layers:
        for name, disk in getattr(layer, "data_disks", {}).items():
            for key in disk.model_fields_set.intersection(keys):
                yield Fault(f"{path}dataDisks.{name}.{key}", f"has no effect {reason}.", warning=True)


def _proxmox(node: Node) -> Iterator[Fault]:
    if not node.proxmox.host:
        yield Fault(
            (node.setters("proxmox.hosts") or ["proxmox.hosts"])[-1],
            "is needed. List the hosts that may run VMs, like [pve].",
            unless=_HOSTS,
        )
    if (node.proxmox.vm_id or 0) > 999_999_999:
        yield Fault(node.where("proxmox.first_vm_id"), "counts past the largest VM id, 999999999. Lower it.")
    counting = node.setters("proxmox.first_vm_id")
    if counting and (not node.proxmox.vm_id or counting[-1].startswith(node.layers[-1][0])):
        yield Fault(counting[-1], "goes with a pool's `count` only. Use vmId for one node.", unless=("count",))
    if not any(path.startswith("pools.") for path in node.setters("proxmox.endpoint")):
        logins = [key for key in ("proxmox.api_token", "proxmox.insecure") if node.where(key).startswith("pools.")]
        for key in filter(node.setters, logins):
            yield Fault(node.where(key), "goes with an `endpoint` beside it. Move it to the stack's proxmox block.")
    if len(sources := [key for key in ("template", "image", "iso") if getattr(node.proxmox, key)]) > 1:
        yield Fault(node.where(f"proxmox.{sources[1]}"), f"is set beside `{sources[0]}`. Keep one of them.")
    if re.search(r"\.(xz|gz|bz2|zst|zip)$", node.proxmox.image or ""):
        yield Fault(node.where("proxmox.image"), "is compressed, and Proxmox cannot import that. Name a plain qcow2.")
    if not node.proxmox.template:
        yield from node.idle("without a template", "proxmox.template_disk")
    if len(node.data_disks) > 13:
        yield Fault(node.where("data_disks"), "has more disks than the SCSI controller takes. Use 13 or fewer.")


def _libvirt(node: Node) -> Iterator[Fault]:
    settings = node.libvirt
    if settings.network and settings.bridge:
        yield Fault(node.where("libvirt.bridge"), "is set beside `network`. Keep one of them.")
    if settings.uri and not re.match(r"qemu(\+\w+)?://", settings.uri):
        yield Fault(node.where("libvirt.uri"), "is not a QEMU URI. Write it like qemu:///system.")
    if settings.image and "/" in settings.image and not re.match(r"https?://[^/@]+/", settings.image):
        yield Fault(node.where("libvirt.image"), "must be a volume's name, or an http(s) URL with no login in it.")


def _existing(node: Node) -> Iterator[Fault]:
    reason = "on an existing machine"
    yield from node.idle(reason, "cores", "memory", "disk")
    yield from _idle_disk_keys(node, reason, "size", "datastore")
    taken = {node.install_disk and node.install_disk.path}
    for disk in node.data_disks:
        path = f"{_disk_path(node, disk.name)}.device"
        if not disk.device:
            yield Fault(
                path,
                f"is needed {reason}. Name a blank disk, like /dev/sdb.",
                unless=(f"dataDisks.{disk.name}.device",),
            )
        elif disk.device in taken:
            yield Fault(path, f"{disk.device} is already the install disk or another data disk. Pick another.")
        taken.add(disk.device)


def _own_network(plan: Plan) -> Iterator[Fault]:
    if not (first := next((node for node in plan.nodes if node.on_own_network), None)):
        return
    # Besides the nodes: the network's own address, the host's, the VIP and the broadcast address.
    needed = max(8, sum(node.on_own_network for node in plan.nodes) + 4)
    if any(cidr.num_addresses < needed for cidr in first.network.cidr):
        fix = f"Use a /{32 - (needed - 1).bit_length()} or larger."
        yield Fault(
            first.where("network.cidr"), f"is too small for this NAT network. {fix}", unless=first.paths(*_SHARING)
        )
    for node in plan.nodes:
        inside = node.on_own_network and node.libvirt.uri == first.libvirt.uri
        same_range = node.network.cidr == first.network.cidr
        if node.platform and (node.on_own_network or same_range) and not (inside and same_range):
            yield Fault(
                f"pools.{node.pool}",
                f"cannot share the NAT network that the stack makes for {first.name} on one libvirt host. "
                "Set libvirt.bridge or libvirt.network, so that all nodes reach each other.",
                unless=node.paths(*_SHARING) + first.paths(*_SHARING),
            )


_BY_PLATFORM = {"proxmox": (_vm, _proxmox), "libvirt": (_vm, _libvirt), "existing": (_existing,)}
