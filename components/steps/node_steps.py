"""The steps that run for each node."""

import fcntl
import tempfile
import uuid
from pathlib import Path

from . import requests
from .kube import Mark
from .safety import API_PATIENCE, Live
from .waiting import NotYet, Stop, glance, say, wait

_RELEASE_PATIENCE = 30


def drain(request: requests.Drain) -> str:
    """Stands before the machine, as the providers restart or replace a VM without asking. Prints a new token."""
    live, node, shape = Live(request.cluster), request.node, request.shape
    nodes = glance(live.kube.nodes)
    blind = nodes is None and bool(node.address and request.cluster.endpoint)
    if blind and glance(lambda: live.distribution.is_running(node)):
        # It is a working member, so a silent API is no licence to restart it.
        nodes = live.nodes(node.name)
    if (seen := (nodes or {}).get(node.name)) and (mark := seen.mark):
        # After a failed run the record is old or empty, so preview may have let this through.
        if changed := sorted({key for key, _ in mark.fixed.items() ^ shape.fixed.items()}):
            kept = "; ".join(f"{key}: {mark.fixed.get(key, 'not set')}" for key in changed)
            raise Stop(f"{node.name} is running, and this edit cannot be made on a running node yet. Put back {kept}.")
        if mark.size != shape.size and not seen.dead:
            live.take_out(node.model_copy(update={"address": node.address or seen.address}))
    return uuid.uuid4().hex


def member(request: requests.Member) -> None:
    """Join or update the node, read the result back, and return it to service."""
    live, node = Live(request.cluster), request.node
    ours = live.distribution.reach(node)
    # A blank machine only ever joins, so it needs the API. In a known node's place, its own ghost would keep it out.
    if not ours and (node.name in live.nodes(node.name, node.boot_timeout) or node.role == "controlplane"):
        live.forget(node.name, node.role == "controlplane")
    live.distribution.configure(node, request.setup, ours, before_restart=lambda: live.take_out(node))
    boot = live.distribution.settled(node, request.setup)

    def ready() -> None:
        seen = live.kube.node(node.name)
        # A Node stays Ready for a while after its machine goes down.
        if seen.boot_id != boot:
            raise NotYet("its kubelet has not reported since it booted")
        if not seen.ready and live.kube.networked():
            raise NotYet(f"it is not Ready: {seen.complaint}")

    wait(node.name, "its Node to register", node.boot_timeout, lambda: _mark(live, request, done=False))
    wait(node.name, "its Node to be Ready", node.boot_timeout, ready)
    wait(node.name, "its return to service", API_PATIENCE, lambda: _mark(live, request, done=True))
    say(f"{node.name}: is a member")


def _mark(live: Live, request: requests.Member, done: bool) -> None:
    """Set our labels and taints, and remove those that were ours. Others' stay."""
    seen = live.kube.node(request.node.name)
    old = seen.mark or Mark(pool="", fixed={}, size=request.shape.size, labels=[], taints=[])
    mark = Mark(
        pool=request.node.pool,
        fixed=request.shape.fixed,
        size=request.shape.size if done else old.size,
        labels=sorted(request.labels),
        taints=request.taints,
        cordoned=old.cordoned and not done,
    )
    if done and mark == old:
        return
    ours = {(taint.key, taint.effect) for taint in (*old.taints, *mark.taints)}
    taints = [taint for taint in seen.taints if (taint["key"], taint["effect"]) not in ours]
    live.kube.update(
        seen,
        mark,
        dict.fromkeys(old.labels) | request.labels,
        taints=taints + [taint.model_dump() for taint in mark.taints],
        unschedulable=seen.cordoned and not (done and old.cordoned),
    )


def leave(request: requests.Member) -> None:
    """The delete of `member`. Pulumi deletes unrelated resources at once, so leaving nodes queue on a lock."""
    live, node = Live(request.cluster), request.node

    def alive() -> bool:
        try:
            return live.distribution.is_ours(node)
        except NotYet:
            seen = live.kube.nodes().get(node.name)
            if seen and not seen.dead:
                raise
            return False

    with Path(tempfile.gettempdir(), f"boatyard-{request.cluster.roots.id}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        registered = node.name in live.nodes(node.name)
        if wait(node.name, "it to answer or be seen dead", API_PATIENCE, alive):
            if registered:
                live.take_out(node, leaving=True)
            wait(node.name, "it to leave", API_PATIENCE, lambda: live.distribution.erase(node, graceful=True))
            wait(node.name, "its reset", node.boot_timeout, lambda: _erased(live, node))
        live.forget(node.name, node.role == "controlplane")
    say(f"{node.name}: has left")


def claim(request: requests.Claim) -> str:
    """The `machine` of an existing one. Changes nothing, and prints its MAC."""
    return Live(request.cluster).distribution.inspect(request.node, request.disks)


def release(request: requests.Claim) -> None:
    """The delete of `claim`: erase the cluster's data. A dead machine must not block a destroy."""
    live, node = Live(request.cluster), request.node

    def attempt() -> None:
        if live.distribution.is_ours(node):
            live.distribution.erase(node, graceful=False)

    try:
        wait(node.name, "its reset to start", _RELEASE_PATIENCE, attempt)
        wait(node.name, "its reset", API_PATIENCE, lambda: _erased(live, node))
    except Stop as failure:
        say(f"warning: {failure}")
        say(f"{node.name} may still hold the cluster's data and keys. If so, erase it.")


def _erased(live: Live, node: requests.Node) -> None:
    if glance(lambda: live.distribution.is_ours(node)):
        raise NotYet("it still runs as a member")
