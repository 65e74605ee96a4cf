"""The step before each machine, as the providers restart or replace a VM without asking.

After a failed run the record is old or empty, so a preview may have let a harmful edit through. This step compares
again: with the mark on the Node, and with what it saw itself the last time.
"""

import uuid

from . import requests
from .kube import KubeNode, Mark
from .requests import Node, Part, Shape
from .safety import Live
from .waiting import Stop, glance, last_output, wait

_ERASING = ("name", "platform", "proxmox.vmId", "proxmox.vm", "proxmox.templateDisk")


class Drained(Part, frozen=True):
    """What the step prints, and so a stored format."""

    node: Node
    shape: Shape
    token: str
    """New on each run, so that the member runs too."""


def drain(request: requests.Drain) -> str:
    if last_output():  # Otherwise there is no machine yet.
        _make_way(request, Drained.model_validate_json(last_output()))
    return Drained(node=request.node.public(), shape=request.shape, token=uuid.uuid4().hex).model_dump_json()


def _make_way(request: requests.Drain, last: Drained) -> None:
    live, node, shape = Live(request.cluster), request.node, request.shape
    if shape.generation < last.shape.generation:
        raise lowered(node.name, last.shape.generation)
    nodes = glance(live.kube.nodes) if shape == last.shape else live.look(node.name)
    if nodes is None and (nodes := _without_api(live, request, last)) is None:
        return
    rebuilt = shape.generation > last.shape.generation
    if not (seen := nodes.get(node.name)):
        if rebuilt:
            live.forget(last.node)
        return
    # A node can join and then fail before it has a mark.
    mark = seen.mark or Mark(node=last.node.model_copy(update={"address": seen.address}), shape=last.shape)
    if shape.generation < mark.shape.generation:
        raise lowered(node.name, mark.shape.generation)
    if conflicts := _conflicts(mark.shape, shape):
        raise Stop(f"{node.name} is running, and this edit would erase it or its data. Put back {_listed(conflicts)}.")
    if not seen.mark:
        wait(node.name, "a mark on its Node", node.patience, lambda: live.kube.update(live.kube.node(node.name), mark))
    old = _as_it_runs(node, mark.node)
    if shape.generation == mark.shape.generation:
        if mark.stale_boot or mark.shape.size != shape.size:
            _resize(live, old)
    elif request.protect:
        raise Stop(f"protect: forbids rebuilding {node.name}. Put back `generation: {mark.shape.generation}`.")
    elif mark.stamp:
        live.remove(old, lambda: live.note(node.name, erased_for=shape.generation))
    else:  # It never got as far as being in service, so its mark may lack the way to log in.
        live.take_out(old, leaving=True)
        live.forget(old)


def _without_api(live: Live, request: requests.Drain, last: Drained) -> dict[str, KubeNode] | None:
    """Return None if the machine may go ahead, and else the Nodes, once the API is back."""
    node, shape = request.node, request.shape
    conflicts = _conflicts(last.shape, shape)
    if shape.generation > last.shape.generation:
        return live.nodes(node)  # Its disk may hold the last copy of etcd.
    if conflicts and last.node.address and glance(lambda: live.distribution.is_running(last.node)):
        return live.nodes(node)
    # The record would have refused these, so no run has ended well yet. A cluster may be on those disks even so.
    moved = "proxmox.datastore" in conflicts
    if erasing := {
        key: was for key, was in conflicts.items() if key in _ERASING or (key.endswith(" disk") and not moved)
    }:
        raise Stop(
            f"This edit would erase {node.name}, and no API says whether it holds a cluster. Put back "
            f"{_listed(erasing)}. If the first build never got that far, run `pulumi destroy` and start again."
        )
    if shape.size != last.shape.size and request.cluster.endpoint:
        if not node.address:
            return live.nodes(node)
        _resize(live, node)
    return None


def _as_it_runs(wanted: Node, marked: Node) -> Node:
    """With today's patience and secrets, and today's account unless it moves to or from a VM."""
    same = marked.ssh.own == wanted.ssh.own and not wanted.ssh.own
    login = wanted.ssh.model_copy(
        update=marked.ssh.model_dump(include={"host_key"} if same else {"own", "host_key", "user", "port"})
    )
    return wanted.model_copy(update=marked.model_dump(include={"role", "address", "mac"}) | {"ssh": login})


def _resize(live: Live, node: Node) -> None:
    live.take_out(node)
    if seen := glance(lambda: live.kube.node(node.name)):
        live.note(node.name, stale_boot=seen.boot_id)


def lowered(name: str, generation: int) -> Stop:
    return Stop(f"{name} has begun or ended a rebuild, which cannot be undone. Keep `generation: {generation}`.")


def _conflicts(was: Shape, now: Shape) -> dict[str, str]:
    """The settings of `was` that `now` may not change."""
    rebuilt = now.generation > was.generation
    old, new = (shape.cluster | ({} if rebuilt else shape.fixed) for shape in (was, now))
    found = {key: old.get(key, "not set") for key in sorted(old | new) if old.get(key) != new.get(key)}
    for name, before in was.disks.items():
        after = now.disks.get(name)
        kept = after and after.place == before.place and after.size >= before.size
        # An existing machine's disks have no size here, and are never erased.
        if before.size and not kept and not (rebuilt and (after or before).disposable):
            found[f"its {name} disk"] = f"{before.size // 1024}GiB, {before.place}"
    return found


def _listed(settings: dict[str, str]) -> str:
    return "; ".join(f"{key}: {value}" for key, value in settings.items())
