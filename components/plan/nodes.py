"""From pools and their overrides to nodes."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

from ..config.block import Block, merge
from ..config.distributions import K3sNode, TalosNode
from ..config.platforms import Libvirt, Proxmox, Ssh
from ..config.spec import ClusterSpec, InstallDisk, NodeSpec, PlatformName, Pool, Settings, Subnet
from ..config.values import IP
from .model import SYSTEM_DISK, Disk, Node
from .record import Record

B = TypeVar("B", bound=Block)

# A VM's disks, by a path that does not depend on the order in which Linux finds them. Proxmox 9 builds it from the
# slot, whatever the serial is.
_VM_DISK = {
    "proxmox": "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_drive-scsi{slot}",
    "libvirt": "/dev/disk/by-id/virtio-{name}",
}
GUEST_AGENT = "siderolabs/qemu-guest-agent"
_NVIDIA = ("siderolabs/nonfree-kmod-nvidia-production", "siderolabs/nvidia-container-toolkit-production")


def natural(name: str) -> list[str]:
    """A sort key that puts w-2 before w-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def counted_names(pool_name: str, pool: Pool) -> list[str]:
    prefix = pool.name_prefix or f"{pool_name}-"
    return [f"{prefix}{pool.first_number + offset}" for offset in range(pool.count or 0)]


def platform_choices(spec: ClusterSpec, pool: Pool) -> list[PlatformName]:
    if pool.platform:
        return [pool.platform]
    blocks: tuple[PlatformName, ...] = ("proxmox", "libvirt", "matchbox")
    return [name for name in blocks if getattr(spec, name) or name in pool.model_fields_set]


def resolve(spec: ClusterSpec, last: Record) -> tuple[Node, ...]:
    """Control planes first, then by pool and name. Nodes that exist keep their hosts, and their disks their slots."""
    placed = {name: node.host for name, node in last.nodes.items() if node.host}
    pools = (list(_pool(spec, name, pool)) for name, pool in spec.pools.items())
    nodes = [_slotted(node, last) for pool in pools for node in _spread(pool, placed)]
    if all(node.role == "controlplane" for node in nodes):
        nodes = [node if node.setters("schedulable") else replace(node, schedulable=True) for node in nodes]
    return tuple(sorted(nodes, key=lambda node: (node.role, node.pool, natural(node.name))))


def _pool(spec: ClusterSpec, pool_name: str, pool: Pool) -> Iterator[Node]:
    counted = pool.count is not None
    choices = platform_choices(spec, pool)
    nothing = NodeSpec()
    for offset, name in enumerate(counted_names(pool_name, pool) if counted else sorted(pool.nodes, key=natural)):
        own = pool.nodes.get(name, nothing)
        if own.absent:
            continue
        layers = (("", spec), (f"pools.{pool_name}.", pool), (f"pools.{pool_name}.nodes.{name}.", own))
        platform = choices[0] if len(choices) == 1 else None
        yield _node(spec, pool_name, name, platform, offset if counted else None, layers)


def _node(
    spec: ClusterSpec,
    pool_name: str,
    name: str,
    platform: PlatformName | None,
    offset: int | None,
    layers: tuple[tuple[str, Any], ...],
) -> Node:
    pool, own = layers[1][1], layers[2][1]
    base = Settings.model_construct()
    settings = merge(merge(base, pool), own)
    proxmox = _merged(Proxmox, "proxmox", layers, ("host", "hosts"), ("template", "image", "iso"))
    libvirt = _merged(Libvirt, "libvirt", layers, ("network", "bridge"))
    if proxmox.vm_id is None and proxmox.first_vm_id and offset is not None:
        proxmox = proxmox.model_copy(update={"vm_id": proxmox.first_vm_id + offset})
    addresses = own.address or [_plus(first, offset) for first in pool.first_address if offset is not None]
    gpu = settings.gpu == "nvidia"
    install_disk = (
        _vm_system_disk(platform, settings) if platform in _VM_DISK else own.install_disk or pool.install_disk
    )
    node = Node(
        name=name,
        pool=pool_name,
        role=settings.role,
        platform=platform,
        addresses=tuple(sorted(addresses, key=lambda address: getattr(address, "version", 0))),
        # libvirt would draw a new MAC for each new domain, and the node's reservation would no longer match.
        mac=own.mac or (_mac(f"{spec.name}/{name}") if platform == "libvirt" else None),
        network=_merged(Subnet, "network", layers),
        cores=settings.cores,
        memory=settings.memory,
        disk=settings.disk,
        data_disks=tuple(
            Disk(key, disk.size, disk.device, disk.datastore, 0, disk.disposable)
            for key, disk in settings.data_disks.items()
        ),
        install_disk=install_disk if spec.talos else None,
        labels=({"nvidia.com/gpu.present": "true"} if gpu else {}) | settings.labels,
        taints=settings.taints,
        schedulable=settings.role == "worker" if settings.schedulable is None else settings.schedulable,
        generation=settings.generation,
        max_unavailable=settings.max_unavailable,
        drain_timeout=settings.drain_timeout,
        boot_timeout=settings.boot_timeout,
        gpu=gpu,
        talos=_talos(layers, (*([GUEST_AGENT] if platform == "proxmox" else []), *(_NVIDIA if gpu else []))),
        k3s=_merged(K3sNode, "k3s", layers),
        ssh=_merged(Ssh, "ssh", layers),
        proxmox=proxmox,
        libvirt=libvirt,
        own_connection=_own_connection(spec, platform, proxmox, libvirt),
        layers=layers,
    )
    return replace(node, network=_nat(node.network)) if node.on_own_network else node


def _merged(model: type[B], key: str, layers: tuple[tuple[str, Any], ...], *rivals: tuple[str, ...]) -> B:
    """The layers' `key` blocks as one. A layer that sets one of `rivals` clears what those below said of the others."""

    def over(under: B, block: B) -> B:
        for names in filter(block.model_fields_set.intersection, rivals):
            under = under.model_copy(update={name: model.model_fields[name].default for name in names})
        merged: B = merge(under, block)
        return merged

    blocks = [getattr(layer, key) for _, layer in layers if key in layer.model_fields_set]
    return reduce(over, filter(None, blocks), model())


def _talos(layers: tuple[tuple[str, Any], ...], implied: tuple[str, ...]) -> TalosNode:
    blocks = [layer.talos for _, layer in layers if layer.talos]
    if not layers[0][1].talos:
        return TalosNode()
    # The factory hashes the list as given, so the order of typing must not reach it.
    extensions = sorted({*implied, *(name for block in blocks for name in block.extensions)})
    patches = tuple(patch for block in blocks for patch in block.patches)
    return _merged(TalosNode, "talos", layers).model_copy(update={"extensions": tuple(extensions), "patches": patches})


def _own_connection(spec: ClusterSpec, platform: PlatformName | None, proxmox: Proxmox, libvirt: Libvirt) -> str | None:
    if platform == "proxmox" and proxmox.endpoint != (spec.proxmox and spec.proxmox.endpoint):
        return proxmox.endpoint
    return libvirt.uri if platform == "libvirt" and libvirt.uri != (spec.libvirt and spec.libvirt.uri) else None


def _vm_system_disk(platform: PlatformName | None, settings: Settings) -> InstallDisk:
    # Among several disks, Linux gives out sda to whichever answers first.
    if settings.data_disks:
        return InstallDisk(path=_VM_DISK[platform or ""].format(slot=0, name=SYSTEM_DISK))
    return InstallDisk(path="/dev/sda" if platform == "proxmox" else "/dev/vda")


def _nat(subnet: Subnet) -> Subnet:
    """libvirt's host takes the first address of its network, and routes and resolves there."""
    host = tuple(_plus(cidr[0], 1) for cidr in subnet.cidr)
    return subnet.model_copy(update={"gateway": subnet.gateway or host, "nameservers": subnet.nameservers or host})


def _slotted(node: Node, last: Record) -> Node:
    """A new disk goes after the others, whatever its name: a slot that moved would give its data to another mount."""
    kept = last.kept(node.name, node.generation)
    slots = {name: disk.slot for name, disk in kept.disks.items()} if kept else {}
    ordered = sorted(node.data_disks, key=lambda disk: (slots.get(disk.name, 1000), disk.name))
    path = _VM_DISK.get(node.platform or "")
    disks = (
        replace(disk, slot=slot, device=path.format(slot=slot, name=disk.name) if path else disk.device)
        for slot, disk in enumerate(ordered, 1)
    )
    return replace(node, data_disks=tuple(disks))


def _spread(nodes: list[Node], placed: Mapping[str, str]) -> Iterator[Node]:
    """Give each Proxmox node its own host, else the one it is on, else the one with the fewest of its pool."""
    hosts = {node.name: node.proxmox.host or placed.get(node.name) for node in nodes}
    load = Counter(hosts.values())
    for node in nodes:
        if not (host := hosts[node.name]):
            host = min(node.proxmox.hosts, key=load.__getitem__, default=None)
            load[host] += 1
        yield replace(node, proxmox=node.proxmox.model_copy(update={"host": host}))


def _plus(address: IP, offset: int) -> IP:
    return type(address)((int(address) + offset) % 2**address.max_prefixlen)


def _mac(name: str) -> str:
    return "52:54:" + hashlib.sha256(name.encode()).digest()[:4].hex(":")
