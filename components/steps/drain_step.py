"""The step before each machine, as the providers restart or replace a VM without asking.

After a failed run the record is old or empty, so a preview may have let a harmful edit through. This step compares
again: with the mark on the Node, and with what it saw itself the last time.
"""

import uuid

from . import requests
from .requests import Node, Part, Shape
from .safety import Live
from .waiting import Stop, glance, last_output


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
    _refuse_lowering(node, last.shape, shape)
    if (nodes := glance(live.kube.nodes)) is None:
        if not shape.generation > last.shape.generation and not _conflicts(last.shape, shape):
            if shape.size != last.shape.size and node.address and request.cluster.endpoint:
                _resize(live, node)
            return
        running = last.node.address and glance(lambda: live.distribution.is_running(last.node))
        if not running and not shape.generation > last.shape.generation:
            return  # The record would have refused this, so it is the mending of a first build.
        # Its disk may hold the last copy of etcd.
        nodes = live.nodes(node)
    seen = nodes.get(node.name)
    if not seen or not (mark := seen.mark):
        if shape.generation > last.shape.generation:
            live.forget(last.node)
        return
    _refuse_lowering(node, mark.shape, shape)
    if conflicts := _conflicts(mark.shape, shape):
        raise Stop(
            f"{node.name} is running, and this edit would erase it or its data. Put back {'; '.join(conflicts)}."
        )
    # As it runs now, but with today's login and patience.
    login = node.ssh.model_copy(update=mark.node.ssh.model_dump(include={"own", "host_key", "user", "port"}))
    if mark.node.ssh.own == node.ssh.own and not node.ssh.own:
        login = node.ssh.model_copy(update={"host_key": mark.node.ssh.host_key})
    old = node.model_copy(update=mark.node.model_dump(include={"role", "address", "mac"}) | {"ssh": login})
    if shape.generation > mark.shape.generation:
        if request.protect:
            raise Stop(f"protect: forbids rebuilding {node.name}. Put back `generation: {mark.shape.generation}`.")
        live.remove(old)
    elif mark.stale_boot or mark.shape.size != shape.size:
        _resize(live, old)


def _resize(live: Live, node: Node) -> None:
    live.take_out(node)
    if seen := glance(lambda: live.kube.node(node.name)):
        live.note(node.name, stale_boot=seen.boot_id)


def _refuse_lowering(node: Node, was: Shape, now: Shape) -> None:
    if now.generation < was.generation:
        raise Stop(
            f"{node.name} has begun or ended a rebuild, which cannot be undone. Keep `generation: {was.generation}`."
        )


def _conflicts(was: Shape, now: Shape) -> list[str]:
    """The settings of `was` that `now` may not change."""
    rebuilt = now.generation > was.generation
    old, new = (shape.cluster | ({} if rebuilt else shape.fixed) for shape in (was, now))
    found = [f"{key}: {old.get(key, 'not set')}" for key in sorted(old | new) if old.get(key) != new.get(key)]
    for name, before in was.disks.items():
        after = now.disks.get(name)
        kept = after and after.place == before.place and after.size >= before.size
        if not kept and not (rebuilt and (not after or after.disposable)):
            found.append(f"its {name} disk: {before.size // 1024}GiB, {before.place}")
    return found
