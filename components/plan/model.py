"""A cluster with every override resolved."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Interface, IPv6Interface, ip_interface
from urllib.parse import urlsplit

from ..config.block import Block, to_camel
from ..config.distributions import K3sNode, TalosNode
from ..config.faults import Fault
from ..config.platforms import Libvirt, Proxmox, Ssh
from ..config.spec import ClusterSpec, InstallDisk, PlatformName, Role, Subnet
from ..config.values import IP, NodeTaint, api_url

SYSTEM_DISK = "system"


@dataclass(frozen=True)
class Disk:
    name: str
    size: int | None
    device: str | None
    """Its path inside the machine."""
    datastore: str | None
    slot: int
    disposable: bool


@dataclass(frozen=True)
class Node:
    name: str
    pool: str
    role: Role
    platform: PlatformName | None
    addresses: tuple[IP | str, ...]
    mac: str | None
    network: Subnet
    cores: int
    memory: int
    disk: int
    data_disks: tuple[Disk, ...]
    install_disk: InstallDisk | None
    labels: dict[str, str]
    taints: tuple[NodeTaint, ...]
    schedulable: bool
    generation: int
    max_unavailable: int
    drain_timeout: int
    boot_timeout: int
    gpu: bool
    talos: TalosNode
    k3s: K3sNode
    ssh: Ssh
    proxmox: Proxmox
    libvirt: Libvirt
    own_connection: str | None
    """Its hypervisor's endpoint or URI, if that is not the stack's. It then has a provider of its own."""
    layers: tuple[tuple[str, Block], ...] = field(repr=False)
    """The stack, the pool and the node as written, each with its path. Only for saying where a setting came from."""

    @property
    def address(self) -> str | None:
        return str(self.addresses[0]) if self.addresses else None

    @property
    def dns_names(self) -> list[str]:
        return [address for address in self.addresses if isinstance(address, str)]

    @property
    def kubelet_labels(self) -> dict[str, str]:
        """A kubelet may not set most labels of Kubernetes's own. The member step sets them all through the API."""
        return {
            key: value for key, value in self.labels.items() if not re.match(r"([^/]*\.)?(kubernetes|k8s)\.io/", key)
        }

    @property
    def all_taints(self) -> list[NodeTaint]:
        """With the one that keeps workloads off a control plane."""
        own = NodeTaint("node-role.kubernetes.io/control-plane", "", "NoSchedule")
        taken = any((taint.key, taint.effect) == (own.key, own.effect) for taint in self.taints)
        return [*self.taints, *([] if self.schedulable or taken else [own])]

    @property
    def interfaces(self) -> list[IPv4Interface | IPv6Interface]:
        """Its static addresses. With none, it uses DHCP."""
        return [
            ip_interface(f"{address}/{cidr.prefixlen}")
            for address in self.addresses
            for cidr in self.network.cidr
            if not isinstance(address, str) and address in cidr
        ]

    @property
    def on_own_network(self) -> bool:
        """Whether it is in the NAT network that the stack makes."""
        return self.platform == "libvirt" and not self.libvirt.network and not self.libvirt.bridge

    @property
    def is_vm(self) -> bool:
        return self.platform in ("proxmox", "libvirt")

    @property
    def image(self) -> str | None:
        """The user's own image or template that its disk is a copy of."""
        own = {"proxmox": self.proxmox.image or self.proxmox.template, "libvirt": self.libvirt.image}
        return own.get(self.platform or "")

    @property
    def system_slot(self) -> str:
        """Where a Proxmox VM has its system disk."""
        return self.proxmox.template_disk if self.proxmox.template else "scsi0"

    @property
    def user(self) -> str:
        return self.ssh.user or ("boatyard" if self.is_vm else "root")

    @property
    def private_key(self) -> str | None:
        """However it was pasted."""
        text = self.ssh.private_key.get_secret_value().removeprefix("\ufeff") if self.ssh.private_key else ""
        return "".join(f"{line.strip()}\n" for line in text.strip().splitlines()) or None

    @property
    def installs(self) -> bool:
        """Whether an installer writes its disk. Otherwise the disk is a copy of an image."""
        return self.platform == "existing" or (self.platform == "proxmox" and self.proxmox.iso is not None)

    @property
    def own_system(self) -> bool:
        """Whether what it first runs is the user's own, not the factory's."""
        return bool(self.talos.installer_image if self.installs else self.image)

    def gateway(self, version: int) -> IP | None:
        return next((gateway for gateway in self.network.gateway if gateway.version == version), None)

    def setters(self, key: str) -> list[str]:
        """The paths that set `key`, such as `proxmox.vm_id`, from the stack's to the node's."""
        return [f"{path}{'.'.join(map(to_camel, key.split('.')))}" for path, layer in self.layers if _sets(layer, key)]

    def where(self, *keys: str) -> str:
        """The path that decides the first of `keys` that is set, or else where the pool would set the last."""
        found = next(filter(None, map(self.setters, keys)), None)
        return found[-1] if found else f"pools.{self.pool}.{'.'.join(map(to_camel, keys[-1].split('.')))}"

    def paths(self, *keys: str) -> tuple[str, ...]:
        """Every path that could set one of `keys`, which are in camelCase, or could take this node away."""
        return tuple(f"{path}{key}" for path, _ in self.layers for key in (*keys, "absent", "platform"))

    def idle(self, reason: str, *keys: str) -> Iterator[Fault]:
        """A warning for each of `keys` that is set."""
        for key in filter(self.setters, keys):
            yield Fault(self.where(key), f"has no effect {reason}.", warning=True)

    def scoped(self, faults: Iterable[Fault]) -> Iterator[Fault]:
        """For checks of this node, whose faults give `unless` as keys."""
        return (replace(fault, unless=self.paths(*fault.unless)) for fault in faults)


@dataclass(frozen=True)
class Plan:
    spec: ClusterSpec
    nodes: tuple[Node, ...]

    @property
    def distribution(self) -> str | None:
        return "talos" if self.spec.talos else "k3s" if self.spec.k3s else None

    @property
    def api_names(self) -> list[str]:
        """What the API's certificate needs besides the node's own addresses."""
        network = self.spec.network
        names = [network.vip, urlsplit(network.endpoint or "").hostname, *network.api_sans]
        return list(dict.fromkeys(str(name) for name in names if name))

    @property
    def control_planes(self) -> list[Node]:
        return [node for node in self.nodes if node.role == "controlplane"]

    @property
    def endpoint(self) -> str | None:
        """None if it is the address that DHCP gives the only control plane."""
        network = self.spec.network
        if network.endpoint or network.vip:
            return network.endpoint or api_url(network.vip or "")
        return next((api_url(node.addresses[0]) for node in self.control_planes if node.addresses), None)


def _sets(block: object, key: str) -> bool:
    name, _, rest = key.partition(".")
    return (
        isinstance(block, Block) and name in block.model_fields_set and (not rest or _sets(getattr(block, name), rest))
    )
