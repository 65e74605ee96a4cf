"""A lab machine's own end of its cable."""

from ipaddress import ip_interface

from . import HERE, sh


def connect(addresses, gateways):
    """Take these, and a lease if none is IPv4. Returns the addresses."""
    for link in ("lo", "eth0"):
        sh("ip", "link", "set", link, "up")
    sh("ip", "address", "flush", "dev", "eth0")
    if not any("." in address for address in addresses):
        lease, router = sh("busybox", "udhcpc", "-fq", "-T1", "-A1", "-i", "eth0", "-s", HERE / "bin/lease").split()[:2]
        addresses, gateways = [lease, *addresses], [router, *gateways]
    taken = list(map(ip_interface, addresses))
    for address in taken:
        sh("ip", "address", "add", address, "dev", "eth0", *["nodad"] * (address.version == 6))
    for gateway in filter(None, gateways):
        sh("ip", "-6" if ":" in gateway else "-4", "route", "replace", "default", "via", gateway, "dev", "eth0")
    return taken
