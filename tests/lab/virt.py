"""The real libvirtd and QEMU. A guest's disk is blank, so a lab machine takes its place on the network."""

import asyncio
import json
import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import yaml

from . import RUN, expose, images, sh
from .machines import disk

_QEMU_CONF = """user = "root"
group = "root"
security_driver = "none"
cgroup_controllers = []
namespaces = []
dynamic_ownership = 0
remember_owner = 0
stdio_handler = "file"
"""
_NETWORK = """<network><name>{name}</name><forward mode="nat"/>
<ip address="{gateway}" prefix="{cidr.prefixlen}"><dhcp><range start="{first}" end="{last}"/></dhcp></ip></network>"""


async def virsh(*args, **options):
    # In a thread, as libvirtd calls the hook back while it works.
    return await asyncio.to_thread(sh, "virsh", "--connect", "qemu:///system", *args, **options)


class Libvirt:
    def __init__(self, site, machines):
        self.nodes, self.machines = site.on("libvirt"), machines

    async def begin(self):
        if remote := {uri for node in self.nodes if urlsplit(uri := node.get("libvirt", "uri", default="")).hostname}:
            raise SystemExit(f"lab: its libvirt is qemu:///system, and it cannot stand in for {remote.pop()}")
        for folder in ("/etc/libvirt", "/var/lib/libvirt", "/var/log/libvirt", "/var/cache/libvirt"):
            Path(folder).mkdir(exist_ok=True)
            sh("mount", "-t", "tmpfs", "lab", folder)
        Path("/etc/libvirt/qemu.conf").write_text(_QEMU_CONF)
        Path("/etc/libvirt/libvirtd.conf").write_text('auth_unix_rw = "none"\n')
        hook = Path("/etc/libvirt/hooks/qemu")
        hook.parent.mkdir()
        hook.write_text(f'#!/bin/sh\ncase $2 in prepare|started|stopped) exec {RUN}/bin/lab libvirt "$2";; esac\n')
        hook.chmod(0o755)
        with (RUN / "logs/libvirtd").open("w") as log:
            subprocess.run(["libvirtd", "--daemon"], stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)
        for node in self.nodes:
            await self._provide(node)
        # The provider's own switch to emulation. A nested KVM is often advertised, but unusable.
        return {"TERRAFORM_LIBVIRT_TEST_DOMAIN_TYPE": "qemu", "LIBVIRT_DEFAULT_URI": "qemu:///system"}

    async def _provide(self, node):
        """The pools, the base volume and the network that the stack expects to exist."""
        main = node.get("libvirt", "storagePool", default="default")
        for pool in {main, *(spec.get("datastore", main) for spec in node.get("dataDisks", default={}).values())}:
            if not (folder := Path("/var/lib/libvirt/pools", pool)).exists():
                folder.mkdir(parents=True)
                await virsh("pool-create-as", pool, "dir", "--target", folder)
        image = node.get("libvirt", "image")
        if image and "/" not in image and not (file := Path("/var/lib/libvirt/pools", main, image)).exists():
            file.write_bytes(images.pack(images.own(node)))
            await virsh("pool-refresh", main)
        if (name := node.get("libvirt", "network")) and name not in (await virsh("net-list", "--name")).split():
            cidr, gateway = next(iter(node.subnets.items()))
            xml = _NETWORK.format(name=name, cidr=cidr, gateway=gateway, first=cidr[-15], last=cidr[-2])
            await virsh("net-create", "/dev/stdin", input=xml)

    async def hook(self, phase, xml):
        domain = ElementTree.fromstring(xml)
        name, card = domain.findtext("name"), domain.find("devices/interface")
        if phase == "stopped":
            await self.machines.stop(name, "hypervisor")
        elif phase == "prepare":
            if domain.find("devices/disk[@type='volume']") is not None:
                raise OSError("Could not open a disk: Permission denied (as under AppArmor, for a pool's volume)")
        else:
            # The guest's firmware must not speak with the MAC that the lab machine uses.
            sh("ip", "link", "set", card.find("target").get("dev"), "nomaster")
            hardware = {
                "mac": card.find("mac").get("address"),
                "bridge": card.find("source").get("bridge"),
                "disks": [_disk(element) for element in domain.findall("devices/disk[@device='disk']")],
                "cloudInit": _cloud_init(domain.find("devices/disk[@device='cdrom']/source")),
                "oldCpu": domain.findtext("cpu/model") == "qemu64",
                "agentPort": "org.qemu.guest_agent.0" in xml,
            }
            await self.machines.boot(name, hardware, self)

    def reported(self, machine):
        """libvirt learns a guest's address from its lease."""

    async def power(self, machine, on):
        name = self.machines.prefix + machine.name
        if on != (name in (await virsh("list", "--name")).split()):
            await virsh("start" if on else "destroy", name)

    async def boot_again(self, machine):
        await self.machines.boot(self.machines.prefix + machine.name, machine.hardware, self)

    async def remove(self, machine):
        await virsh("undefine", "--nvram", "--remove-all-storage", self.machines.prefix + machine.name)

    async def inventory(self):
        domains, networks = [(await virsh(command, "--all", "--name")).split() for command in ("list", "net-list")]
        volumes = [file.name for file in Path("/var/lib/libvirt/pools").glob("*/*")]
        kinds = {"domain": domains, "network": networks, "volume": volumes}
        return [f"{kind} {name}" for kind, names in kinds.items() for name in names]


def _disk(element):
    file = Path(element.find("source").get("file"))
    # A volume that is made again under its name must be empty. The link keeps its inode from being reused.
    pin = Path(f"/var/lib/libvirt/pin-{file.stat().st_ino}")
    if not pin.exists():
        os.link(file, pin)
    info, *bases = json.loads(sh("qemu-img", "info", "--force-share", "--backing-chain", "--output=json", file))
    links = [f"/dev/disk/by-id/virtio-{serial}"] if (serial := element.findtext("serial")) else []
    device = f"/dev/{element.find('target').get('dev')}"
    return disk(
        pin.name, device, info["virtual-size"], links, bases and images.unpack(Path(bases[-1]["filename"]).read_bytes())
    )


def _cloud_init(source):
    if source is None:
        return None
    expose("cloud-init data", Path(source.get("file")).read_text(errors="ignore").replace("\0", ""))
    names = ("user-data", "meta-data", "network-config")
    files = {name: sh("isoinfo", "-R", "-x", f"/{name}", "-i", source.get("file")) for name in names}
    static = [
        subnet for subnet in yaml.safe_load(files["network-config"])["config"][0]["subnets"] if "address" in subnet
    ]
    addresses = ["/".join(filter(None, (subnet["address"], subnet.get("netmask")))) for subnet in static]
    return {"addresses": addresses, "gateways": [subnet.get("gateway") for subnet in static], "files": files}
