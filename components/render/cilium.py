"""Cilium's Helm values."""

from typing import Any

from ..plan.model import Plan

DEFAULTS: dict[str, Any] = {
    "kubeProxyReplacement": True,
    # The chart's own pool is 10.0.0.0/8, which covers many node networks.
    "ipam": {"mode": "kubernetes"},
    # Without these, a changed value restarts nothing and so takes no effect.
    "rollOutCiliumPods": True,
    "operator": {"rollOutPods": True},
    "envoy": {"rollOutPods": True},
}

_AGENT = "CHOWN KILL NET_ADMIN NET_RAW IPC_LOCK SYS_ADMIN SYS_RESOURCE DAC_OVERRIDE FOWNER SETGID SETUID"
ON_TALOS: dict[str, Any] = {
    # KubePrism. With no kube-proxy, the API's service address only works once Cilium does.
    "k8sServiceHost": "localhost",
    "k8sServicePort": 7445,
    # Talos has mounted the cgroups already, and lets no workload load kernel modules.
    "cgroup": {"autoMount": {"enabled": False}, "hostRoot": "/sys/fs/cgroup"},
    "securityContext": {
        "capabilities": {"ciliumAgent": _AGENT.split(), "cleanCiliumState": ["NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"]}
    },
}


def on_k3s(plan: Plan) -> dict[str, Any]:
    """Every node has the API on this port. With no kube-proxy, its service address only works once Cilium does."""
    loopback = "127.0.0.1" if plan.spec.network.service_cidr[0].version == 4 else "::1"
    return {"k8sServiceHost": loopback, "k8sServicePort": 6444}


def cluster_values(plan: Plan) -> dict[str, Any]:
    families = {cidr.version for cidr in plan.spec.network.pod_cidr}
    return {
        "ipv4": {"enabled": 4 in families},
        "ipv6": {"enabled": 6 in families},
        # Two operators never share a node, so on a single one the release would wait for ever.
        "operator": {"replicas": min(2, len(plan.nodes))},
    }
