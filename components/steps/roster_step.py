"""The step that looks at the whole live cluster before any node is touched."""

import json
import re

from . import requests
from .kube import KubeNode
from .safety import API_PATIENCE, Live
from .waiting import NotYet, Stop, glance, say, wait

_PRODUCTS = {"kubeletVersion": "Kubernetes", "osImage": "Talos"}


def roster(request: requests.Roster) -> str:
    """Forget our nodes that are dead and no longer wanted. Print the members, and the order of turns."""
    live, wanted = Live(request.cluster), request.nodes
    nodes = glance(live.kube.nodes) or {}
    for name in nodes.keys() & wanted.keys():
        _check_versions(nodes[name], wanted[name])
    for name, node in nodes.items():
        if not (mark := node.mark):
            continue
        if name not in wanted:
            # Deletes come last, and until then a dead node would block every other change.
            if not request.protect and _is_dead(live, mark.node):
                say(f"{name}: is dead and no longer wanted")
                live.forget(mark.node)
        elif mark.out and node.ready and not mark.stale_boot and mark.stamp == wanted[name].stamp:
            # The edit that took it out was interrupted and undone, so none of its own steps may run.
            live.note(name, cordon=False)

    def rank(name: str) -> int:
        # A node that is already out must go first, or the gate would hold the others for it.
        if not (node := nodes.get(name)):
            return 2
        if node.dead:
            return 0 if _is_rebuilt(node, wanted[name]) else 1
        return 3 if node.mark and node.mark.out else 4 if not node.ready else 5

    return json.dumps({"order": sorted(wanted, key=rank), "members": list(nodes)})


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
