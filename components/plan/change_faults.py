"""Edits that would harm the cluster that the record describes."""

from collections.abc import Iterator
from string import digits

from pydantic.alias_generators import to_snake

from ..config.faults import Fault
from .model import Node, Plan
from .record import NodeRecord, Record

_COUNTED = {"address": ("first_address",), "proxmox.vmId": ("proxmox.first_vm_id",)}


def change_faults(plan: Plan, old: Record, new: Record) -> Iterator[Fault]:
    for key, edit in _edits(old.fixed, new.fixed):
        yield Fault(key, f"cannot change on a running cluster ({edit}). Put it back, or build a new stack.")
    leaving = {name: node for name, node in old.nodes.items() if name not in new.nodes}
    before, after = ({node.pool for node in record.nodes.values()} for record in (old, new))
    for node in plan.nodes:
        was, now = old.nodes.get(node.name), new.nodes[node.name]
        for key, edit in _edits(was.fixed, now.fixed) if was else ():
            yield Fault(
                node.where(to_snake(key), *_COUNTED.get(key, ())),
                f"cannot change on the running node {node.name} yet ({edit}). "
                "Put it back, or add a new node with it and then remove this one.",
            )
        if was and was.size != now.size and not plan.endpoint:
            yield Fault(
                node.where("memory", "cores"),
                "cannot change while the endpoint comes from DHCP, as the node could not be drained. Put it back.",
            )
        if not was:
            yield from _takeovers(node, now, leaving, renamed=set() if node.pool in before else before - after)


def _takeovers(node: Node, now: NodeRecord, leaving: dict[str, NodeRecord], renamed: set[str]) -> Iterator[Fault]:
    """A new node in a leaving one's place. Mostly that is a renamed pool, whose nodes would all be erased."""
    for name, other in leaving.items():
        prefix = name.rstrip(digits)
        keep = f"Remove {name} in a run of its own, or keep its name: for a renamed pool, set `namePrefix: {prefix}`."
        for key in ("address", "mac", "proxmox.vmId"):
            if key in now.fixed and now.fixed[key] == other.fixed.get(key):
                yield Fault(
                    node.where(to_snake(key), *_COUNTED.get(key, ())),
                    f"the new node {node.name} would take {now.fixed[key]} from {name}, which leaves only "
                    f"afterwards. {keep}",
                )
        twin = node.name == f"{node.pool}-{name.removeprefix(prefix)}" and node.role == other.fixed["role"]
        if twin and other.pool in renamed and not node.address and "address" not in other.fixed:
            yield Fault(f"pools.{node.pool}", f"would erase {name}, and make {node.name} in its place. {keep}")


def _edits(old: dict[str, str], new: dict[str, str]) -> Iterator[tuple[str, str]]:
    for key in old | new:
        if old.get(key) != new.get(key):
            yield key, f"{old.get(key, 'not set')} => {new.get(key, 'not set')}"
