"""The step that looks at the whole live cluster before any node is touched."""

import json
import re
from functools import partial

from . import requests
from .drain_step import lowered
from .kube import KubeNode, Mark
from .safety import API_PATIENCE, Live
from .waiting import NotYet, Stop, glance, last_output, say, wait

_PRODUCTS = {"kubeletVersion": "Kubernetes", "osImage": "Talos"}


def roster(request: requests.Roster) -> str:
    """Forget our nodes that are dead and no longer wanted. Print the members, and the order of turns."""
    live, wanted = Live(request.cluster), request.nodes
    nodes = (last_output() and live.look(request.cluster.name)) or {}  # On the first run there is no cluster to ask.
    for name in nodes.keys() & wanted.keys():
        _check_versions(nodes[name], wanted[name])
        if (mark := nodes[name].mark) and wanted[name].generation < mark.erased_for:
            raise lowered(name, mark.erased_for)
    for release in request.releases if nodes else ():
        glance(partial(live.kube.unlock_release, release))
    # A control plane's kubelet may outlive its etcd.
    down = {name for name, node in nodes.items() if node.dead or (node.control_plane and not live.votes(node.address))}
    for name, node in nodes.items():
        if not (mark := node.mark):
            continue
        if name not in wanted:
            if not request.protect:
                _clear_away(live, node, mark, name in down)
        elif node.dead and node.control_plane and _is_rebuilt(node, wanted[name]) and not request.protect:
            # Now, as etcd takes no new member while another is dead, and two may be.
            live.note(name, erased_for=wanted[name].generation)
            live.unseat(mark.node)
        elif mark.out and node.ready and not mark.stale_boot and mark.stamp == wanted[name].stamp:
            # The edit that took it out was interrupted and undone, so none of its own steps may run.
            live.note(name, cordon=False, unwanted=False)
        elif mark.unwanted:
            live.note(name, unwanted=False)

    def rank(name: str) -> int:
        # A node that is already out must go first, or the gate would hold the others for it.
        if not (node := nodes.get(name)):
            return 2
        if name in down:
            return 0 if _is_rebuilt(node, wanted[name]) else 1
        return 3 if node.mark and node.mark.out else 4 if not node.ready else 5

    return json.dumps({"order": sorted(wanted, key=rank), "members": list(nodes)})


def _clear_away(live: Live, node: KubeNode, mark: Mark, down: bool) -> None:
    """Deletes come last, and until then a node that is dead or broken would block every other change."""
    if _is_dead(live, mark.node):
        say(f"{node.name}: is dead and no longer wanted")
        live.forget(mark.node)
    elif down or mark.out or not node.ready:
        live.note(node.name, unwanted=True)
        if down and not live.votes(node.address):
            live.unseat(mark.node)


def _is_rebuilt(node: KubeNode, wanted: requests.Wanted) -> bool:
    return bool(node.mark and node.mark.shape.generation < wanted.generation)


def _is_dead(live: Live, node: requests.Node) -> bool:
    def attempt() -> bool:
        if live.kube.node(node.name).dead:
            return True
        if not glance(lambda: live.distribution.is_running(node)):
            raise NotYet("it is silent, and Kubernetes has yet to notice")
        return False

    try:
        return wait(node.name, "it to answer or be seen dead", API_PATIENCE, attempt)
    except Stop:
        return False  # Its own leave will say what is wrong.


def _check_versions(node: KubeNode, wanted: requests.Wanted) -> None:
    """A failed run may have upgraded nodes that the record knows nothing of, and a channel has no number offline."""
    for field, version in wanted.versions.items() if node.control_plane or not _is_rebuilt(node, wanted) else ():
        runs, goal = (
            re.search(r"v1\.(\d+)[\w.+-]*", text) for text in (node.raw["status"]["nodeInfo"][field], version)
        )
        if runs and goal and (step := int(goal[1]) - int(runs[1])) not in (0, 1):
            problem = f"{node.name} already runs {_PRODUCTS[field]} {runs[0]}, and cannot"
            if step < 0:
                raise Stop(f"{problem} go back to {version}. Finish the upgrade, or restore a backup.")
            raise Stop(f"{problem} skip a minor version to {version}. Go to 1.{int(runs[1]) + 1} first.")
