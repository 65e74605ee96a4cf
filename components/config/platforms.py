"""The blocks that say where machines come from."""

from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr

from . import values as v
from .block import Block

VmId = Annotated[v.Whole, Field(ge=100, le=999_999_999)]
Vlan = Annotated[v.Whole, Field(ge=1, le=4094)]


class Nic(Block):
    """A further network card. Boatyard gives it no address."""

    bridge: v.Identifier
    """The bridge on the host."""
    vlan: Vlan | None = None
    """Its VLAN tag."""
    mac: v.Mac | None = None
    """Its MAC address. Proxmox picks one otherwise."""


class Proxmox(Block):
    """Virtual machines on Proxmox VE."""

    endpoint: v.PublicUrl | None = None
    """The API, like `https://pve.example.com:8006`. Otherwise `PROXMOX_VE_ENDPOINT`."""
    api_token: SecretStr | None = None
    """`user@realm!name=uuid`, as a Pulumi secret. Otherwise `PROXMOX_VE_API_TOKEN`."""
    insecure: bool | None = None
    """Accept the API's certificate unchecked. Otherwise `PROXMOX_VE_INSECURE`."""
    hosts: v.Many[v.Identifier] = ()
    """Each pool's new nodes are spread over these hosts, and then stay where they are."""
    host: v.Identifier | None = None
    """The one host to use, in place of `hosts`. Changing it migrates the VM."""
    vm_id: VmId | None = None
    """A node's VM id. Otherwise a free one from 10000 to 99999."""
    first_vm_id: VmId | None = None
    """The VM id of a counted pool's first node; the others count up from it."""
    datastore: v.Identifier = "local-lvm"
    """Where disks go."""
    image_datastore: v.Identifier = "local"
    """Where the boot image is downloaded to. It must allow the content type Import, or ISO with `iso`."""
    iso: v.Iso | None = None
    """Install from an ISO, not a disk image: `factory`, or a nocloud ISO of yours, like `local:iso/talos.iso`."""
    image: v.PublicUrl | None = None
    """The URL of an uncompressed qcow2 image with cloud-init. For Talos, in place of the factory's."""
    template: v.Text | None = None
    """The name or id of a template with cloud-init, to clone in place of an image."""
    template_disk: v.Slot = "scsi0"
    """Where the template has its system disk."""
    firmware: v.AnyCase[Literal["uefi", "bios"]] = "uefi"
    """How the VM boots. A clone boots as its template does, unless this is set."""
    cpu_type: v.Identifier = "x86-64-v2-AES"
    """The CPU model. Talos needs x86-64-v2 or better."""
    sockets: Annotated[v.Whole, Field(ge=1, le=16)] = 1
    """CPU sockets, each with `cores` cores."""
    numa: bool = False
    """Show the guest a NUMA topology."""
    bridge: v.Identifier = "vmbr0"
    """The bridge of the first network card."""
    vlan: Vlan | None = None
    """The VLAN tag of the first network card."""
    extra_nics: v.Many[Nic] = ()
    """Further network cards."""
    pci_mappings: Annotated[v.Many[v.Identifier], Field(max_length=16)] = ()
    """Existing PCI resource mappings to pass through."""
    resource_pool: v.Text | None = None
    """An existing resource pool to put the VM in."""
    tags: v.Many[v.Tag] = ()
    """Tags besides the one that marks the VM as this cluster's."""
    description: Annotated[v.Text, Field(max_length=8192)] | None = None
    """The VM's notes."""
    vm: dict[str, Any] = {}
    """Further arguments of the provider's `VmLegacy`, in camelCase, merged over ours."""
    disk_options: dict[str, Any] = {}
    """Further arguments for each of its `disks`, like `cache: writeback`."""
    nic_options: dict[str, Any] = {}
    """Further arguments for each of its `networkDevices`, like `firewall: true`."""


class Libvirt(Block):
    """Virtual machines on a libvirt host."""

    uri: v.Text | None = None
    """Like `qemu:///system` or `qemu+ssh://user@host/system`. Otherwise `LIBVIRT_DEFAULT_URI`."""
    image: v.Text | None = None
    """The base volume: a qcow2's URL, or a volume in `storagePool`. For Talos, otherwise the factory's."""
    storage_pool: v.Text = "default"
    """An existing directory pool for the volumes."""
    network: v.Text | None = None
    """An existing network. Without it or `bridge`, the stack makes a NAT network from `network.cidr`."""
    bridge: v.Identifier | None = None
    """An existing bridge on the host."""
    firmware: v.Text | None = None
    """The path of the OVMF code on the host, to boot with UEFI. Otherwise BIOS."""
    domain_type: v.AnyCase[Literal["kvm", "qemu"]] = "kvm"
    """`qemu` emulates the CPU, slowly."""


class Flatcar(Block):
    """The Flatcar release to install."""

    channel: v.Text | None = None
    """Its release channel."""
    version: v.Text | None = None
    """Its version."""


class Matchbox(Block):
    """Machines that install themselves over PXE."""

    endpoint: v.PublicUrl | None = None
    """Matchbox's HTTP endpoint."""
    ssh_target: v.Text | None = None
    """`user@host` of the machine that holds its data folder."""
    data_path: v.Text | None = None
    """Its data folder."""
    flatcar: Flatcar | None = None
    """The operating system under k3s."""
    install_disk: v.Device | None = None
    """The disk to install to."""
    cached: bool | None = None
    """Boot from Matchbox's own assets."""
    download_protocol: v.AnyCase[Literal["http", "https"]] | None = None
    """How iPXE fetches the kernel."""
    kernel_args: v.Many[v.KernelArg] = ()
    """Further kernel arguments."""
    butane: v.Many[Any] = ()
    """Butane snippets."""


class Ssh(Block):
    """How to log in to k3s nodes."""

    user: v.User | None = None
    """An account with sudo that needs no password. A VM gets it. Otherwise `boatyard` on a VM, and else `root`."""
    port: Annotated[v.Whole, Field(ge=1, le=65535)] = 22
    """The port that sshd listens on."""
    authorized_keys: v.PublicKeys = ()
    """Public keys that may log in to that account on a VM."""
    private_key: SecretStr | None = None
    """The text of the key to log in with, as a Pulumi secret. It can have no passphrase."""
    password: SecretStr | None = None
    """The account's password, as a Pulumi secret: set on a VM, and logged in with on an existing machine."""
