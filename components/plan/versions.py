"""Which versions work together."""

from collections.abc import Iterator

from ..config.faults import Fault
from .model import Plan

KUBERNETES_MINORS = {"1.9": range(27, 33), "1.10": range(28, 34), "1.11": range(29, 35), "1.12": range(30, 36)}
"""The Kubernetes 1.x that each Talos series supports. Nodes only check this from 1.11 on, and talosctl never does."""


def version_faults(plan: Plan) -> Iterator[Fault]:
    if not (talos := plan.spec.talos):
        return
    kubernetes = talos.kubernetes_version
    wanted = {"talos.version": talos.version} | {node.where("talos.version"): node.talos.version for node in plan.nodes}
    for path, version in wanted.items():
        if not version:
            continue
        if not (minors := KUBERNETES_MINORS.get(version.series)):
            yield Fault(path, f"Talos {version} is not supported. Use a release of {', '.join(KUBERNETES_MINORS)}.")
        elif kubernetes.major != 1 or kubernetes.minor not in minors:
            yield Fault(
                "talos.kubernetesVersion",
                f"Talos {version} does not support Kubernetes {kubernetes}. Use 1.{minors[0]} to 1.{minors[-1]}.",
                unless=(path,),
            )
        elif version.minor - talos.version.minor not in (0, 1):
            yield Fault(
                path,
                f"{version} is too far from the stack's {talos.version}. Use its minor version or the next.",
                unless=("talos.version",),
            )
