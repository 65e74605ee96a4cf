"""Machines that are already there, waiting to be told what to be."""

import json

import pulumi

from ..commands import step
from ..plan.model import Node
from ..steps import requests
from . import Machine, Site, step_node


class Existing:
    def __init__(self, site: Site) -> None:
        self.site = site

    def machine(self, node: Node, opts: pulumi.ResourceOptions) -> Machine:
        paths = [node.install_disk and node.install_disk.path, *(disk.device for disk in node.data_disks)]
        address = pulumi.Output.from_input(node.address or "")
        host_key = self.site.host_key(node, address, address, opts)
        request = pulumi.Output.all(self.site.cluster, host_key).apply(
            lambda known: requests.Claim(
                cluster=known[0],
                node=step_node(node, host_key=known[1]),
                disks=[path for path in paths if path],
                generation=node.generation,
            )
        )
        claim = step(f"{self.site.name}-{node.name}-machine", "claim", request, opts, delete="release", remembers=True)
        mac = node.mac or claim.stdout.apply(lambda seen: str(json.loads(seen)["mac"]))
        return Machine(address, pulumi.Output.from_input(mac), claim.id, host_key)
