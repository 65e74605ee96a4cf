"""The stack format: a cluster, its network, its pools and their nodes."""

from ipaddress import ip_network
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from . import values as v
from .addons import Addons
from .block import Block, planned
from .distributions import K3s, K3sNode, Talos, TalosNode
from .platforms import Libvirt, Matchbox, Proxmox, Ssh

Role = Literal["controlplane", "worker"]
PlatformName = Literal["proxmox", "libvirt", "existing", "matchbox"]
Cni = Literal["cilium", "flannel", "calico", "none"]


class Subnet(Block):
    """The network that nodes are on."""

    cidr: v.Many[v.Cidr] = ()
    """The nodes' IPv4 range, and optionally an IPv6 one. Static addresses take their prefix from it."""
    gateway: v.Many[v.Address] = ()
    """The default gateway of each family. In a NAT network that the stack makes, it is the first address."""
    nameservers: v.Many[v.Address] = ()
    """DNS servers."""


class Network(Subnet):
    """The cluster's addresses."""

    vip: v.Address | None = None
    """A free address that the control planes share."""
    endpoint: v.Endpoint | None = None
    """The Kubernetes API's host (port 6443) or URL. Otherwise the VIP, or else the only control plane."""
    api_sans: v.Many[v.San] = ()
    """Further names and addresses for the API's certificate."""
    domain: v.Domain | None = None
    """The nodes' DNS domain, which they also search."""
    ntp_servers: v.Many[v.Host] = ()
    """Time servers, for Talos."""
    pod_cidr: Annotated[v.Many[v.Cidr], Field(min_length=1)] = (ip_network("10.244.0.0/16"),)
    """The pods' range, or one per IP family. Each node takes a /24, or a /64."""
    service_cidr: Annotated[v.Many[v.Cidr], Field(min_length=1)] = (ip_network("10.96.0.0/12"),)
    """The services' range, or one per IP family."""
    cluster_domain: v.Domain = "cluster.local"
    """The DNS domain of services."""
    cni: v.AnyCase[Cni] = "cilium"
    """The pod network. With `none`, `up` waits for registered nodes, not Ready ones."""
    mirrors: dict[v.Registry, Annotated[v.Many[v.Url], Field(min_length=1)]] = {}
    """For each image registry, the endpoints to try."""
    load_balancer_range: v.Range | None = planned("giving services addresses from it")
    """Addresses for LoadBalancer services: `first-last` or a CIDR. It is checked and exported."""
    ingress_domain: v.Domain | None = planned("making a Gateway for it")
    """The domain of the cluster's web applications. It is exported."""


class DataDisk(Block):
    """A disk that is formatted on first use and mounted at `/var/mnt/<name>`."""

    size: v.Size | None = None
    """On a VM: its size, in whole GiB."""
    device: v.Device | None = None
    """On an existing machine: the blank disk to use."""
    datastore: v.Text | None = None
    """On a VM: the Proxmox datastore or libvirt pool, if not that of the system disk."""
    disposable: bool = False
    """Whether a rebuild may erase it, as it must on Proxmox."""


class InstallDisk(Block):
    """A path, or a Talos disk selector. A plain string is a `path`."""

    path: v.Device | None = None
    """Like `/dev/nvme0n1`."""
    size: v.SizeMatch | None = None
    """Like `<= 500GB`."""
    model: v.Glob | None = None
    """Its model."""
    serial: v.Glob | None = None
    """Its serial number."""
    modalias: v.Glob | None = None
    """Its modalias."""
    uuid: v.Glob | None = None
    """Its UUID."""
    wwid: v.Glob | None = None
    """Its world-wide id."""
    bus_path: v.Glob | None = None
    """Its path on the bus."""
    type: v.AnyCase[Literal["ssd", "hdd", "nvme", "sd"]] | None = None
    """The kind of disk."""


def _path_or_selector(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


class Settings(Block):
    """What a pool sets for all its nodes, and a node for itself."""

    role: v.AnyCase[Role] = "worker"
    """What the node does."""
    schedulable: bool | None = None
    """Whether a control plane also runs workloads. By default it does when there are no workers."""
    cores: Annotated[v.Whole, Field(ge=1, le=1024)] = 2
    """A VM's CPU cores."""
    memory: v.Size = 4096
    """A VM's memory: at least 2GiB for a control plane, and for a worker 1GiB on Talos or 512MiB on k3s."""
    disk: v.Size = 40 * 1024
    """A VM's system disk: at least 10GiB, in whole GiB."""
    data_disks: dict[v.DiskName, DataDisk] = {}
    """Further disks, by name."""
    install_disk: Annotated[InstallDisk | None, BeforeValidator(_path_or_selector)] = None
    """The disk of an existing machine that Talos erases and installs to. There is no default."""
    labels: dict[v.LabelKey, v.LabelValue] = {}
    """Kubernetes labels."""
    taints: v.Many[v.Taint] = ()
    """Kubernetes taints, each `key=value:Effect` or `key:Effect`."""
    gpu: v.AnyCase[Literal["nvidia", "none"]] = "none"
    """Adds a label, and on Talos the driver. The device plugin is not installed yet."""
    generation: Annotated[v.Whole, Field(ge=0)] = 0
    """Raising it rebuilds the node, which erases its system disk. It cannot be lowered."""
    max_unavailable: Annotated[v.Whole, Field(ge=1)] = 1
    """How many of a pool's workers may be out of service at once. Control planes go one at a time."""
    drain_timeout: v.Duration = 600
    """How long a drain may take."""
    boot_timeout: v.Duration = 900
    """How long each wait for a machine may take: to boot, to install, to join."""
    network: Subnet = Subnet()
    """Overrides the stack's node network."""
    talos: TalosNode = TalosNode()
    """Overrides the stack's block."""
    proxmox: Proxmox = Proxmox()
    """Overrides the stack's block."""
    libvirt: Libvirt = Libvirt()
    """Overrides the stack's block."""
    k3s: K3sNode = K3sNode()
    """Overrides the stack's block."""
    matchbox: Matchbox | None = planned("booting machines over PXE")
    """Overrides the stack's block."""
    ssh: Ssh = Ssh()
    """Overrides the stack's block."""


class NodeSpec(Settings):
    """One node."""

    address: v.Many[v.Host] = ()
    """Its IPv4 address, and optionally an IPv6 one. Otherwise DHCP. An existing machine may have a DNS name."""
    mac: v.Mac | None = None
    """The MAC address of its first network card."""
    absent: bool = False
    """Leaves this node out of a counted pool."""


class Pool(Settings):
    """Nodes that share their settings."""

    platform: v.AnyCase[PlatformName] | None = None
    """Where its machines come from. It may be left out if the stack has one platform block."""
    count: Annotated[v.Whole, Field(ge=0)] | None = None
    """How many nodes it has. Without it, `nodes` lists them."""
    name_prefix: v.Prefix | None = None
    """What comes before a counted node's number. Otherwise `<pool>-`."""
    first_number: Annotated[v.Whole, Field(ge=0)] = 1
    """The number of the first counted node."""
    first_address: v.Many[v.Address] = ()
    """The first counted node's address, per family; the others count up from it."""
    nodes: dict[v.Hostname, NodeSpec] = {}
    """Its nodes by name. With `count`, overrides for single nodes."""


class ClusterSpec(Block):
    """One cluster. In a stack file each of these keys starts with `boatyard:`."""

    may_be_blank = ("proxmox", "libvirt")

    name: v.Hostname
    """The cluster's name."""
    talos: Talos | None = None
    """Run Talos."""
    k3s: K3s | None = None
    """Run k3s."""
    network: Network = Network()
    """Addresses and the pod network."""
    pools: dict[v.Identifier, Pool] = {}
    """The nodes, in pools by name. At least one must be a control plane."""
    proxmox: Proxmox | None = None
    """Settings for pools on Proxmox."""
    libvirt: Libvirt | None = None
    """Settings for pools on libvirt."""
    matchbox: Matchbox | None = planned("booting machines over PXE")
    """Settings for pools on PXE-booted metal."""
    ssh: Ssh = Ssh()
    """How to log in to the nodes, for k3s."""
    addons: Addons = Addons()
    """What to install into the cluster."""
    manifests: v.Many[Any] = planned("applying manifests", default=())
    """Kubernetes objects to apply."""
    protect: bool = False
    """Refuse to delete or rebuild any machine, even in a `destroy`."""
    kubeconfig_path: v.Text | None = None
    """A file, or a folder if it ends in `/`, to also write the kubeconfig to. Other clusters in the file stay."""
    kubeconfig_mode: v.Mode = "0600"
    """That file's mode."""
    talosconfig_path: v.Text | None = None
    """The same for the talosconfig, with the mode 0600."""
    restore_from: v.Text | None = planned("restoring backups")
    """A backup to build the cluster from."""
