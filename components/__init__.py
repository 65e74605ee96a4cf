"""Kubernetes clusters on your own hardware, as Pulumi components."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .addons.cilium import CiliumAddon as CiliumAddon
    from .config.spec import ClusterSpec as ClusterSpec
    from .k3s_cluster import K3sCluster as K3sCluster
    from .node_pool import NodePool as NodePool
    from .stack import last_record as last_record
    from .stack import stack_spec as stack_spec
    from .talos_cluster import TalosCluster as TalosCluster

# Loaded on first use, so that a step and `boatyard check` start without Pulumi.
_EXPORTS = {
    "CiliumAddon": ".addons.cilium",
    "ClusterSpec": ".config.spec",
    "K3sCluster": ".k3s_cluster",
    "NodePool": ".node_pool",
    "TalosCluster": ".talos_cluster",
    "last_record": ".stack",
    "stack_spec": ".stack",
}
__all__ = ["CiliumAddon", "ClusterSpec", "K3sCluster", "NodePool", "TalosCluster", "last_record", "stack_spec"]


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name], __name__), name)
