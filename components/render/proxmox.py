"""A node as the arguments of the provider's VM, in the camelCase that users pass their own in."""

from typing import Any

from ..config.block import merge
from ..config.platforms import Nic
from ..plan.model import Node, Plan
from ..plan.nodes import GUEST_AGENT
from .cloud_init import Account

FROM_ITS_SOURCE = ("disks[0].importFrom", "bios", "efiDisk", "bootOrders")
"""What follows from a VM's image, ISO or template, and so must stay as it is when those change."""


def vm_arguments(plan: Plan, node: Node, image: object) -> dict[str, Any]:
    """`image` is the id of the ISO or disk image on the host. A clone has none."""
    settings = node.proxmox
    system = node.system_slot
    # Other firmware than its template's may not boot a clone.
    firmware = settings.firmware if not settings.template or node.setters("proxmox.firmware") else None
    sizes = [(node.disk, None), *((disk.size or 0, disk.datastore) for disk in node.data_disks)]
    disks = [
        {
            "interface": f"scsi{index}" if index else system,
            "datastoreId": datastore or settings.datastore,
            "size": size // 1024,
            "discard": "on",
            "importFrom": image if index == 0 and not settings.iso else None,
        }
        for index, (size, datastore) in enumerate(sizes)
    ]
    efi_disk = {"datastoreId": settings.datastore, "type": "4m", "preEnrolledKeys": False}
    cards = [Nic(bridge=settings.bridge, vlan=settings.vlan, mac=node.mac), *settings.extra_nics]
    return {
        "name": f"{plan.spec.name}-{node.name}",
        "nodeName": settings.host,
        "migrate": True,  # Otherwise another host means a new, empty VM.
        "vmId": settings.vm_id,
        "poolId": settings.resource_pool,
        "description": settings.description,
        "onBoot": True,
        "stopOnDestroy": True,  # A hung guest would hold a destroy for half an hour.
        "operatingSystem": {"type": "l26"},
        "machine": "q35",
        "bios": firmware and {"uefi": "ovmf", "bios": "seabios"}[firmware],
        "efiDisk": efi_disk if firmware == "uefi" else None,
        "cpu": {"type": settings.cpu_type, "cores": node.cores, "sockets": settings.sockets, "numa": settings.numa},
        "memory": {"dedicated": node.memory, "floating": 0},
        "disks": [merge(disk, settings.disk_options) for disk in disks],
        # Without this the provider attaches the host's own drive.
        "cdrom": {"interface": "ide2", "fileId": image if settings.iso else "none"},
        # The disk goes first: an installed machine that boots the ISO again stalls there.
        "bootOrders": [system, "ide2"] if settings.iso else [system],
        "networkDevices": [
            merge(
                {"bridge": card.bridge, "vlanId": card.vlan, "macAddress": card.mac and card.mac.upper()},
                settings.nic_options,
            )
            for card in cards
        ],
        "hostpcis": [
            {"device": f"hostpci{index}", "mapping": mapping, "pcie": True, "rombar": True}
            for index, mapping in enumerate(settings.pci_mappings)
        ],
        "serialDevices": [{"device": "socket"}],
        "agent": _agent(node),
        "initialization": _cloud_init(plan, node),
    }


def user_account(account: Account) -> dict[str, Any]:
    # Proxmox takes a password that is already hashed as it is.
    return {"username": account.user, "keys": account.bare_keys, "password": account.password_hash}


def _agent(node: Node) -> dict[str, Any]:
    if not node.address:
        return {"enabled": True, "trim": True, "waitForIp": {"ipv4": True}, "timeout": f"{node.boot_timeout}s"}
    # Proxmox cannot shut down a guest that lacks an agent which it was promised. And every create and refresh would
    # wait for the guest, even for an address that we know.
    return {"enabled": GUEST_AGENT in node.talos.extensions, "trim": True, "waitForIp": {"disabled": True}}


def _cloud_init(plan: Plan, node: Node) -> dict[str, Any]:
    addresses: dict[str, dict[str, str | None]] = {"ipv4": {"address": "dhcp"}}
    for interface in node.interfaces:
        gateway = node.gateway(interface.version)
        addresses[f"ipv{interface.version}"] = {"address": str(interface), "gateway": str(gateway) if gateway else None}
    dns = {"servers": list(map(str, node.network.nameservers)) or None, "domain": plan.spec.network.domain}
    return {
        "datastoreId": node.proxmox.datastore,
        "interface": "scsi14",  # Past the data disks. Many cloud images miss an IDE drive on q35.
        "ipConfigs": [addresses],
        "dns": dns if any(dns.values()) else None,
    }
