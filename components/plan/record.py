"""The record: what was last applied. The stack exports it and reads it back, so it is a stored format."""

import hashlib
import json
import uuid
from typing import Any, Literal

from pydantic import BaseModel, SecretStr

from ..config.block import Block, to_camel
from ..config.k3s_keys import CRITICAL
from ..config.values import show_size
from .model import Node, Plan

# Changing these disturbs no VM. Spreading only concerns new nodes, and their `host` is compared in its place.
_HARMLESS = {"endpoint", "api_token", "insecure", "hosts", "first_vm_id", "tags", "description", "resource_pool"}
_HARMLESS |= {"template_disk"}
_PROXMOX_SIZE = {"cpu_type", "sockets", "numa"}
# These may hold secrets, and a node's settings are also written on its Kubernetes Node.
_PRIVATE = {"vm", "disk_options", "nic_options", "uri"}


class NodeRecord(BaseModel, frozen=True):
    pool: str
    fixed: dict[str, str]
    """Settings that cannot change on a running node, by their keys."""
    size: dict[str, str]
    """Settings whose change restarts the machine."""
    stamp: str
    """Stays while the node matches the record. Otherwise it is new on each run, so that the node is gated again."""


class Record(BaseModel, frozen=True):
    format: Literal[1] = 1
    fixed: dict[str, str] = {}
    nodes: dict[str, NodeRecord] = {}

    @property
    def hosts(self) -> dict[str, str]:
        return {name: node.fixed["proxmox.host"] for name, node in self.nodes.items() if "proxmox.host" in node.fixed}


def record_of(plan: Plan, last: Record) -> Record:
    """What the record will be once `plan` is applied."""
    network, talos, fresh = plan.spec.network, plan.spec.talos, uuid.uuid4().hex
    nodes = {}
    for node in plan.nodes:
        fixed, size = _texts(_fixed(node)), _texts(_size(node))
        old = last.nodes.get(node.name)
        stamp = old.stamp if old and (old.fixed, old.size) == (fixed, size) else fresh
        nodes[node.name] = NodeRecord(pool=node.pool, fixed=fixed, size=size, stamp=stamp)
    cluster = {
        "name": plan.spec.name,
        **_k3s(plan),
        "talos.kubernetesVersion": talos and talos.kubernetes_version,
        "network.endpoint": plan.endpoint or f"the address of {', '.join(node.name for node in plan.control_planes)}",
        **_keys("network", network, {"vip", "domain", "pod_cidr", "service_cidr", "cluster_domain", "cni"}),
    }
    return Record(fixed=_texts(cluster), nodes=nodes)


def _k3s(plan: Plan) -> dict[str, object]:
    if not (k3s := plan.spec.k3s):
        return {}
    server = plan.control_planes[0].k3s
    critical = {key: json.dumps(v) for key, v in (server.config | server.server_config).items() if key in CRITICAL}
    return {
        "k3s": "set",
        "k3s.token": k3s.token and _digest(k3s.token),
        **{f"k3s.serverConfig.{key}": value for key, value in sorted(critical.items())},
    }


def _fixed(node: Node) -> dict[str, object]:
    settings: dict[str, object] = {
        "role": node.role,
        "platform": node.platform,
        "address": node.addresses,
        "mac": node.mac,
        "k3s.version": node.k3s.version,
        "ssh.user": node.is_vm and node.ssh.user,
        "generation": str(node.generation),
        "dataDisks": tuple(
            f"{disk.name} ({show_size(disk.size) if disk.size else disk.device} {disk.datastore or ''}".strip() + ")"
            for disk in node.data_disks
        ),
        **_keys("network", node.network, {"cidr", "gateway"}),
        **_keys(
            "talos", node.talos, {"version", "extensions", "kernel_args", "schematic", "installer_image", "factory"}
        ),
    }
    if not node.is_vm:
        return settings | {"installDisk": node.install_disk}
    platform = node.platform or ""
    block = getattr(node, platform)
    names = type(block).model_fields.keys() - _HARMLESS - _PROXMOX_SIZE
    settings |= {"disk": show_size(node.disk)} | _keys(platform, block, names)
    if node.own_connection:
        # Before 3.150 or so, Pulumi replaces every resource that moves to another provider.
        key = "proxmox.endpoint" if node.platform == "proxmox" else "libvirt.uri"
        settings[key] = f"its own, {_digest(node.own_connection)}"
    return settings


def _size(node: Node) -> dict[str, object]:
    if not node.is_vm:
        return {}
    cpu = _keys("proxmox", node.proxmox, _PROXMOX_SIZE) if node.platform == "proxmox" else {}
    return {"cores": node.cores, "memory": show_size(node.memory), **cpu}


def _keys(prefix: str, block: Block, names: set[str]) -> dict[str, object]:
    values = {name: getattr(block, name) for name in sorted(names)}
    return {f"{prefix}.{to_camel(name)}": _digest(v) if v and name in _PRIVATE else v for name, v in values.items()}


def _digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, default=SecretStr.get_secret_value)
    # Four hex digits notice an edit, and are too few to confirm a guess at a password.
    return f"#{hashlib.sha256(text.encode()).hexdigest()[:4]}"


def _texts(settings: dict[str, Any]) -> dict[str, str]:
    """Unset keys are left out, so that a key which a later release adds does not look like an edit."""
    return {key: _text(value) for key, value in settings.items() if value}


def _text(value: object) -> str:
    if isinstance(value, Block):
        return value.model_dump_json(exclude_none=True, by_alias=True)
    return ", ".join(map(_text, value)) if type(value) is tuple else str(value)
