"""A node as the arguments of the provider's VM, in the camelCase that users pass their own in."""

from typing import Any

from ..config.block import merge
from ..config.platforms import Nic
from ..plan.model import Node, Plan


def vm_arguments(plan: Plan, node: Node, image: object) -> dict[str, Any]:
    """`image` is the id of the ISO or disk image on the host."""
    settings = node.proxmox
    uefi = settings.firmware == "uefi"
    sizes = [(node.disk, None), *((disk.size or 0, disk.datastore) for disk in node.data_disks)]
    disks = [
        {
            "interface": f"scsi{index}",
            "datastoreId": datastore or settings.datastore,
            "size": size // 1024,
            "discard": "on",
            "importFrom": image if index == 0 and not settings.iso else None,
        }
        for index, (size, datastore) in enumerate(sizes)
    ]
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
        "bios": "ovmf" if uefi else "seabios",
        "efiDisk": {"datastoreId": settings.datastore, "type": "4m", "preEnrolledKeys": False} if uefi else None,
        "cpu": {"type": settings.cpu_type, "cores": node.cores, "sockets": settings.sockets, "numa": settings.numa},
        "memory": {"dedicated": node.memory, "floating": 0},
        "disks": [merge(disk, settings.disk_options) for disk in disks],
        # Without this the provider attaches the host's own drive.
        "cdrom": {"interface": "ide2", "fileId": image if settings.iso else "none"},
        # The disk goes first: an installed machine that boots the ISO again stalls there.
        "bootOrders": ["scsi0", "ide2"] if settings.iso else ["scsi0"],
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
        # Every create and refresh would otherwise wait for the guest, even for an address that we know.
        "agent": {"enabled": True, "trim": True, "waitForIp": {"disabled": True} if node.address else {"ipv4": True}},
        "initialization": _cloud_init(plan, node),
    }


def _cloud_init(plan: Plan, node: Node) -> dict[str, Any]:
    addresses: dict[str, dict[str, str | None]] = {"ipv4": {"address": "dhcp"}}
    for interface in node.interfaces:
        gateway = node.gateway(interface.version)
        addresses[f"ipv{interface.version}"] = {"address": str(interface), "gateway": str(gateway) if gateway else None}
    dns = {"servers": list(map(str, node.network.nameservers)) or None, "domain": plan.spec.network.domain}
    return {
        "datastoreId": node.proxmox.datastore,
        "interface": "ide0",  # q35 has only this and ide2.
        "ipConfigs": [addresses],
        "dns": dns if any(dns.values()) else None,
    }
