"""A cluster with every override resolved."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Interface, IPv6Interface, ip_interface

from ..config.block import Block, to_camel
from ..config.distributions import TalosNode
from ..config.faults import Fault
from ..config.platforms import Libvirt, Proxmox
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
    def installs(self) -> bool:
        """Whether an installer writes its disk. Otherwise the disk is a copy of an image."""
        return self.platform == "existing" or (self.platform == "proxmox" and self.proxmox.iso is not None)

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

    def scoped(self, faults: Iterable[Fault]) -> Iterator[Fault]:
        """For checks of this node, whose faults give `unless` as keys."""
        return (replace(fault, unless=self.paths(*fault.unless)) for fault in faults)


@dataclass(frozen=True)
class Plan:
    spec: ClusterSpec
    nodes: tuple[Node, ...]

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
