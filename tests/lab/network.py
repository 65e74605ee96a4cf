"""The site's switch, router, DHCP server, names and load balancer. The lab's own namespace is all of them."""

import asyncio
import ssl
import subprocess
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from . import RUN, SERVICES, pki, sh
from .site import is_ip


async def splice(one, other):
    """Join two connections, each a reader and a writer."""

    async def copy(source, sink):
        with suppress(OSError):
            while data := await source.read(65536):
                sink.write(data)
                await sink.drain()
        sink.close()

    await asyncio.gather(copy(one[0], other[1]), copy(other[0], one[1]))


class Network:
    def __init__(self, site, machines):
        self.site, self.machines = site, machines
        self.bridge = next(filter(None, (node.get("libvirt", "bridge") for node in site.on("libvirt"))), "site")
        self.ca = pki.issue(None, "CN=lab")
        pki.save(self.ca, RUN / "pki/ca")
        sh("ip", "link", "set", "lo", "up")
        sh("ip", "address", "add", SERVICES, "dev", "lo")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        for name, text in {"hosts": "127.0.0.1 localhost\n", "resolv.conf": "nameserver 127.0.0.1\n"}.items():
            (RUN / name).write_text(text)
            # A link into /run, as systemd-resolved makes, now points at nothing.
            Path("/etc", name).resolve().parent.mkdir(parents=True, exist_ok=True)
            if not Path("/etc", name).exists():
                Path("/etc", name).resolve().touch()
            sh("mount", "--bind", RUN / name, Path("/etc", name))

    def name(self, host, address=SERVICES):
        """Make `host` lead to the lab, or to `address`. Returns the address to listen on."""
        if is_ip(host):
            sh("ip", "address", "replace", host, "dev", "lo")
            return host
        with (RUN / "hosts").open("a") as file:
            print(address, host.lower(), file=file)
        return address

    def certificate(self, *hosts):
        return pki.save(pki.issue(self.ca, "CN=server", hosts), RUN / "pki" / hosts[0])

    def tls(self, *hosts):
        return pki.context(ssl.PROTOCOL_TLS_SERVER, self.certificate(*hosts))

    def address_of(self, node):
        """A machine that is only known by its DNS name gets an address from the bottom of its network."""
        if node.address and not is_ip(node.address):
            return str(next(cidr for cidr in node.subnets if cidr.version == 4)[100 + self.site.nodes.index(node)])
        return node.address

    def reserve(self, node, mac):
        if not is_ip(node.address):
            self.name(node.address, self.address_of(node))
        (RUN / "reservations" / node.name).write_text(f"{mac},{self.address_of(node)}\n")

    async def start(self):
        # libvirt makes the bridges of its own networks.
        wired = [node for node in self.site.nodes if node.platform != "libvirt" or node.get("libvirt", "bridge")]
        sh("ip", "link", "add", self.bridge, "up", "type", "bridge")
        (RUN / "reservations").mkdir()
        dhcp = []
        for cidr, gateway in self.site.subnets(wired).items() if wired else ():
            sh("ip", "address", "replace", f"{gateway}/{cidr.prefixlen}", "dev", self.bridge)
            if cidr.version == 4:
                first = cidr[-min(15, cidr.num_addresses // 2)]
                dhcp += [f"--dhcp-range=set:n{int(gateway)},{first},{cidr[-2]},{cidr.netmask}"]
                dhcp += [f"--dhcp-option=tag:n{int(gateway)},option:router,{gateway}"]
        if dhcp:
            own = [f"--dhcp-leasefile={RUN}/leases", f"--dhcp-hostsdir={RUN}/reservations", "--pid-file", "--user=root"]
            flags = ["--conf-file=/dev/null", "--port=0", "--no-ping", "--bind-dynamic", f"--interface={self.bridge}"]
            subprocess.run(["dnsmasq", *flags, *own, *dhcp], check=True, stdin=subprocess.DEVNULL)
        await self._endpoint()

    async def _endpoint(self):
        """A name leads to the VIP. Any other endpoint that is no node is the user's load balancer."""
        endpoint, vip = (self.site.stack.get("network", key) for key in ("endpoint", "vip"))
        if not self.site.nodes or not isinstance(endpoint, str):
            return
        url = urlsplit(endpoint.strip() if "://" in endpoint else f"//{endpoint.strip()}")
        port = url.port or (443 if url.scheme else 6443)
        if url.hostname in (vip, *(node.address for node in self.site.nodes)):
            return
        if vip and port == 6443 and not is_ip(url.hostname):
            self.name(url.hostname, vip)
            return
        address = self.name(url.hostname, self.name(str(ip_address(SERVICES) + 1)))
        self.balancer = await asyncio.start_server(self._balance, address, port)

    async def _balance(self, reader, writer):
        for address in self.machines.addresses():
            with suppress(OSError):
                await splice((reader, writer), await asyncio.wait_for(asyncio.open_connection(address, 6443), 1))
                return
        writer.close()
