"""Checks of the cluster as a whole, and of its pools."""

import re
from collections.abc import Iterator

from ..config.block import planned_keys, to_camel
from ..config.faults import Fault
from ..config.spec import ClusterSpec, Pool
from .model import Plan
from .nodes import counted_names, platform_choices

MAX_NODES = 1000


def size_faults(spec: ClusterSpec) -> Iterator[Fault]:
    """Runs before any node is made, so that a huge count is refused at once."""
    sizes = {name: len(pool.nodes) if pool.count is None else pool.count for name, pool in spec.pools.items()}
    if (total := sum(sizes.values())) > MAX_NODES:
        largest = max(sizes, key=sizes.__getitem__)
        yield Fault(
            f"pools.{largest}.{'nodes' if spec.pools[largest].count is None else 'count'}",
            f"makes {total:,} nodes in all, and a stack holds at most {MAX_NODES:,}. Lower it, or split the cluster.",
        )


def cluster_faults(plan: Plan) -> Iterator[Fault]:
    spec = plan.spec
    for key, feature in planned_keys(spec):
        yield Fault(key, f"has no effect yet: {feature} is not part of this version of Boatyard.", warning=True)
    if spec.talos and spec.k3s:
        yield Fault("k3s", "is set beside `talos`, and a cluster runs one of them. Remove the other.")
    elif not plan.distribution:
        yield Fault("talos", "is required, or else `k3s`. Add one of them, with its `version`.", unless=("k3s",))
    if "kubeconfig_mode" in spec.model_fields_set and not spec.kubeconfig_path:
        yield Fault("kubeconfigMode", "has no effect without kubeconfigPath.", True, ("kubeconfigPath",))
    if (path := spec.kubeconfig_path) and path == spec.talosconfig_path and not path.endswith("/"):
        yield Fault("talosconfigPath", "is also kubeconfigPath. Give each a file of its own.")
    yield from _control_planes(plan)
    yield from _cni(spec)
    for name, pool in spec.pools.items():
        yield from _pool(spec, name, pool)
    for platform in ("proxmox", "libvirt"):
        if getattr(spec, platform) and all(node.platform not in (platform, None) for node in plan.nodes):
            yield Fault(
                platform,
                "is used by no node. Remove it.",
                warning=True,
                unless=("pools.*.count", "pools.*.nodes.*", "pools.*.platform"),
            )


def _control_planes(plan: Plan) -> Iterator[Fault]:
    count, network = len(plan.control_planes), plan.spec.network
    chosen = [name for name, pool in plan.spec.pools.items() if pool.role == "controlplane"]
    sizes = [f"pools.{name}.{key}" for name in chosen for key in ("count", "nodes.*.absent")]
    unless = ("pools.*.role", "pools.*.nodes.*.role", *sizes)
    if not count:
        fix = "Give a pool `role: controlplane` and a node. To remove the only one, use `pulumi destroy`."
        yield Fault("pools", f"has no control plane. {fix}", unless=unless)
    elif count % 2 == 0:
        yield Fault(
            f"pools.{plan.control_planes[0].pool}",
            f"an even number of control planes, {count}, survives no more failures than {count - 1}. Make it odd.",
            warning=True,
            unless=unless,
        )
    if count > 1 and not network.endpoint and not network.vip:
        yield Fault(
            "network.vip",
            f"is needed for {count} control planes to share one endpoint. Set it to a free address, "
            "or set network.endpoint to your load balancer.",
            unless=("network.endpoint",),
        )
    if count and not any(node.schedulable for node in plan.nodes):
        yield Fault(
            "pools",
            "no node takes workloads. Add workers, or drop `schedulable: false`.",
            True,
            (*unless, "pools.*.count"),
        )


def _cni(spec: ClusterSpec) -> Iterator[Fault]:
    cni = spec.network.cni
    if cni == "cilium" and not spec.addons.cilium:
        yield Fault(
            "addons.cilium.version",
            "is required, as network.cni is cilium. Add a version, like 1.18.12, or pick another CNI.",
            unless=("network.cni",),
        )
    if cni == "calico":
        yield Fault("network.cni", "Boatyard does not install Calico yet: nodes are NotReady until you do.", True)
    for name in ("cilium", "calico", "flannel"):
        if name != cni and getattr(spec.addons, name):
            yield Fault(
                f"addons.{name}", f"does not fit network.cni, {cni}. Change one of them.", unless=("network.cni",)
            )
    repository = spec.addons.cilium and spec.addons.cilium.repository
    if repository and re.match(r"\w+://[^/]*@", repository):
        yield Fault("addons.cilium.repository", "holds a login, which would end up in logs. Take it out of the URL.")


def _pool(spec: ClusterSpec, name: str, pool: Pool) -> Iterator[Fault]:
    path = f"pools.{name}"
    choices = platform_choices(spec, pool)
    if len(choices) != 1:
        fix = (
            f"Set it to {' or '.join(choices)}" if choices else "Add a proxmox or libvirt block, or set it to existing"
        )
        yield Fault(f"{path}.platform", f"is needed. {fix}.", unless=("proxmox", "libvirt", "matchbox"))
    elif choices == ["matchbox"]:
        yield Fault(f"{path}.platform", "booting machines over PXE is not part of this version yet. Use existing.")
    if pool.count is None:
        if "nodes" not in pool.model_fields_set:
            yield Fault(f"{path}.count", "is needed. Set it, or list the pool's `nodes`.", unless=(f"{path}.nodes",))
        keys = [to_camel(key) for key in pool.model_fields_set & {"name_prefix", "first_number", "first_address"}]
        for key in keys + ["proxmox.firstVmId"] * bool(pool.proxmox.first_vm_id):
            yield Fault(
                f"{path}.{key}", "goes with `count` only. Add one, or set it node by node.", unless=(f"{path}.count",)
            )
        return
    names = counted_names(name, pool)
    if names and not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", names[-1]):
        yield Fault(
            f"{path}.namePrefix" if pool.name_prefix else path,
            f"gives the node name '{names[-1]}', which is not a valid hostname. "
            "Set a namePrefix of lower-case letters, digits and hyphens, for names of at most 63 characters.",
            unless=(f"{path}.namePrefix",),
        )
    for stray in pool.nodes.keys() - names:
        span = f"{names[0]} to {names[-1]}" if names else "no nodes"
        yield Fault(
            f"{path}.nodes.{stray}",
            f"overrides a node that the pool does not have: it counts {span}. Fix the name or the count.",
            warning=pool.nodes[stray].absent,
            unless=(f"{path}.namePrefix", f"{path}.firstNumber"),
        )
