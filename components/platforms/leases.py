"""Picking a node's address from those that a hypervisor reports for its first network card."""

from collections.abc import Sequence
from ipaddress import ip_address

import pulumi

from ..plan.model import Node, Plan


def leased_address(plan: Plan, node: Node, reported: Sequence[str], source: str) -> str:
    for address in map(ip_address, reported):
        inside = not node.network.cidr or any(address in cidr for cidr in node.network.cidr)
        if address.version == 4 and inside and not address.is_link_local and address != plan.spec.network.vip:
            return str(address)
    raise pulumi.RunError(
        f"{node.name}: {source} reports no address in the node's network. Give the node an `address`, "
        "or check the DHCP server and the VM's console and then run `pulumi up --refresh`."
    )
