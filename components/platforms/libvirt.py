"""Virtual machines on libvirt. Every call to pulumi-libvirt, which is at its last release, is in this file."""

import os
import shutil
import subprocess
import uuid
from contextlib import suppress
from typing import Any

import pulumi
import pulumi_libvirt as libvirt
from pulumi import Output, ResourceOptions

from ..commands import step
from ..plan.model import SYSTEM_DISK, Node
from ..render import cloud_init
from ..render.libvirt import domain_stylesheet, network_stylesheet
from ..steps import requests
from . import BootImage, Machine, Site, provider_name, refuse_strangers, short_hash
from .leases import leased_address

# Names are fixed, so the old object has to go first. A new volume would even adopt the old file, and lose it.
_IN_PLACE = ResourceOptions(delete_before_replace=True)


class Libvirt:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.nodes = [node for node in site.plan.nodes if node.platform == "libvirt"]
        self.providers: dict[str | None, libvirt.Provider] = {}
        self.downloads: dict[str, Output[str]] = {}
        self.id = site.id.apply(self._refuse_strangers)
        """The cluster's id, which only resolves if none of our domains' names is someone else's."""
        self.network: libvirt.Network | None = None

    def machine(self, node: Node, opts: ResourceOptions) -> Machine:
        site, settings = self.site, node.libvirt
        _require("xsltproc", "xsltproc")
        resource, name = f"{site.name}-{node.name}", f"{site.plan.spec.name}-{node.name}"
        behind_drain, opts = opts, opts.merge(_IN_PLACE).merge(ResourceOptions(provider=self._provider(node)))
        # The provider adopts any volume that has the name it wants, so each name holds the cluster's id.
        stem = Output.concat(name, "-", self.id)
        system = libvirt.Volume(
            f"{resource}-system",
            name=Output.concat(stem, f"-g{node.generation}.qcow2"),
            pool=settings.storage_pool,
            format="qcow2",
            size=node.disk * 1024**2,
            base_volume_id=self._base(node, resource, stem, opts).id,
            opts=opts,
        )
        volumes = {SYSTEM_DISK: system}
        for disk in node.data_disks:
            volumes[disk.name] = libvirt.Volume(
                f"{resource}.{disk.name}",
                name=Output.concat(stem, f".{disk.name}.qcow2"),
                pool=disk.datastore or settings.storage_pool,
                format="qcow2",
                size=(disk.size or 0) * 1024**2,
                opts=opts,
            )
        # Its disks are protected. The domain is made anew for any change of size.
        opts = opts.merge(ResourceOptions(protect=False))
        paths = Output.all(*(volume.id for volume in volumes.values()))
        network = self._network(node).id if node.on_own_network else settings.network or settings.bridge or ""
        # These are read back from the host: the lease, and the variables file that comes with UEFI. A node that
        # is not in the record may still change its address, and ignoring that would reserve the old one again.
        noise = ["nvram", *(["networkInterfaces[0].addresses"] if site.last.kept(node.name, node.generation) else [])]
        domain = libvirt.Domain(
            f"{resource}-machine",
            name=name,
            # A new description replaces the domain, which is the only way that a change of network takes effect.
            description=Output.concat(
                "boatyard-", site.id, f" {node.user}@{node.address or 'DHCP'} {node.mac} on ", network
            ),
            type=settings.domain_type,
            machine="q35",
            firmware=settings.firmware,
            # The host's own CPU under KVM, and all that QEMU can emulate without. The default is too old for Talos.
            cpu=libvirt.DomainCpuArgs(mode="maximum"),
            vcpu=node.cores,
            memory=node.memory,
            autostart=True,
            disks=[libvirt.DomainDiskArgs(volume_id=volume.id) for volume in volumes.values()],
            cloudinit=self._first_boot(node, resource, stem, opts),
            network_interfaces=[self._interface(node)],
            consoles=[libvirt.DomainConsoleArgs(type="pty", target_type="serial", target_port="0")],
            graphics=libvirt.DomainGraphicsArgs(type="vnc", listen_type="address"),
            xml=libvirt.DomainXmlArgs(
                xslt=paths.apply(lambda known: domain_stylesheet(dict(zip(volumes, known, strict=True))))
            ),
            opts=opts.merge(ResourceOptions(ignore_changes=noise)),
        )
        address: Output[str] = Output.from_input(
            node.address
            or domain.network_interfaces.apply(
                lambda cards: leased_address(site.plan, node, (cards and cards[0].addresses) or (), "libvirt")
            )
        )
        host_key = site.host_key(node, address, domain.id, behind_drain)
        return Machine(address, Output.from_input(node.mac or ""), domain.id, host_key)

    def _provider(self, node: Node) -> libvirt.Provider:
        uri = node.libvirt.uri
        if uri not in self.providers:
            self.providers[uri] = libvirt.Provider(
                provider_name(self.site, node),
                # A URI may hold a password.
                uri=Output.secret(_uri(node)),
                opts=ResourceOptions(parent=self.site.parent),
            )
        return self.providers[uri]

    def _shared(self, node: Node) -> ResourceOptions:
        return _IN_PLACE.merge(ResourceOptions(parent=self.site.parent, provider=self._provider(node)))

    def _base(self, node: Node, resource: str, stem: Output[str], opts: ResourceOptions) -> libvirt.Volume:
        """An overlay needs its base for life. So each has its own, which no later image or version can take away."""
        own = node.libvirt.image if "://" not in (node.libvirt.image or "://") else None
        return libvirt.Volume(
            f"{resource}-base-{node.generation}",
            name=Output.concat(stem, f"-g{node.generation}-base.qcow2"),
            pool=node.libvirt.storage_pool,
            base_volume_name=own,
            source=None if own else self._download(node),
            opts=opts.merge(ResourceOptions(ignore_changes=["source", "baseVolumeName"])),
        )

    def _download(self, node: Node) -> Output[str]:
        """The provider can only fetch from a server that sends byte ranges, which an Image Factory does not."""
        site, image = self.site, self._image(node)
        key = short_hash(image.url)
        if key not in self.downloads:
            # While a node is to be made from it, each run looks again: it may be in another checkout.
            users = (other for other in self.nodes if self._image(other).url == image.url)
            needed = any(not site.last.kept(other.name, other.generation) for other in users)
            file, turn = Output.concat(".images/", self.id, f"-{key}.qcow2"), uuid.uuid4().hex
            download = step(
                f"{site.name}-download-{key}",
                "download",
                file.apply(lambda path: requests.Download(url=image.url, file=path, turn=turn)),
                ResourceOptions(
                    parent=site.parent, depends_on=image.prepared_by, ignore_changes=["stdin"] * (not needed)
                ),
                delete="discard",
            )
            self.downloads[key] = download.id.apply(lambda _: file)
        return self.downloads[key]

    def _image(self, node: Node) -> BootImage:
        return BootImage(node.libvirt.image, ()) if node.libvirt.image else self.site.boot_image(node, "qcow2")

    def _refuse_strangers(self, ours: str) -> str:
        """The provider cannot list domains, and would only fail at the first. Without virsh, that is what happens."""
        new = [node for node in self.nodes if node.name not in self.site.last.nodes]
        names = {f"{self.site.plan.spec.name}-{node.name}" for node in new}
        for uri in {_uri(node) for node in new} if shutil.which("virsh") else ():
            found = [name for name in _virsh(uri, "list", "--all", "--name").split() if name in names]
            refuse_strangers(self.site, [name for name in found if f"boatyard-{ours}" not in _virsh(uri, "desc", name)])
        return ours

    def _interface(self, node: Node) -> libvirt.DomainNetworkInterfaceArgs:
        own = node.on_own_network
        return libvirt.DomainNetworkInterfaceArgs(
            network_id=self._network(node).id if own else None,
            network_name=node.libvirt.network,
            bridge=node.libvirt.bridge,
            mac=(node.mac or "").upper(),  # As the provider reads it back.
            hostname=node.name,
            # The provider never takes a reservation back, so we make none in a network that is not ours.
            addresses=[node.address] if own and node.address else None,
            wait_for_lease=not node.address,
        )

    def _network(self, node: Node) -> libvirt.Network:
        site = self.site
        if not self.network:
            domain = site.plan.spec.network.domain
            # A reservation's name only resolves while its lease runs, and a static node does not renew it.
            hosts = [
                libvirt.NetworkDnsHostArgs(
                    hostname=f"{other.name}.{domain}" if domain else other.name, ip=other.address
                )
                for other in self.nodes
                if other.on_own_network and other.address
            ]
            self.network = libvirt.Network(
                f"{site.name}-network",
                name=self.id.apply(lambda _: site.plan.spec.name),
                mode="nat",
                domain=domain,
                addresses=list(map(str, node.network.cidr)),
                autostart=True,
                dhcp=libvirt.NetworkDhcpArgs(enabled=True),
                dns=libvirt.NetworkDnsArgs(enabled=True, hosts=hosts),
                xml=libvirt.NetworkXmlArgs(xslt=network_stylesheet(site.plan, node)),
                # The range moves as nodes are added, and replacing the network would cut off every domain.
                opts=self._shared(node).merge(ResourceOptions(ignore_changes=["xml"])),
            )
        return self.network

    def _first_boot(self, node: Node, resource: str, stem: Output[str], opts: ResourceOptions) -> Output[str] | None:
        """A cloud-init disk, for the account, or for an address that no reservation of ours brings."""
        account = self.site.account(node)
        if account is None and (node.on_own_network or not node.address):
            return None
        _require("mkisofs", "genisoimage")
        first_boot = ["userData", "networkConfig", "metaData"]
        # Only a new name replaces it, and then the domain is replaced too.
        key = short_hash(str(node.generation), node.address, node.user)
        return libvirt.CloudInitDisk(
            f"{resource}-cloudinit",
            name=Output.concat(stem, f"-{key}.iso"),
            pool=node.libvirt.storage_pool,
            meta_data=cloud_init.meta_data(node),
            user_data="#cloud-config\n" if account is None else account.apply(cloud_init.user_data),
            network_config=cloud_init.network_config(self.site.plan, node),
            opts=opts.merge(ResourceOptions(ignore_changes=first_boot)),
        ).id


def _uri(node: Node) -> str:
    return node.libvirt.uri or os.environ.get("LIBVIRT_DEFAULT_URI", "qemu:///system")


def _virsh(uri: str, *args: str) -> str:
    env = os.environ | {"LIBVIRT_DEFAULT_URI": uri, "VIRSH_DEFAULT_CONNECT_URI": uri}
    with suppress(subprocess.TimeoutExpired):
        # In a session of its own, ssh cannot stop to ask anything.
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "start_new_session": True, "timeout": 20}
        return str(
            subprocess.run(["virsh", "--readonly", *args], env=env, capture_output=True, text=True, **options).stdout
        )
    return ""


def _require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise pulumi.RunError(f"The libvirt provider needs `{program}` on this machine. Install the {package} package.")
