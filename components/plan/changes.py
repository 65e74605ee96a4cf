"""What an edit does to each node."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from .record import NodeRecord, Record, Settings

Action = Literal["add", "update", "restart", "move", "rebuild", "remove"]


class Change(NamedTuple):
    node: str | None
    """None for the cluster as a whole."""
    action: Action
    reason: str

    def __str__(self) -> str:
        return f"{self.node or 'cluster'}: {self.action} ({self.reason})"


def changes(old: Record, new: Record) -> list[Change]:
    found = [change for name, node in new.nodes.items() for change in _node(name, old.nodes.get(name), node)]
    found += [Change(name, "remove", "no longer in the stack") for name in old.nodes if name not in new.nodes]
    reasons = [_reason(*edit) for edit in edits(old.live, new.live).items() if edit[0] != "network.cidr"]
    return found + [Change(None, "update", "; ".join(reasons))] * bool(reasons and old.nodes)


def edits(old: Settings, new: Settings) -> dict[str, str]:
    return {
        key: f"{old.get(key, 'not set')} => {new.get(key, 'not set')}"
        for key in old | new
        if old.get(key) != new.get(key)
    }


def _node(name: str, old: NodeRecord | None, new: NodeRecord) -> Iterator[Change]:
    if not old:
        yield Change(name, "add", f"new in the pool {new.pool}")
        return

    def groups(node: NodeRecord) -> dict[Action, Settings]:
        """From the most disruptive: a move keeps the node running."""
        return {
            "rebuild": {"generation": str(node.generation)} | node.fixed,
            "restart": node.size | node.software,
            "move": {"proxmox.host": node.host} if node.host else {},
            "update": node.live,
        }

    found = {action: edits(before, groups(new)[action]) for action, before in groups(old).items()}
    if action := next(filter(found.get, found), None):
        reasons = dict.fromkeys(_reason(*edit) for group in found.values() for edit in group.items())
        yield Change(name, action, "; ".join(reasons))


def _reason(key: str, edit: str) -> str:
    return f"{key} changed" if "#" in edit else f"{key}: {edit}"
