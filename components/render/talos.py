"""The patches that turn talosctl's stock config into a node's own.

They use the fields that 1.9 to 1.12 all know, except where the config contract forces a newer document.
"""

from typing import Any

from ..config.documents import dump
from ..plan.model import Disk, Node, Plan
from .factory import installer

_NVIDIA_MODULES = ("nvidia", "nvidia_uvm", "nvidia_drm", "nvidia_modeset")


def patches(plan: Plan, node: Node, contract: str, mac: str | None) -> list[str]:
    """Ours, then the user's. `contract` is the Talos series, like 1.12, that the cluster was founded with."""
    minor, domain = int(contract.split(".")[1]), plan.spec.network.domain
    hostname = f"{node.name}.{domain}" if domain else node.name
    machine, extra = _machine(plan, node, mac), []
    if minor >= 12:
        extra.append({"apiVersion": "v1alpha1", "kind": "HostnameConfig", "hostname": hostname, "auto": "off"})
    else:
        machine["network"]["hostname"] = hostname
        # These versions' GRUB installer does not take them from the schematic.
        machine["install"]["extraKernelArgs"] = list(node.talos.kernel_args)
    if minor >= 10:
        extra += map(_user_volume, node.data_disks)
    else:
        mounts = {f"/var/mnt/{disk.name}": disk.device for disk in node.data_disks}
        machine["disks"] = [{"device": device, "partitions": [{"mountpoint": at}]} for at, device in mounts.items()]
        # The kubelet of 1.9 does not see /var/mnt by itself.
        machine["kubelet"]["extraMounts"] = [
            {"source": at, "destination": at, "type": "bind", "options": ["bind", "rshared", "rw"]} for at in mounts
        ]
    ours = dump(_pruned({"machine": machine, "cluster": _cluster(plan, node)}), *extra)
    return [ours, *filter(None, node.talos.patches)]


def _machine(plan: Plan, node: Node, mac: str | None) -> dict[str, Any]:
    network = plan.spec.network
    disk = node.install_disk.model_dump(by_alias=True, exclude_none=True) if node.install_disk else {}
    return {
        "certSANs": [*(plan.api_names if node.role == "controlplane" else ()), *node.dns_names],
        "network": {
            "interfaces": [_interface(plan, node, mac)],
            "nameservers": list(map(str, node.network.nameservers)),
        },
        "time": {"servers": list(map(str, network.ntp_servers))},
        "registries": {"mirrors": {host: {"endpoints": list(urls)} for host, urls in network.mirrors.items()}},
        # The stock config names /dev/sda, which must not stay as a fallback beside a selector.
        "install": {"image": installer(node), "disk": disk.pop("path", {"$patch": "delete"}), "diskSelector": disk},
        "kubelet": {
            "nodeIP": {"validSubnets": _subnets(plan, node)},
            # A worker may set its taints only as it registers, so machine.nodeTaints would fail.
            "extraConfig": {"registerWithTaints": [taint._asdict() for taint in node.taints]},
        },
        "nodeLabels": node.labels if node.role == "controlplane" else node.kubelet_labels,
        "kernel": {"modules": [{"name": name} for name in _NVIDIA_MODULES if node.gpu]},
        "sysctls": {"net.core.bpf_jit_harden": "1"} if node.gpu else {},
    }


def _interface(plan: Plan, node: Node, mac: str | None) -> dict[str, Any]:
    vip = plan.spec.network.vip
    return {
        # Link names differ between platforms. Only an offline render lacks the MAC.
        "deviceSelector": {"hardwareAddr": mac} if mac else {"physical": True},
        "dhcp": not any(interface.version == 4 for interface in node.interfaces),
        "addresses": list(map(str, node.interfaces)),
        "routes": [
            {"network": "0.0.0.0/0" if interface.version == 4 else "::/0", "gateway": str(gateway)}
            for interface in node.interfaces
            if (gateway := node.gateway(interface.version))
        ],
        "vip": {"ip": str(vip)} if vip and node.role == "controlplane" else {},
    }


def _cluster(plan: Plan, node: Node) -> dict[str, Any]:
    network = plan.spec.network
    shared = {
        "network": {
            "dnsDomain": network.cluster_domain,
            "podSubnets": list(map(str, network.pod_cidr)),
            "serviceSubnets": list(map(str, network.service_cidr)),
            "cni": {"name": "flannel" if network.cni == "flannel" else "none"},
        }
    }
    if node.role == "worker":
        return shared
    return shared | {
        "proxy": {"disabled": network.cni == "cilium"},
        "apiServer": {"certSANs": plan.api_names},
        "etcd": {
            "advertisedSubnets": [str(interface.network) for interface in node.interfaces if interface.version == 4]
        },
        "allowSchedulingOnControlPlanes": node.schedulable,
    }


def _subnets(plan: Plan, node: Node) -> list[str]:
    """Keeps Kubernetes off further network cards. Without a static IPv6 address, a router may still give it one."""
    static = {interface.version: str(interface.network) for interface in node.interfaces}
    return [static.get(cidr.version, "::/0") for cidr in plan.spec.network.service_cidr] if 4 in static else []


def _user_volume(disk: Disk) -> dict[str, Any]:
    match = f"!system_disk && (disk.dev_path == '{disk.device}' || '{disk.device}' in disk.symlinks)"
    return {
        "apiVersion": "v1alpha1",
        "kind": "UserVolumeConfig",
        "name": disk.name,
        "provisioning": {"diskSelector": {"match": match}, "minSize": "512MiB", "grow": True},
    }


def _pruned(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_pruned, value))
    if not isinstance(value, dict):
        return value
    return {key: item for key, item in zip(value, map(_pruned, value.values()), strict=True) if item not in ([], {})}
