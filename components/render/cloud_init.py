"""What a VM is told at its first boot. Anyone who can read its disks can read this, so it holds no key or token."""

from dataclasses import dataclass

from ..config.documents import dump
from ..plan.model import Node, Plan


@dataclass(frozen=True)
class Account:
    user: str
    keys: list[str]
    password_hash: str | None

    @property
    def bare_keys(self) -> list[str]:
        """Without their comments, which Proxmox would put into YAML unquoted."""
        return [" ".join(key.split()[:2]) for key in self.keys]


def user_data(account: Account) -> str:
    user: dict[str, object] = {
        "name": account.user,
        "shell": "/bin/bash",
        "sudo": "ALL=(ALL) NOPASSWD:ALL",
        "ssh_authorized_keys": account.bare_keys,
    }
    if account.password_hash:
        user |= {"hashed_passwd": account.password_hash, "lock_passwd": False}
    return "#cloud-config\n" + dump({"users": [user], "manage_etc_hosts": True})


def meta_data(node: Node) -> str:
    return dump({"instance-id": node.name, "local-hostname": node.name})


def network_config(plan: Plan, node: Node) -> str:
    """Version 1, which Talos reads too."""
    subnets: list[dict[str, str]] = [] if node.interfaces else [{"type": "dhcp"}]
    for interface in node.interfaces:
        v4 = {"type": "static", "address": str(interface.ip), "netmask": str(interface.netmask)}
        subnet = v4 if interface.version == 4 else {"type": "static6", "address": str(interface)}
        subnets.append(subnet | ({"gateway": str(gateway)} if (gateway := node.gateway(interface.version)) else {}))
    config: list[object] = [{"type": "physical", "name": "eth0", "mac_address": node.mac, "subnets": subnets}]
    search = [domain] if (domain := plan.spec.network.domain) else []
    if node.network.nameservers or search:
        config.append({"type": "nameserver", "address": list(map(str, node.network.nameservers)), "search": search})
    return dump({"version": 1, "config": config})
