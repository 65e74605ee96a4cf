"""Checks that only concern Talos: its versions, its image and its install."""

from collections.abc import Iterator

from ..config.faults import Fault
from .address_faults import gateway_faults
from .machine_faults import memory_faults
from .model import Node, Plan

KUBERNETES_MINORS = {"1.9": range(27, 33), "1.10": range(28, 34), "1.11": range(29, 35), "1.12": range(30, 36)}
"""The Kubernetes 1.x that each Talos series supports. Nodes only check this from 1.11 on, and talosctl never does."""


def talos_faults(plan: Plan) -> Iterator[Fault]:
    yield from _versions(plan)
    for node in plan.nodes:
        yield from node.scoped([*_image(node), *_hardware(node), *node.idle("on Talos", "k3s", "ssh")])


def _versions(plan: Plan) -> Iterator[Fault]:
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


def _image(node: Node) -> Iterator[Fault]:
    contents = ("talos.extensions", "talos.kernel_args")
    if node.gpu and (node.talos.schematic or (node.installs and node.talos.installer_image)):
        yield Fault(node.where("gpu"), "adds no driver to an image of your own. Build the driver into that.", True)
    if node.image:
        yield from node.idle(
            "on a disk copied from an image of your own. Build it into that", *contents, "talos.schematic"
        )
    elif node.installs and node.talos.installer_image:
        yield from node.idle("beside talos.installerImage. Build it into that", *contents)
    elif node.talos.schematic:
        yield from node.idle("beside talos.schematic. Build it into that", *contents)
    if node.platform and not node.installs:
        yield from node.idle("on a disk that is copied from an image, until an upgrade", "talos.installer_image")


def _hardware(node: Node) -> Iterator[Fault]:
    yield from memory_faults(node, worker=1024)
    if node.platform != "existing":
        return
    yield from gateway_faults(node)
    if node.network.gateway and not node.network.cidr:
        yield Fault(
            node.where("network.gateway"),
            "has no effect without network.cidr: machines keep using DHCP. Add it to make their addresses static.",
            warning=True,
            unless=("network.cidr",),
        )
    chosen = node.install_disk.model_fields_set if node.install_disk else set()
    if not chosen:
        yield Fault(
            node.where("install_disk"),
            f"is needed for {node.name}: Talos erases that disk, so there is no default. "
            "List a machine's disks with `talosctl get disks --insecure -n ADDRESS`.",
            unless=("installDisk", "installDisk.*"),
        )
    elif "path" in chosen and len(chosen) > 1:
        yield Fault(node.where("install_disk"), "has both a path and a selector. Keep one of them.")
