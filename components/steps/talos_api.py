"""The Talos API of a cluster's nodes, through talosctl."""

import json
import re
from functools import cached_property
from typing import Any

from .distribution import resolved
from .requests import Cluster, Node
from .talos_config import generate
from .tools import run, secret_file
from .waiting import NotYet


class TalosApi:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def version(self, node: Node) -> str:
        return str(re.findall(r"Tag:\s+(\S+)", self.call(node.address, "version"))[-1])

    def hostname(self, node: Node) -> str:
        return str(self.get(node.address, "hostname")["hostname"]["hostname"])

    def stage(self, node: Node, insecure: bool = False) -> str:
        return str(self.get(node.address, "machinestatus", insecure=insecure)["machine"]["stage"])

    def get(self, address: str | None, kind: str, insecure: bool = False) -> dict[str, Any]:
        """The specs of one kind of resource, by id."""
        found = self.resources(address, kind, insecure)
        if not found and kind in ("hostname", "machinestatus"):
            raise NotYet(f"it has no {kind} yet")
        return {str(resource["metadata"]["id"]): resource["spec"] for resource in found}

    def resources(self, address: str | None, kind: str, insecure: bool = False) -> list[Any]:
        stream = self.call(address, "get", kind, "--output=json", insecure=insecure)
        return list(json.loads("[" + re.sub(r"(?m)^}\n{", "},{", stream) + "]"))

    def call(self, address: str | None, *args: str, insecure: bool = False, stdin: str = "", timeout: int = 30) -> str:
        # A worker refuses a call for a name that it does not know as its own.
        address = resolved(address)
        # Always the node itself as the endpoint: the VIP vanishes just when etcd needs repair.
        with secret_file(self.talosconfig) as talosconfig:
            target = (f"--nodes={address}", f"--endpoints={address}", f"--talosconfig={talosconfig}")
            return run("talosctl", *args, *target, *(["--insecure"] if insecure else []), stdin=stdin, timeout=timeout)

    @cached_property
    def talosconfig(self) -> str:
        return generate(self.cluster, "talosconfig")
