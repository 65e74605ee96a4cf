"""kube-vip, which holds the VIP of a k3s cluster, as a manifest that each server applies."""

from ..config.documents import dump
from ..config.values import IP

DEFAULT_VERSION = "v1.2.3"
PATH = "/var/lib/rancher/k3s/server/manifests/kube-vip.yaml"
_RBAC = "rbac.authorization.k8s.io"
_RIGHTS = [
    ("coordination.k8s.io", "leases", "get list watch update create"),
    ("", "nodes", "get list watch update patch"),
    ("", "services endpoints", "get list watch update"),
    ("discovery.k8s.io", "endpointslices", "get list watch update"),
    ("", "services/status", "update"),
    ("", "pods", "list"),
    ("networking.k8s.io", "servicecidrs", "get list watch"),
]


def manifest(vip: IP, version: str) -> str:
    env = {
        "address": str(vip),
        "vip_subnet": str(vip.max_prefixlen),
        "port": "6443",
        **dict.fromkeys(("vip_arp", "cp_enable", "vip_leaderelection"), "true"),
        "cp_namespace": "kube-system",
        "vip_leaseduration": "5",
        "vip_renewdeadline": "3",
        "vip_retryperiod": "1",
        # Without kube-proxy the API's service address needs Cilium, and installing Cilium needs the VIP.
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": "6443",
    }
    node_name = {"name": "vip_nodename", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    container = {
        "name": "kube-vip",
        "image": f"ghcr.io/kube-vip/kube-vip:{version}",
        "args": ["manager"],
        "env": [*({"name": name, "value": value} for name, value in env.items()), node_name],
        "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
    }
    pod = {
        "serviceAccountName": "kube-vip",
        "priorityClassName": "system-node-critical",
        "hostNetwork": True,
        "nodeSelector": {"node-role.kubernetes.io/control-plane": "true"},
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
    }
    name, labels = {"name": "kube-vip"}, {"app.kubernetes.io/name": "kube-vip"}
    placed = name | {"namespace": "kube-system"}
    rules = [{"apiGroups": [group], "resources": on.split(), "verbs": verbs.split()} for group, on, verbs in _RIGHTS]
    return dump(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": placed},
        {"apiVersion": f"{_RBAC}/v1", "kind": "ClusterRole", "metadata": name, "rules": rules},
        {
            "apiVersion": f"{_RBAC}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": name,
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", **name},
            "subjects": [{"kind": "ServiceAccount", **placed}],
        },
        {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": placed,
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        },
    )
