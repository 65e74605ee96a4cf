"""Who waits for whom. Build in parallel, disturb in turn."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from .model import Plan


@dataclass(frozen=True)
class Turns:
    first: str
    """The control plane at the head of the lane."""
    new: frozenset[str]
    """Nodes that have never been members. Their machines wait for no other node."""
    ahead: dict[str, list[str]]
    """The nodes that must be in order before each node is joined or disturbed."""


def turns(plan: Plan, order: Sequence[str], known: Collection[str]) -> Turns:
    nodes = {node.name: node for node in plan.nodes}
    lane = [name for name in order if nodes[name].role == "controlplane"]
    ahead = {name: lane[:index] for index, name in enumerate(lane)}
    queues: dict[str, list[str]] = defaultdict(list)
    for name in order:
        if name not in ahead:
            queue, width = queues[nodes[name].pool], nodes[name].max_unavailable
            ahead[name] = [queue[-width]] if name in known and len(queue) >= width else lane
            if name in known:
                queue.append(name)
    return Turns(lane[0], frozenset(nodes.keys() - known), ahead)
