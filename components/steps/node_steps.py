"""The steps that bring a node into the cluster, keep it as it should be, and take it out."""

import json
from contextlib import suppress
from typing import Any

from . import requests
from .kube import Mark
from .safety import API_PATIENCE, Live
from .waiting import NotYet, Stop, glance, last_output, say, wait

_RELEASE_PATIENCE = 30


def member(request: requests.Member) -> None:
    """Join or update the node, read the result back, and return it to service."""
    live, node, setup = Live(request.cluster), request.node, request.setup
    ours = live.distribution.reach(node)
    # A blank machine only ever joins, so it needs the API. In a known node's place, its own ghost would keep it out.
    if not ours and (node.name in live.nodes(node) or node.role == "controlplane"):
        live.forget(node)

    def take_out() -> None:
        # One that has only just joined may take pods at any moment. Without a mark, its cordon would be the user's.
        with suppress(Stop):
            wait(node.name, "its Node", min(node.patience, 30), lambda: _mark(live, request, done=False))
        live.take_out(node)

    def boot_id() -> str:
        return wait(node.name, "its boot id", node.boot_timeout, lambda: live.distribution.boot_id(node))

    # A platform grows or adds a disk without a restart, and a system only takes it up as it boots.
    before = glance(lambda: live.kube.node(node.name)) if ours else None
    if before and before.mark and before.mark.stale_boot and before.mark.stale_boot == boot_id():
        live.restart(node)
    live.distribution.configure(node, setup, ours, take_out)
    live.distribution.settled(node, setup, take_out)
    boot = boot_id()

    def ready() -> None:
        seen = live.kube.node(node.name)
        # A Node stays Ready for a while after its machine goes down.
        if seen.boot_id != boot:
            raise NotYet("its kubelet has not reported since it booted")
        if not seen.version.startswith(setup.kubernetes_version):
            raise NotYet(f"its kubelet is {seen.version}, not {setup.kubernetes_version}")
        if not seen.ready and (seen.dead or live.kube.networked()):
            raise NotYet(f"it is not Ready: {seen.complaint}")

    wait(node.name, "its Node to register", node.boot_timeout, lambda: _mark(live, request, done=False))
    wait(node.name, "its Node to be Ready", node.boot_timeout, ready)
    if node.role == "controlplane":
        wait(node.name, "kube-proxy to follow", API_PATIENCE, lambda: live.kube.align_proxy(setup.kubernetes_version))
    wait(node.name, "its return to service", API_PATIENCE, lambda: _mark(live, request, done=True))
    say(f"{node.name}: is a member")


def _mark(live: Live, request: requests.Member, done: bool) -> None:
    """Set our labels and taints, and remove those that were ours. Others' stay."""
    seen = live.kube.node(request.node.name)
    mark = Mark(node=request.node.public(), shape=request.shape, labels=sorted(request.labels), taints=request.taints)
    old = seen.mark or mark
    if done:
        mark = mark.model_copy(update={"stamp": request.stamp})
    else:
        mark = mark.model_copy(update=old.model_dump(include={"stamp", "out", "cordoned", "stale_boot"}))
    ours = {(taint.key, taint.effect) for taint in (*old.taints, *mark.taints)}
    taints = [taint for taint in seen.taints if (taint["key"], taint["effect"]) not in ours]
    live.kube.update(
        seen,
        mark,
        dict.fromkeys(old.labels) | request.labels,
        taints=taints + [taint.model_dump() for taint in mark.taints],
        unschedulable=seen.cordoned and not (done and old.cordoned),
    )


def leave(request: requests.Seat) -> None:
    """The delete of a seat."""
    Live(request.cluster).remove(request.node)


def claim(request: requests.Claim) -> str:
    """The `machine` of an existing one. Prints its MAC, and changes nothing unless the node is being rebuilt."""
    live, node = Live(request.cluster), request.node
    now: dict[str, Any] = {"generation": request.generation, "role": node.role}
    last = json.loads(last_output() or "{}") or now
    # The drain has erased it, unless it was down then. Now that it is back, it may take pods again.
    if request.generation > last["generation"] and live.distribution.reach(node):
        with suppress(Stop):
            wait(node.name, "its old Node", 10, lambda: live.kube.node(node.name))
        live.remove(node.model_copy(update={"role": last["role"]}))
    return json.dumps(now | {"mac": live.distribution.inspect(node, request.disks)})


def release(request: requests.Claim) -> None:
    """The delete of `claim`: erase the cluster's data. A dead machine must not block a destroy."""
    live, node = Live(request.cluster), request.node

    def attempt() -> None:
        if live.distribution.is_ours(node):
            live.distribution.erase(node, graceful=False)

    try:
        wait(node.name, "its reset to start", min(node.boot_timeout, _RELEASE_PATIENCE), attempt)
        live.await_erased(node)
    except Stop as failure:
        say(f"warning: {failure}")
        say(f"{node.name} may still hold the cluster's data and keys. If so, erase it.")
