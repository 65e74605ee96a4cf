"""The blocks under `addons`."""

from typing import Any

from . import values as v
from .block import Block, planned


class Addon(Block):
    """An add-on that comes as a Helm chart."""

    version: v.Version
    """The chart's version."""
    values: dict[str, Any] = {}
    """Helm values, merged over ours."""
    repository: v.Text | None = None
    """A mirror of the chart's repository (`https://` or `oci://`), or the path of a local chart."""


class Cilium(Addon):
    """Cilium, which also replaces kube-proxy."""

    gateway_api: v.Version | None = planned("installing Gateway API")
    """The version of the Gateway API CRDs."""
    hubble: Any = planned("setting up Hubble")
    """Hubble's relay and UI."""
    wireguard: bool | None = planned("setting up WireGuard")
    """Encrypt traffic between nodes."""


class Calico(Addon):
    """Calico."""

    mtu: v.Whole | None = None
    """The MTU of pod interfaces."""
    autodetection: v.Text | None = None
    """How a node finds its address."""


class Addons(Block):
    """What is installed into the cluster."""

    cilium: Cilium | None = None
    """Required when `network.cni` is `cilium`."""
    calico: Calico | None = planned("installing Calico")
    """Calico."""
    flannel: Addon | None = planned("tuning flannel")
    """flannel."""
    argocd: Addon | None = planned("installing Argo CD")
    """Argo CD."""
    cert_manager: Addon | None = planned("installing cert-manager")
    """cert-manager."""
    metrics_server: Addon | None = planned("installing metrics-server")
    """metrics-server."""
    longhorn: Addon | None = planned("installing Longhorn")
    """Longhorn."""
    charts: Any = planned("installing other charts")
    """Any other Helm charts."""
