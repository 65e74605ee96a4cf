"""Checks of ranges and addresses, and of everything else that only one node may have."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from urllib.parse import urlsplit

from ..config.faults import Fault
from ..config.values import IP, Net
from .model import Node, Plan

_ADDRESS = ("address", "first_address")
_NO_ADDRESS = ("address", "firstAddress", "count")
_CIDR = ("network.cidr",)
_IDENTITY = ("address", "proxmox.vmId", "namePrefix", "firstNumber")
_OWN_NETWORK = ("libvirt.bridge", "libvirt.network")


def address_faults(plan: Plan) -> Iterator[Fault]:
    gateways = {gateway for node in plan.nodes for gateway in node.network.gateway}
    yield from _ranges(plan)
    for node in plan.nodes:
        yield from node.scoped([*_subnet(node), *_node_addresses(plan, node, gateways)])
        yield from node.scoped(_endpoint(plan, node, gateways))
    yield from _load_balancers(plan)
    yield from _unique(plan, "the name", lambda node: [node.name], ("name_prefix", "count", "nodes"))
    yield from _unique(plan, "the address", lambda node: node.addresses, _ADDRESS)
    yield from _unique(plan, "the MAC", _macs, ("mac", "proxmox.extra_nics"))
    yield from _unique(plan, "the VM id", _vm_ids, ("proxmox.vm_id", "proxmox.first_vm_id"))


def _one_per_family(path: str, values: Iterable[IP | Net | str]) -> Iterator[Fault]:
    families = [getattr(value, "version", 4) for value in values]
    if len(set(families)) < len(families):
        yield Fault(path, "has two values of one IP family. Give one, or one IPv4 and one IPv6.")


def _ranges(plan: Plan) -> Iterator[Fault]:
    network = plan.spec.network
    pods = [("network.podCidr", cidr) for cidr in network.pod_cidr]
    services = [("network.serviceCidr", cidr) for cidr in network.service_cidr]
    subnets = {("network.cidr", cidr) for cidr in network.cidr}
    subnets |= {(node.where("network.cidr"), cidr) for node in plan.nodes for cidr in node.network.cidr}
    for (path, cidr), (other_path, other) in [*product(pods + services, subnets), *product(services, pods)]:
        if cidr.version == other.version and (cidr[0] in other or other[0] in cidr):
            yield Fault(
                path,
                f"{cidr} overlaps {other_path}, {other}. Pick ranges that share no address.",
                unless=(other_path,),
            )
    yield from _one_per_family("network.podCidr", network.pod_cidr)
    yield from _one_per_family("network.serviceCidr", network.service_cidr)
    if [cidr.version for cidr in network.pod_cidr] != [cidr.version for cidr in network.service_cidr]:
        yield Fault(
            "network.serviceCidr",
            "does not have the IP families of network.podCidr. Give both the same families, in the same order.",
            unless=("network.podCidr", "network.serviceCidr"),
        )
    if all(cidr.version == 6 for cidr in network.pod_cidr):
        yield Fault(
            "network.podCidr",
            "has no IPv4 range. Add one for dual stack: IPv6 alone is not supported.",
            unless=("network.podCidr",),
        )
    for path, cidr in pods:
        each = 24 if cidr.version == 4 else 64
        largest = each - max(len(plan.nodes) - 1, 0).bit_length()
        if cidr.prefixlen > largest:
            yield Fault(
                path, f"{cidr} is too small to give {len(plan.nodes)} nodes a /{each} each. Use a /{largest} or larger."
            )
        elif cidr.prefixlen < each - 16:
            yield Fault(path, f"{cidr} is larger than Kubernetes allows. Use a /{each - 16} or smaller.")
    for path, cidr in services:
        # Kubernetes allows 20 bits, and CoreDNS takes the tenth address.
        if not 4 <= cidr.max_prefixlen - cidr.prefixlen <= 20:
            fix = f"Use a /{cidr.max_prefixlen - 20} to /{cidr.max_prefixlen - 4}"
            yield Fault(path, f"{cidr} has a size that Kubernetes cannot use. {fix}.")


def _misplaced(address: IP, node: Node) -> str | None:
    """Why no machine on this node's network can have `address`."""
    cidr = next((cidr for cidr in node.network.cidr if address in cidr), None)
    if not cidr:
        ranges = ", ".join(map(str, node.network.cidr))
        return f"is outside the network {ranges}. Pick one inside it" if ranges else None
    if cidr.num_addresses > 2 and address in (cidr[0], *[cidr[-1]] * (cidr.version == 4)):
        kind = "network" if address == cidr[0] else "broadcast"
        return f"is the {kind} address of {cidr}. Pick one from {cidr[0] + 1} to {cidr[-1] - 1}"
    return None


def _subnet(node: Node) -> Iterator[Fault]:
    network = node.network
    yield from _one_per_family(node.where("network.cidr"), network.cidr)
    yield from _one_per_family(node.where("network.gateway"), network.gateway)
    if network.cidr and all(cidr.version == 6 for cidr in network.cidr):
        yield Fault(node.where("network.cidr"), "has no IPv4 range, and nodes need one. Add it.", unless=_CIDR)
    for gateway in network.gateway:
        if len(node.setters("network.cidr")) > len(node.setters("network.gateway")) > 0 and _misplaced(gateway, node):
            path = node.where("network.cidr").replace(".cidr", ".gateway")
            yield Fault(path, f"is needed, as the stack's {gateway} is outside this cidr. Add it.", unless=_CIDR)
        elif (problem := _misplaced(gateway, node)) and not (gateway.version == 6 and gateway.is_link_local):
            yield Fault(node.where("network.gateway"), f"{gateway} {problem}.", unless=_CIDR)
        elif node.on_own_network and network.cidr and all(int(gateway) != int(c[0]) + 1 for c in network.cidr):
            yield Fault(
                node.where("network.gateway"),
                "must be the NAT network's first address. Leave it out, or set libvirt.bridge or libvirt.network.",
                unless=_OWN_NETWORK,
            )
    if not network.cidr and (node.on_own_network or (node.addresses and node.is_vm)):
        yield Fault(
            "network.cidr", "is needed for the VMs' network. Add it, like 192.0.2.0/24.", unless=_CIDR + _OWN_NETWORK
        )
    if node.is_vm:
        yield from gateway_faults(node)


def gateway_faults(node: Node) -> Iterator[Fault]:
    if node.interfaces and not node.gateway(4):
        yield Fault(
            "network.gateway", "is needed for static addresses. Add your router's.", unless=("network.gateway",)
        )


def _node_addresses(plan: Plan, node: Node, gateways: set[IP]) -> Iterator[Fault]:
    path, network = node.where(*_ADDRESS), plan.spec.network
    yield from _one_per_family(path, node.addresses)
    if node.addresses and getattr(node.addresses[0], "version", 4) == 6:
        yield Fault(path, "has no IPv4 address, and nodes need one. Add it.", unless=_NO_ADDRESS)
    for address in node.addresses:
        if isinstance(address, str):
            if node.is_vm:
                yield Fault(path, f"'{address}' is a DNS name, but a VM needs an IP address. Give one.")
        elif problem := _misplaced(address, node):
            yield Fault(path, f"{node.name}'s address {address} {problem}.", unless=(*_CIDR, "address"))
        elif address == network.vip or address in gateways:
            taken = "VIP" if address == network.vip else "gateway"
            yield Fault(path, f"{node.name}'s address {address} is the {taken}. Move one of them to a free address.")
        elif not node.network.cidr and any(address in cidr for cidr in (*network.pod_cidr, *network.service_cidr)):
            yield Fault(path, f"{address} is in the pod or service range. Move that range.", unless=_CIDR)
    if node.addresses:
        return
    own = f"pools.{node.pool}.nodes.{node.name}.address" if not node.setters("count") else path
    if node.platform == "existing":
        yield Fault(own, "is needed to reach an existing machine. Add it.", unless=_NO_ADDRESS)
    elif node.platform == "libvirt" and node.libvirt.bridge:
        yield Fault(own, "is needed on a bridge, where libvirt sees no DHCP lease. Add it.", unless=_NO_ADDRESS)
    elif node.role == "controlplane":
        message = "is not set, so a control plane uses DHCP. Reserve its lease: etcd cannot follow a new address."
        yield Fault(own, message, warning=True, unless=_NO_ADDRESS)


def _endpoint(plan: Plan, node: Node, gateways: set[IP]) -> Iterator[Fault]:
    network = plan.spec.network
    vip, endpoint = network.vip, urlsplit(network.endpoint or "")
    if node.role == "worker":
        if endpoint.hostname and endpoint.hostname == node.address:
            yield Fault(
                "network.endpoint", f"is the worker {node.name}. Use a control plane or the VIP.", unless=("role",)
            )
        return
    if endpoint.hostname and endpoint.hostname in (str(vip), node.address) and endpoint.port != 6443:
        yield Fault("network.endpoint", f"the API listens on port 6443 there, not {endpoint.port}. Add :6443.")
    if vip and (problem := _misplaced(vip, node)):
        yield Fault("network.vip", f"{vip} {problem}.", unless=_CIDR)
    elif vip in gateways:
        yield Fault("network.vip", f"{vip} is the gateway. Pick a free address.")
    elif vip and not node.network.cidr and any(vip in cidr for cidr in (*network.pod_cidr, *network.service_cidr)):
        yield Fault("network.vip", f"{vip} is in the pod or service range. Move that range.", unless=_CIDR)


def _load_balancers(plan: Plan) -> Iterator[Fault]:
    network, path = plan.spec.network, "network.loadBalancerRange"
    if not (span := network.load_balancer_range):
        return
    kinds: list[list[tuple[str, IP | str | None]]] = [
        [("the VIP", network.vip)],
        [("the gateway", gateway) for node in plan.nodes for gateway in node.network.gateway],
        [("the broadcast address", c[-1]) for node in plan.nodes for c in node.network.cidr if c.version == 4],
        [(f"the node {node.name}", address) for node in plan.nodes for address in node.addresses],
    ]
    for owners in kinds:
        held = [f"{who} ({ip})" for who, ip in owners if ip and not isinstance(ip, str) and span.holds(ip)]
        if held:
            yield Fault(path, f"{span} holds {held[0]}. Pick a range of free addresses.")
    for cidr in (*network.pod_cidr, *network.service_cidr):
        if span.holds(cidr[0]) or span.first in cidr:
            yield Fault(path, f"{span} overlaps the pod or service range {cidr}. Pick a range outside it.")
    cidrs = {cidr for node in plan.nodes for cidr in node.network.cidr}
    if cidrs and not any(span.first in cidr and span.last in cidr for cidr in cidrs):
        yield Fault(path, f"{span} is outside the nodes' network. Pick a range inside it.", unless=_CIDR)


def _macs(node: Node) -> list[str | None]:
    return [node.mac, *(card.mac for card in node.proxmox.extra_nics if node.platform == "proxmox")]


def _vm_ids(node: Node) -> list[int | None]:
    return [node.proxmox.vm_id] if node.platform == "proxmox" else []


def _unique(
    plan: Plan, what: str, values: Callable[[Node], Iterable[object]], keys: tuple[str, ...]
) -> Iterator[Fault]:
    owners: dict[object, Node] = {}
    for node in plan.nodes:
        for value in filter(None, values(node)):
            if other := owners.get(value):
                grows = node.pool != other.pool and node.setters("count") and other.setters("count")
                yield Fault(
                    node.where(*keys),
                    f"{node.name} would have {what} {value}, and so would {other.name} ({other.where(*keys)}). "
                    + ("One pool grows into the other: move it, or lower a count." if grows else "Change one of them."),
                    unless=node.paths(*_IDENTITY) + other.paths(*_IDENTITY),
                )
            owners.setdefault(value, node)
