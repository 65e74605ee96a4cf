"""From a plan to its record. This file decides what each setting takes to change."""

import hashlib
import json
import uuid
from typing import Any

from pydantic import SecretStr

from ..config.block import Block, to_camel
from ..config.documents import documents
from ..config.k3s_keys import CRITICAL
from ..config.values import show_size
from .model import SYSTEM_DISK, Node, Plan
from .record import DiskRecord, NodeRecord, Record, Settings

# Each platform's keys as fixed, size and live. The rest only concern a first boot or the connection.
_HARDWARE = {
    "proxmox": (
        "vm_id datastore firmware vm",
        "cpu_type sockets numa bridge vlan extra_nics pci_mappings disk_options nic_options",
        "tags description resource_pool",
    ),
    "libvirt": ("uri storage_pool network bridge firmware", "domain_type", ""),
}
# These may be long or hold secrets, and settings are shown in previews and written on Nodes.
_PRIVATE = "vm disk_options nic_options uri description mirrors kernel_args config server_config values token"
_PRIVATE += " authorized_keys private_key password"
_TALOS_LIVE = "network time install kubelet kernel sysctls sysfs registries certSANs logging pods"
_TALOS_LIVE += " nodeLabels nodeTaints nodeAnnotations"
"""The parts of `machine` that Talos changes without a restart."""

Facts = dict[str, Any]


def record_of(plan: Plan, last: Record) -> Record:
    """What the record will be once `plan` is applied."""
    spec, fresh, nodes = plan.spec, uuid.uuid4().hex, {}
    for node in plan.nodes:
        now, old = _node(plan, node), last.nodes.get(node.name)
        same = old and old.model_copy(update={"stamp": "", "pool": node.pool}) == now
        nodes[node.name] = now.model_copy(update={"stamp": old.stamp if old and same else fresh})
    own_network = next((node.network.cidr for node in plan.nodes if node.on_own_network), None)
    fixed = {
        "name": spec.name,
        "distribution": plan.distribution,
        "network.endpoint": plan.endpoint or f"the address of {', '.join(node.name for node in plan.control_planes)}",
        **_keys("network", spec.network, "vip domain pod_cidr service_cidr cluster_domain cni"),
    }
    if spec.k3s:
        server = plan.control_planes[0].k3s.config | plan.control_planes[0].k3s.server_config
        fixed |= {f"k3s.serverConfig.{key}": json.dumps(server[key]) for key in sorted(server.keys() & CRITICAL)}
        fixed |= _keys("k3s", spec.k3s, "token")
    live = _keys("", spec, "protect kubeconfig_path talosconfig_path") | {"network.cidr": own_network}
    live |= _keys("addons.cilium", spec.addons.cilium, "version values repository") if spec.addons.cilium else {}
    stamp = last.stamp if last.live == _texts(live) else fresh
    return Record(fixed=_texts(fixed), live=_texts(live), stamp=stamp, nodes=nodes)


def _node(plan: Plan, node: Node) -> NodeRecord:
    platform = node.platform or ""
    fixed: Facts = {"role": node.role, "platform": platform, "address": node.addresses, "mac": node.mac}
    size: Facts = {}
    software, live = _talos(plan, node) if plan.spec.talos else _k3s(plan, node)
    live |= {"labels": tuple(f"{key}={value}" for key, value in sorted(node.labels.items()))}
    live |= {"taints": tuple(map(str, node.all_taints))}
    sizes = {f"dataDisks.{disk.name}": show_size(disk.size) if disk.size else disk.device for disk in node.data_disks}
    if node.interfaces:
        fixed |= _keys("network", node.network, "cidr gateway")
    if node.is_vm:
        for facts, names in zip((fixed, size, live), _HARDWARE[platform], strict=True):
            facts |= _keys(platform, getattr(node, platform), names)
        size |= {"cores": node.cores, "memory": show_size(node.memory), "disk": show_size(node.disk)} | sizes
        fixed["ssh.user"] = plan.spec.k3s and node.user
        fixed["proxmox.templateDisk"] = platform == "proxmox" and node.system_slot != "scsi0" and node.system_slot
        if node.own_connection:
            fixed[connection_key(node)] = f"its own, {_digest(node.own_connection)}"
    else:
        fixed["installDisk"] = node.install_disk
        live |= sizes
    return NodeRecord(
        pool=node.pool,
        generation=node.generation,
        host=node.proxmox.host if platform == "proxmox" else None,
        fixed=_texts(fixed),
        size=_texts(size),
        software=_texts(software),
        live=_texts(live),
        disks=_disks(node),
    )


def connection_key(node: Node) -> str:
    return "proxmox.endpoint" if node.platform == "proxmox" else "libvirt.uri"


def _disks(node: Node) -> dict[str, DiskRecord]:
    def place(size: int, slot: int, store: str | None) -> str:
        if node.platform == "libvirt":  # Its provider makes a volume anew for any change.
            return f"a volume of {show_size(size)} in {store or node.libvirt.storage_pool}"
        return f"scsi{slot} on {store or node.proxmox.datastore} of generation {node.generation}"

    # Nothing erases an existing machine's other disks, so a rebuild may always name others.
    disks = {
        disk.name: DiskRecord(
            place=place(disk.size or 0, disk.slot, disk.datastore) if node.is_vm else disk.device or "",
            size=disk.size or 0,
            slot=disk.slot,
            disposable=disk.disposable or not node.is_vm,
        )
        for disk in node.data_disks
    }
    system = DiskRecord(place=place(node.disk, 0, None), size=node.disk, disposable=True)
    return disks | ({SYSTEM_DISK: system} if node.is_vm else {})


def _talos(plan: Plan, node: Node) -> tuple[Facts, Facts]:
    machines = [document.get("machine") for patch in node.talos.patches for document in documents(patch)]
    parts = [part for machine in machines if isinstance(machine, dict) for part in machine.items()]
    restarting = [part for part in parts if part[0] not in _TALOS_LIVE.split()]
    contents = "" if node.own_system or node.talos.installer_image else "extensions kernel_args schematic"
    software = _keys("talos", node.talos, f"version {contents}") | {
        "talos.patches": restarting and _digest(repr(restarting))
    }
    software["talos.kubernetesVersion"] = plan.spec.talos and plan.spec.talos.kubernetes_version
    live = _keys("talos", node.talos, "installer_image factory") | _network(plan, node, "ntp_servers")
    return software, live | {"talos.patches": any(node.talos.patches) and _digest(node.talos.patches)}


def _k3s(plan: Plan, node: Node) -> tuple[Facts, Facts]:
    server = node.role == "controlplane"
    software = _keys("k3s", node.k3s, "version config" + " server_config" * server) | _network(plan, node, "")
    if not node.is_vm:
        del software["network.nameservers"]
    live = _keys("ssh", node.ssh, "authorized_keys private_key password") if node.is_vm else {}
    return software, live | (_keys("k3s", plan.spec.k3s, "kube_vip_version") if server and plan.spec.k3s else {})


def _network(plan: Plan, node: Node, more: str) -> Facts:
    names = f"mirrors {more}" + " api_sans" * (node.role == "controlplane")
    return _keys("network", plan.spec.network, names) | _keys("network", node.network, "nameservers")


def _keys(prefix: str, block: Block, names: str) -> Facts:
    values = {name: getattr(block, name) for name in names.split()}
    return {
        f"{prefix}.{to_camel(name)}".lstrip("."): _digest(value) if value and name in _PRIVATE.split() else value
        for name, value in values.items()
    }


def _digest(value: object) -> str:
    def plain(item: object) -> str:
        return item.get_secret_value() if isinstance(item, SecretStr) else str(item)

    # Four hex digits notice an edit, and are too few to confirm a guess at a password.
    return f"#{hashlib.sha256(json.dumps(value, sort_keys=True, default=plain).encode()).hexdigest()[:4]}"


def _texts(settings: Facts) -> Settings:
    """Unset keys are left out, so that a key which a later release adds does not look like an edit."""
    return {key: _text(value) for key, value in settings.items() if value}


def _text(value: object) -> str:
    if isinstance(value, Block):
        return value.model_dump_json(exclude_none=True, by_alias=True)
    return ", ".join(map(_text, value)) if type(value) is tuple else "true" if value is True else str(value)
