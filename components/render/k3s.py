"""A node's k3s config, without its tokens, and the files that go with it."""

from typing import Any
from urllib.parse import unquote, urlsplit

from ..config.documents import dump
from ..plan.model import Node, Plan

_RESOLVER = "/etc/rancher/k3s/resolv.conf"


def config(plan: Plan, node: Node) -> dict[str, Any]:
    network = plan.spec.network
    by_family = {address.version: str(address) for address in node.addresses if not isinstance(address, str)}
    ours: dict[str, Any] = {
        "node-name": node.name,
        # Otherwise k3s may pick the VIP, or another card's address.
        "node-ip": ",".join(by_family[cidr.version] for cidr in network.pod_cidr if cidr.version in by_family),
        "node-label": [f"{key}={value}" for key, value in sorted(node.kubelet_labels.items())],
        "node-taint": list(map(str, node.all_taints)),
        "resolv-conf": _RESOLVER in files(plan, node) and _RESOLVER,
    }
    if node.role == "controlplane":
        flannel = network.cni == "flannel"
        ours |= {
            "tls-san": list(dict.fromkeys([*plan.api_names, *node.dns_names])),
            "cluster-cidr": ",".join(map(str, network.pod_cidr)),
            "service-cidr": ",".join(map(str, network.service_cidr)),
            "cluster-domain": network.cluster_domain,
            "secrets-encryption": True,
            "flannel-backend": not flannel and "none",
            "flannel-ipv6-masq": flannel and any(cidr.version == 6 and cidr.is_private for cidr in network.pod_cidr),
            "disable-network-policy": not flannel,
            "disable-kube-proxy": network.cni == "cilium",
        }
    theirs = node.k3s.config | (node.k3s.server_config if node.role == "controlplane" else {})
    return {key: value for key, value in ours.items() if value} | theirs


def files(plan: Plan, node: Node) -> dict[str, str]:
    """What k3s reads only as it starts, by path."""
    network, found = plan.spec.network, {}
    if network.mirrors:
        found["/etc/rancher/k3s/registries.yaml"] = _registries(network.mirrors)
    if node.is_vm and node.network.nameservers:
        # For the cluster's DNS, which cloud-init's first word would otherwise stay with.
        lines = [f"nameserver {server}" for server in node.network.nameservers]
        found[_RESOLVER] = "\n".join([*lines, *([f"search {network.domain}"] if network.domain else []), ""])
    return found


def host_files(node: Node) -> dict[str, str]:
    """Settings of a VM's own Linux, by path."""
    if not node.is_vm:
        return {}
    # Proxmox makes a boot a first one whenever its cloud-init data differ, and the pinned host key must outlive that.
    found = {"/etc/cloud/cloud.cfg.d/99-boatyard.cfg": "ssh_deletekeys: false\n"}
    if servers := " ".join(map(str, node.network.nameservers)):
        found["/etc/systemd/resolved.conf.d/boatyard.conf"] = f"[Resolve]\nDNS={servers}\nDomains=~.\n"
    return found


def _registries(mirrors: dict[str, tuple[str, ...]]) -> str:
    endpoints: dict[str, Any] = {registry: {"endpoint": []} for registry in mirrors}
    logins = {}
    for registry, urls in mirrors.items():
        for url in map(urlsplit, urls):
            host = url.netloc.rpartition("@")[2]
            endpoints[registry]["endpoint"].append(url._replace(netloc=host).geturl())
            if url.username:
                logins[host] = {"auth": {"username": unquote(url.username), "password": unquote(url.password or "")}}
    return dump({"mirrors": endpoints, **({"configs": logins} if logins else {})})
