"""The Image Factory schematic of a node, and the images that come from it."""

import hashlib

from ..config.documents import dump
from ..plan.model import Node


def schematic(node: Node) -> str:
    """The exact bytes that the factory hashes."""
    lines = []
    if node.talos.kernel_args:
        lines += ["    extraKernelArgs:", *(f"        {dump([arg]).strip()}" for arg in node.talos.kernel_args)]
    if node.talos.extensions:
        lines += ["    systemExtensions:", "        officialExtensions:"]
        lines += [f"            - {name}" for name in node.talos.extensions]
    return "\n".join(["customization:" if lines else "customization: {}", *lines, ""])


def schematic_id(node: Node) -> str:
    return node.talos.schematic or hashlib.sha256(schematic(node).encode()).hexdigest()


def image_url(node: Node, extension: str) -> str:
    # nocloud reads its first address from a cloud-init drive, where metal would only ask DHCP.
    return f"{node.talos.factory}/image/{schematic_id(node)}/{node.talos.version}/nocloud-amd64.{extension}"


def installer(node: Node) -> str:
    platform = "metal" if node.platform == "existing" else "nocloud"
    registry = node.talos.factory.partition("://")[2]
    return node.talos.installer_image or f"{registry}/{platform}-installer/{schematic_id(node)}:{node.talos.version}"
