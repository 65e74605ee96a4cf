"""Checks that only concern k3s: its settings, and the Linux under it."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from ..config import k3s_keys
from ..config.block import to_camel
from ..config.faults import Fault
from .machine_faults import memory_faults
from .model import Node, Plan

_SOURCES = ("proxmox.template", "proxmox.image", "libvirt.image")
_PACKAGED = ("coredns", "servicelb", "traefik", "local-storage", "metrics-server", "runtimes")
_IMAGE = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2"


def k3s_faults(plan: Plan) -> Iterator[Fault]:
    spec = plan.spec
    if spec.talosconfig_path:
        yield Fault("talosconfigPath", "has no effect on k3s.", warning=True)
    token = spec.k3s and spec.k3s.token
    if token and re.fullmatch(r"K10.*|[a-z0-9]{6}\.[a-z0-9]{16}|", token.get_secret_value().strip(), re.DOTALL):
        yield Fault("k3s.token", "is not a plain password to k3s. Use random hex, as from `openssl rand -hex 32`.")
    blocks = {path: getattr(layer, "k3s", None) for node in plan.nodes for path, layer in node.layers}
    for path, block in blocks.items():
        for name in ("config", "server_config") if block else ():
            for key, value in getattr(block, name).items():
                yield from _setting(plan, f"{path}k3s.{to_camel(name)}", key, value)
    for node in plan.nodes:
        yield from node.scoped([*_machine(plan, node), *_agrees(plan, node), *memory_faults(node, worker=512)])


def _setting(plan: Plan, block: str, key: str, value: Any) -> Iterator[Fault]:
    name, cni = key.partition(":")[0].removesuffix("+"), plan.spec.network.cni
    path = f"{block}.{key.partition(':')[0]}"
    # k3s takes one spelling only, but a key that is ours must not get through in any.
    folded = {known.replace("-", ""): known for known in k3s_keys.SERVER | k3s_keys.AGENT}
    meant = folded.get(re.sub(r"[\W_]", "", name.lower()))
    owned = k3s_keys.OWNED
    if cni != "flannel" or value == "none":
        owned = owned | dict.fromkeys(("flannel-backend", "disable-network-policy"), "Use network.cni")
    if plan.spec.network.vip:
        owned = owned | {"bind-address": "Remove it: the API must also listen on the VIP"}
    if plan.spec.network.mirrors:
        owned = owned | {"private-registry": "Remove it, or network.mirrors"}
    if meant in owned:
        yield Fault(path, f"is Boatyard's to set. {owned[meant]}.", unless=("network.cni",))
    elif meant != name or ":" in key:
        meant = meant or next(iter(get_close_matches(name, folded.values(), 1, 0.7)), None)
        fix = f"Did you mean '{meant}'?" if meant else "Remove it, unless your k3s is newer than 1.36."
        yield Fault(path, f"is not a key that k3s knows, so it would be dropped. {fix}", warning=True)
    elif name not in k3s_keys.AGENT and block.endswith(".config"):
        yield Fault(path, "is for servers, and agents drop it. Move it to serverConfig.", warning=True)
    if any(isinstance(item, dict | list | None) for item in (value if isinstance(value, list) else [value])):
        yield Fault(path, "is empty or nested, and k3s takes only a value or a list of them. Write `- name=value`.")
    elif name == "disable" and (odd := set(re.findall(r"[\w-]+", str(value))) - set(_PACKAGED)):
        yield Fault(path, f"k3s ignores {min(odd)} here. It can disable: {', '.join(_PACKAGED)}.", warning=True)
    elif name == "write-kubeconfig-mode" and not isinstance(value, str):
        yield Fault(path, 'is read as a number, which changes its digits. Write it like "0600", in quotes.')


def _machine(plan: Plan, node: Node) -> Iterator[Fault]:
    yield from node.idle("on k3s", "talos", "network.ntp_servers")
    if node.is_vm and node.user == "admin":
        yield Fault(node.where("ssh.user"), "is a group on Ubuntu, where cloud-init then makes no such user.", True)
    if node.gpu:
        yield Fault(
            node.where("gpu"), "only labels a k3s node. Its image must bring NVIDIA's driver and toolkit.", True
        )
    if node.platform == "existing":
        yield from node.idle("on an existing k3s host", "install_disk", "ssh.authorized_keys", "network.nameservers")
    elif node.platform == "proxmox" and node.proxmox.iso:
        yield Fault(node.where("proxmox.iso"), "installs Talos only. Use proxmox.template or proxmox.image.")
    elif node.is_vm and not node.image:
        other = ", or proxmox.template" if node.platform == "proxmox" else ""
        yield Fault(f"{node.platform}.image", f"is needed. Set a cloud image, like {_IMAGE}{other}.", unless=_SOURCES)
    elif node.platform == "proxmox" and node.proxmox.image and not node.addresses:
        yield Fault(
            node.where("proxmox.image"),
            f"cannot go with DHCP for {node.name}: only the QEMU guest agent reports the address, and stock cloud "
            "images have none. Give the node an address, or use a proxmox.template that has qemu-guest-agent.",
            unless=("address", "firstAddress"),
        )
    named = node.addresses or node.role == "controlplane"
    if len(plan.spec.network.pod_cidr) > 1 and named and len(node.addresses) - len(node.dns_names) < 2:
        yield Fault(
            node.where("address", "first_address"),
            "needs an IPv4 and an IPv6 address, as k3s takes both or neither. Add them, or drop dual stack.",
            unless=("address", "firstAddress"),
        )


def _agrees(plan: Plan, node: Node) -> Iterator[Fault]:
    """Whether the node can be in one cluster with the servers."""
    stack = plan.spec.k3s.version if plan.spec.k3s else ""
    if (own := node.k3s.version or stack) != stack:
        ours, theirs = ([int(number) for number in re.findall(r"\d+", version)] for version in (own, stack))
        if (
            node.role == "controlplane"
            or "+" not in own
            or "+" not in stack
            or not theirs[1] - 3 <= ours[1]
            or ours > theirs
        ):
            yield Fault(
                node.where("k3s.version"),
                f"{own} does not go with the stack's {stack}. Only workers may differ, with both versions pinned: "
                "they may be up to three minor versions older.",
                unless=("k3s.version", "role"),
            )
    if node.role == "worker":
        if node.where("k3s.server_config").startswith("pools."):
            yield from node.idle("on a worker", "k3s.server_config")
        return
    first = plan.control_planes[0]
    mine, others = (server.k3s.config | server.k3s.server_config for server in (node, first))
    for key in sorted(k3s_keys.CRITICAL | {"disable"}):
        if mine.get(key) != others.get(key):
            yield Fault(
                f"{(node if key in mine else first).where('k3s.server_config', 'k3s.config')}.{key}",
                "differs between servers, and k3s needs it equal on all. Set it once, in the stack's k3s.serverConfig.",
                unless=("role",),
            )
