"""A Talos cluster."""

from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi import Output, ResourceOptions

from . import talos_setup
from .cluster import Cluster
from .commands import step
from .config.spec import ClusterSpec
from .plan.model import Node
from .platforms import BootImage, short_hash
from .render import cilium, factory
from .saved_logins import save_login
from .steps import requests
from .steps.credentials import talosconfig


class TalosCluster(Cluster):
    """Builds the machines in `spec`, and a Kubernetes cluster on them.

    Export `outputs["record"]` and pass it back as `record` (see `last_record`), so that a preview can refuse a
    harmful edit.
    """

    talosconfig: Output[str]

    def __init__(
        self, name: str, spec: ClusterSpec, record: str | None = None, opts: ResourceOptions | None = None
    ) -> None:
        self._schematics: dict[str, pulumi.Resource] = {}
        super().__init__("Talos", name, spec, record, opts)

    def _anchor_request(self) -> requests.Anchor:
        talos = talos_setup.settings(self._plan)
        keys = talos.secrets.get_secret_value() if talos.secrets else None
        return requests.Anchor(contract=talos.version.series, keys=keys)

    def _boot_image(self, node: Node, extension: str) -> BootImage:
        return BootImage(factory.image_url(node, extension), self._posted(node))

    def _needs(self, node: Node) -> Sequence[pulumi.Resource]:
        return () if node.own_system and node.talos.installer_image else self._posted(node)

    def _posted(self, node: Node) -> Sequence[pulumi.Resource]:
        if node.talos.schematic:
            return ()
        request = requests.Schematic(
            factory=node.talos.factory, text=factory.schematic(node), id=factory.schematic_id(node)
        )
        key = short_hash(request.factory, request.id)
        if key not in self._schematics:
            self._schematics[key] = step(f"{self._prefix}-schematic-{key}", "schematic", request, self._own)
        return [self._schematics[key]]

    def _account(self, node: Node) -> None:
        return None

    def _host_key(self, node: Node, address: Output[str], instance: Output[str], opts: ResourceOptions) -> Output[str]:
        """A Talos node proves itself with the cluster's own CA."""
        return Output.from_input("")

    def _setup(self, node: Node, mac: Output[str]) -> Output[requests.Setup]:
        parts = Output.all(self._roots, mac)
        return parts.apply(lambda known: talos_setup.setup(self._plan, node, known[0].contract, known[1]))

    def _versions(self, node: Node) -> dict[str, pulumi.Input[str]]:
        kubernetes = talos_setup.settings(self._plan).kubernetes_version
        return {"kubeletVersion": str(kubernetes), "osImage": str(node.talos.version)}

    def _cilium_values(self) -> dict[str, Any]:
        return cilium.ON_TALOS

    def _outputs(self, control_planes: list[Output[str]]) -> dict[str, Any]:
        self.talosconfig = Output.all(self._logins, *control_planes).apply(
            lambda known: talosconfig(self._plan.spec.name, known[1:], known[0]["distribution"])
        )
        if path := self._plan.spec.talosconfig_path:
            ca = self._logins["distribution"]["ca"]
            save_login(self._prefix, "talosconfig", self._plan.spec.name, path, "0600", ca, self.talosconfig, self._own)
        version = talos_setup.settings(self._plan).kubernetes_version
        return {"talosconfig": self.talosconfig, "kubernetesVersion": str(version)}
