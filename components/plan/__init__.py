"""From a config to its nodes, and to everything that can be seen offline to be wrong with them."""

import re
from collections.abc import Iterable

from ..config.faults import Fault
from ..config.spec import ClusterSpec
from .address_faults import address_faults
from .change_faults import change_faults
from .cluster_faults import cluster_faults, size_faults
from .k3s_faults import k3s_faults
from .machine_faults import machine_faults
from .model import Plan
from .nodes import resolve
from .record import Record
from .recording import record_of
from .talos_faults import talos_faults

_BY_DISTRIBUTION = {"talos": [talos_faults], "k3s": [k3s_faults], None: []}


def make_plan(spec: ClusterSpec, last: Record) -> tuple[Plan, list[Fault]]:
    """The plan is only fit to build if all of the faults are warnings."""
    if too_large := list(size_faults(spec)):
        return Plan(spec, ()), too_large
    plan = Plan(spec, resolve(spec, last))
    checks = (cluster_faults, address_faults, machine_faults, *_BY_DISTRIBUTION[plan.distribution])
    faults = [fault for check in checks for fault in check(plan)]
    # A faulty config describes no real change, so comparing it would only add noise.
    if last.nodes and all(fault.warning for fault in faults):
        faults += change_faults(plan, last, record_of(plan, last))
    return plan, _once_per_pool(faults)


def _once_per_pool(faults: Iterable[Fault]) -> list[Fault]:
    """A counted pool's nodes all repeat a fault, with other numbers. The first says enough."""
    first: dict[tuple[str, str], Fault] = {}
    for fault in faults:
        first.setdefault((fault.path, re.sub(r"\d+(?![\w-]*\.[a-z])", "", fault.message)), fault)
    return list(first.values())
