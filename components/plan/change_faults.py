"""Edits that would harm the cluster that the record describes. Each refusal names the way that works."""

import re
from collections.abc import Iterator
from string import digits
from urllib.parse import urlsplit

from pydantic.alias_generators import to_snake

from ..config.faults import Fault
from ..config.values import show_size
from .changes import changes, edits
from .model import SYSTEM_DISK, Node, Plan
from .record import NodeRecord, Record
from .recording import connection_key

_COUNTED = {"address": ("first_address",), "proxmox.vmId": ("proxmox.first_vm_id",)}
_VERSIONS = ("talos.version", "talos.kubernetesVersion", "k3s.version")


def change_faults(plan: Plan, old: Record, new: Record) -> Iterator[Fault]:
    forever = edits(old.fixed, new.fixed)
    if "network.cidr" in old.live.keys() & new.live.keys():  # That of the NAT network, which all its domains need.
        forever |= {key: edit for key, edit in edits(old.live, new.live).items() if key == "network.cidr"}
    for key, edit in forever.items():
        path = plan.distribution or "" if key == "distribution" else key
        yield Fault(path, f"cannot change on a running cluster ({edit}). Put it back, or build a new stack.")
    if "distribution" in forever:
        return
    holders = {(key, node.fixed.get(key)): name for name, node in old.nodes.items() for key in ("mac", *_COUNTED)}
    for node in plan.nodes:
        was, now = old.nodes.get(node.name), new.nodes[node.name]
        yield from _takeovers(node, now, holders, old, new)
        if was and was.generation > now.generation:
            keep = f"Keep `generation: {was.generation}` for it, or raise that to rebuild it."
            yield Fault(_path(node, "generation"), f"cannot be lowered or dropped for {node.name}. {keep}")
        elif was:
            yield from _rebuilt(node, was, now) if now.generation > was.generation else _kept(plan, node, was, now)
            yield from _disks(node, was, now)
            if node.role == "controlplane" or now.generation == was.generation:
                yield from _versions(node, was, now, _VERSIONS)
        elif node.role == "controlplane":  # It joins the etcd of the old ones, even if none of them stays.
            peer = next(other for other in old.nodes.values() if other.fixed["role"] == "controlplane")
            yield from _versions(node, peer, now, _VERSIONS[1:])
    yield from _pair(plan, old, new)
    yield from _erasures(plan, old, new)


def _path(node: Node, key: str) -> str:
    return node.where(key if key.startswith("k3s") else to_snake(key), *_COUNTED.get(key, ()))


def _rebuild(node: Node) -> str:
    return f"set `generation: {node.generation + 1}` to erase and rebuild the node"


def _kept(plan: Plan, node: Node, was: NodeRecord, now: NodeRecord) -> Iterator[Fault]:
    changed = edits(was.fixed, now.fixed)
    for key, edit in ({"platform": changed["platform"]} if "platform" in changed else changed).items():
        yield Fault(
            _path(node, key),
            f"cannot change on the running node {node.name} ({edit}). Put it back, or {_rebuild(node)}.",
        )
    if was.size != now.size and not plan.endpoint:
        yield Fault(
            node.where("memory", "cores"),
            "cannot change while the endpoint comes from DHCP, as the node could not be drained. Put it back.",
        )
    if was.host and now.host and was.host != now.host and (node.proxmox.pci_mappings or node.proxmox.iso):
        yield Fault(
            node.where("proxmox.host"),
            f"Proxmox cannot migrate {node.name} with a PCI device or a local ISO. Put it back, or {_rebuild(node)}.",
        )


def _rebuilt(node: Node, was: NodeRecord, now: NodeRecord) -> Iterator[Fault]:
    changed, other = edits(was.fixed, now.fixed), "Put it back, or add a new node with it and then remove this one."
    if "platform" in changed and node.address and "address" not in changed:
        yield Fault(
            _path(node, "address"),
            f"must change with the platform of {node.name}, as the old machine is deleted last. Pick another.",
        )
    # The old VM is only known to the old connection, and Talos stays on the disk that it is on.
    for key in {connection_key(node), "installDisk"} & changed.keys() if "platform" not in changed else ():
        yield Fault(_path(node, key), f"cannot change for {node.name}, even with a rebuild. {other}")


def _disks(node: Node, was: NodeRecord, now: NodeRecord) -> Iterator[Fault]:
    rebuilt = now.generation > was.generation
    for name, before in was.disks.items() if rebuilt or was.fixed == now.fixed else ():
        after = now.disks.get(name)
        if after and after.place == before.place and after.size >= before.size:
            continue
        path = node.where("disk") if name == SYSTEM_DISK else f"{node.where('data_disks')}.{name}"
        consent = "" if (after or before).disposable else "mark it `disposable: true`, and then "
        if rebuilt and not (after or before).disposable:
            yield Fault(
                path,
                f"would be erased by this rebuild of {node.name}, which cannot carry it over. Mark it "
                "`disposable: true` while it is there, or add a new node, move the data and then remove this one.",
            )
        elif not rebuilt:
            problem = "be removed" if not after else "shrink" if after.size < before.size else "change"
            if after and node.platform == "libvirt" and after.size > before.size:
                problem = "grow on libvirt, whose provider would make an empty disk"
            has = f"{show_size(before.size)} in " * (was.fixed["platform"] == "proxmox") + before.place
            yield Fault(path, f"cannot {problem}: {node.name} has {has}. Put it back, or {consent}{_rebuild(node)}.")


def _versions(node: Node, was: NodeRecord, now: NodeRecord, keys: tuple[str, ...]) -> Iterator[Fault]:
    for key in keys:
        # A channel like `stable` has no minor version yet. The roster compares that with the live cluster.
        old, new = (re.match(r"v1\.(\d+)", record.software.get(key, "")) for record in (was, now))
        if old and new and (step := int(new[1]) - int(old[1])) not in (0, 1):
            fix = (
                f"Go to 1.{int(old[1]) + 1} first, in a run of its own"
                if step > 0
                else "Put it back, or restore a backup"
            )
            problem = "skips a minor version" if step > 0 else "goes back a minor version"
            yield Fault(_path(node, key), f"{problem} ({was.software[key]} => {now.software[key]}). {fix}.")
    release = [int(number) for number in re.findall(r"(?<!k)\d+", was.software.get("k3s.version", ""))]
    if node.role == "controlplane" and [1, 33, 0] <= release < [1, 33, 7, 3] and "v1.34" in now.software["k3s.version"]:
        fix = "Go to v1.33.7+k3s3 or later first."
        yield Fault("k3s.version", f"brings etcd 3.6, where removed members can return and break quorum. {fix}")


def _pair(plan: Plan, old: Record, new: Record) -> Iterator[Fault]:
    """No error, as the restart may be the repair of one that is down."""
    pair = {node.name for node in plan.control_planes}
    restarts = {change.node for change in changes(old, new) if change.action == "restart"}
    if len(pair) == 2 and pair & restarts:
        message = "has two control planes, and etcd needs both, so the run will stop before it restarts one."
        yield Fault(f"pools.{plan.control_planes[0].pool}", f"{message} Add a third first.", warning=True)


def _erasures(plan: Plan, old: Record, new: Record) -> Iterator[Fault]:
    erased = [
        name
        for name, node in old.nodes.items()
        if name not in new.nodes or new.nodes[name].generation > node.generation
    ]
    paths = {node.name: _path(node, "generation") for node in plan.nodes}
    control_planes = [name for name, node in old.nodes.items() if node.fixed["role"] == "controlplane"]
    endpoint = urlsplit(plan.endpoint or "").hostname
    if erased and "protect" in old.live | new.live:
        fix = "Undo that, or first turn `protect` off in a run of its own."
        yield Fault("protect", f"forbids deleting or rebuilding {', '.join(erased)}. {fix}")
    for name in erased:
        path = paths.get(name, f"pools.{old.nodes[name].pool}")
        if control_planes == [name] and name in new.nodes:
            fix = "Add two more in a run of their own first."
            yield Fault(path, f"would erase {name}, the only control plane, and the cluster with it. {fix}")
        elif endpoint and endpoint in old.nodes[name].fixed.get("address", "").split(", "):
            yield Fault(path, f"would erase {name}, which is the cluster's endpoint. Keep it, or build a new stack.")
        elif not endpoint and name in new.nodes:
            yield Fault(path, "cannot change while the endpoint comes from DHCP. Add a new node, and remove this one.")


def _takeovers(
    node: Node, now: NodeRecord, holders: dict[tuple[str, str | None], str], old: Record, new: Record
) -> Iterator[Fault]:
    """A node in another's place. Mostly that is a renamed pool, whose nodes would all be erased."""

    def keep(name: str) -> str:
        rename = f"or keep its name: for a renamed pool, set `namePrefix: {name.rstrip(digits)}`"
        return (
            f"Move {name} in a run of its own first."
            if name in new.nodes
            else f"Remove {name} in a run of its own, {rename}."
        )

    for key in ("mac", *_COUNTED):
        if key in now.fixed and (name := holders.get((key, now.fixed[key]), node.name)) != node.name:
            problem = f"{node.name} would take {now.fixed[key]} from {name}, which gives it up only afterwards."
            yield Fault(_path(node, key), f"{problem} {keep(name)}")
    if node.name in old.nodes or node.address or not node.name.startswith(f"{node.pool}-"):
        return
    number, pools = node.name.removeprefix(f"{node.pool}-"), {other.pool for other in new.nodes.values()}
    for name, other in old.nodes.items() if all(other.pool != node.pool for other in old.nodes.values()) else ():
        twin = name.removeprefix(name.rstrip(digits)) == number and node.role == other.fixed["role"]
        if twin and name not in new.nodes and other.pool not in pools and "address" not in other.fixed:
            yield Fault(f"pools.{node.pool}", f"would erase {name}, and make {node.name} in its place. {keep(name)}")
