"""A k3s cluster."""

import json
from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi import Output, ResourceOptions

from . import k3s_setup
from .cluster import Cluster
from .commands import step
from .config.spec import ClusterSpec
from .plan.model import Node
from .platforms import BootImage, step_node
from .render import cilium
from .render.cloud_init import Account
from .steps import requests


class K3sCluster(Cluster):
    """Builds the machines in `spec`, and a Kubernetes cluster on them. `record` is as for `TalosCluster`."""

    ssh_private_key: Output[str]
    """The key that the stack made. It opens every VM."""

    def __init__(
        self, name: str, spec: ClusterSpec, record: str | None = None, opts: ResourceOptions | None = None
    ) -> None:
        self._releases: dict[str, Output[str]] = {}
        super().__init__("K3s", name, spec, record, opts)

    def _anchor_request(self) -> requests.Anchor:
        return k3s_setup.anchor(self._plan)

    def _boot_image(self, node: Node, extension: str) -> BootImage:
        raise AssertionError("a plan without faults gives every VM an image or a template")

    def _account(self, node: Node) -> Output[Account]:
        return self._roots.apply(lambda roots: k3s_setup.account(node, roots))

    def _host_key(self, node: Node, address: Output[str], instance: Output[str], opts: ResourceOptions) -> Output[str]:
        request = Output.all(self._cluster, address, instance).apply(
            lambda known: requests.Contact(
                cluster=known[0], node=step_node(node, known[1]), machine=known[2], generation=node.generation
            )
        )
        contact = step(f"{self._prefix}-{node.name}-contact", "contact", request, opts, remembers=True)
        return contact.stdout.apply(lambda pinned: str(json.loads(pinned)["key"]))

    def _needs(self, node: Node) -> Sequence[pulumi.Resource]:
        return ()

    def _setup(self, node: Node, mac: Output[str]) -> Output[requests.Setup]:
        parts = Output.all(self._roots, self._release(node.k3s.version or ""))
        return parts.apply(lambda known: k3s_setup.setup(self._plan, node, *known))

    def _release(self, version: str) -> Output[str]:
        """A channel is resolved by a resource of its own, and so stays put for as long as the stack names it."""
        if "+" in version:
            return Output.from_input(version)
        if version not in self._releases:
            channel = step(f"{self._prefix}-channel-{version}", "channel", requests.Channel(name=version), self._own)
            self._releases[version] = channel.stdout
        return self._releases[version]

    def _versions(self, node: Node) -> dict[str, pulumi.Input[str]]:
        return {"kubeletVersion": self._release(node.k3s.version or "")}

    def _cilium_values(self) -> dict[str, Any]:
        return cilium.on_k3s(self._plan)

    def _outputs(self, control_planes: list[Output[str]]) -> dict[str, Any]:
        self.ssh_private_key = self._logins.apply(lambda known: known["distribution"]["key"])
        release = self._release(k3s_setup.settings(self._plan).version)
        return {"sshPrivateKey": self.ssh_private_key, "kubernetesVersion": Output.unsecret(release)}
