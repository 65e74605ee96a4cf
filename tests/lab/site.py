"""What a stack file expects to find: hosts, networks and machines. Read without the product's help."""

import re
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

import yaml


def listed(value):
    return value if isinstance(value, list) else [value] if value else []


def is_ip(host):
    return bool(re.fullmatch(r"[\d.]+|.*:.*", host))


@dataclass
class Node:
    name: str
    pool: str
    platform: str
    address: str | None
    layers: list

    def get(self, *path, default=None):
        """The node's own setting, else its pool's, else the stack's."""
        for value in reversed(self.layers):
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if value:
                return value
        return default

    @property
    def role(self):
        return re.sub(r"[^a-z]", "", self.get("role", default="worker").lower())

    @property
    def subnets(self):
        """Each range with its gateway. Without one in the file, the /24 around the node."""
        guess = f"{self.address}/24" if self.address and is_ip(self.address) else "198.19.0.0/24"
        ranges = [ip_network(cidr.strip(), strict=False) for cidr in listed(self.get("network", "cidr", default=guess))]
        gateways = [ip_address(gateway.strip()) for gateway in listed(self.get("network", "gateway"))]
        return {cidr: next((gateway for gateway in gateways if gateway in cidr), cidr[1]) for cidr in ranges}


class Site:
    def __init__(self, file):
        self.config, self.nodes = {}, []
        try:
            # Every scalar stays text, so no MAC address becomes a number.
            config = _merged(yaml.load(file.read_bytes(), yaml.CBaseLoader)["config"], {})
            self.config = {key.removeprefix("boatyard:"): value for key, value in config.items()}
            self.nodes = [node for pool in self.config.get("pools", {}).items() for node in self._nodes(*pool)]
            self.subnets()
        except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
            self.nodes = []  # Saying what is wrong with it is the product's job.
        self.k3s = bool(self.nodes) and "k3s" in self.config
        self.stack = Node("", "", "", None, [self.config])

    def on(self, platform):
        return [node for node in self.nodes if node.platform == platform]

    def subnets(self, nodes=None):
        return {cidr: gateway for node in nodes or self.nodes for cidr, gateway in node.subnets.items()}

    def _nodes(self, name, pool):
        blocks = [block for block in ("proxmox", "libvirt") if block in self.config or block in pool]
        platform, listing = (pool.get("platform") or blocks[0]).lower().strip(), pool.get("nodes") or {}
        first = [ip_address(address.strip()) for address in listed(pool.get("firstAddress")) if "." in address]
        prefix, start = pool.get("namePrefix") or f"{name}-", int(pool.get("firstNumber") or 1)
        counted = [f"{prefix}{start + index}" for index in range(min(int(pool.get("count") or 0), 1000))]
        for index, node in enumerate(counted if pool.get("count") else listing):
            own = listing.get(node) or {}
            addresses = [a.strip() for a in listed(own.get("address")) if ":" not in a] + [
                str(a + index) for a in first
            ]
            yield Node(node, name, platform, addresses[0] if addresses else None, [self.config, pool, own])


def _merged(value, done):
    """Resolve `<<` keys, visiting each aliased block once."""
    if not isinstance(value, dict):
        return value
    if id(value) not in done:
        bases = [_merged(base, done) for base in reversed(listed(value.get("<<")))]
        own = {key: _merged(item, done) for key, item in value.items() if key != "<<"}
        done[id(value)] = {key: item for block in (*bases, own) for key, item in block.items()}
    return done[id(value)]
