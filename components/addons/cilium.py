"""Cilium, as a Helm release."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import pulumi
from pulumi_kubernetes.helm import v3 as helm

from ..config.addons import Addon
from ..config.block import merge
from ..render.cilium import DEFAULTS
from ..secrecy import as_inputs


class CiliumAddon(pulumi.ComponentResource):
    """Cilium with its kube-proxy replacement, on the Kubernetes provider in `opts`.

    `host_values` are the Helm values that the nodes need, such as `k8sServiceHost`. `spec.values` are merged over them.
    """

    release: helm.Release

    def __init__(
        self,
        name: str,
        spec: Addon,
        host_values: Mapping[str, Any] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("boatyard:index:CiliumAddon", name, None, opts)
        source = spec.repository or "https://helm.cilium.io"
        indexed = source.startswith(("https://", "http://"))
        self.release = helm.Release(
            name,
            name="cilium",
            namespace="kube-system",
            chart="cilium" if indexed else f"{source.rstrip('/')}/cilium" if source.startswith("oci://") else source,
            repository_opts=helm.RepositoryOptsArgs(repo=source) if indexed else None,
            version=str(spec.version).removeprefix("v"),
            values=as_inputs(reduce(merge, [DEFAULTS, dict(host_values or {}), spec.values])),
            timeout=900,  # Every node pulls the images first.
            opts=pulumi.ResourceOptions(parent=self),
        )
        self.register_outputs({})
