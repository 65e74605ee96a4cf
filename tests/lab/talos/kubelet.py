"""A kubelet's reports, made with a kubelet's own rights. No container runs."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from urllib.error import HTTPError

from .. import ask, note
from ..kube import ADMIN, Api

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_CILIUM_KINDS = ("CiliumLoadBalancerIPPool", "CiliumL2AnnouncementPolicy")


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Kubelet:
    def __init__(self, node):
        self.node, self.name = node, node.config.hostname
        self.path, self.ready, self.beat, self.labelled = f"/api/v1/nodes/{self.name}", None, 0, None
        own = ["https://127.0.0.1:6443"] if node.control_plane else []
        self.api = Api(node.discovery, f"CN=system:node:{self.name},O=system:nodes", own)
        self.admin = Api(node.discovery, ADMIN, own)

    def run(self):
        registered = False
        while True:
            try:
                # Like the real one, it registers once per boot: a deleted Node stays deleted.
                registered = registered or self._register()
                self._apply_labels()
                self._report(self._run_pods())
            except OSError as error:
                print("kubelet:", error, flush=True)
            time.sleep(1 if registered else 0.5)

    def _register(self):
        taints = self.node.config.machine["kubelet"].get("extraConfig", {}).get("registerWithTaints", [])
        labels = {"kubernetes.io/hostname": self.name, "kubernetes.io/os": "linux"}
        self._create("/api/v1/nodes", {"metadata": {"name": self.name, "labels": labels}, "spec": {"taints": taints}})
        leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
        self._create(leases, {"metadata": {"name": self.name}, "spec": {"holderIdentity": self.name}})
        return True

    def _create(self, path, body, api=None):
        try:
            (api or self.api)("POST", path, body)
        except HTTPError as error:
            if error.code != 409:
                raise

    def _apply_labels(self):
        """All in one update, so on a worker one forbidden label blocks the rest."""
        config = self.node.config
        if self.labelled is config:
            return
        patch = {"metadata": {"labels": dict(config.machine.get("nodeLabels", {}))}}
        if self.node.control_plane:
            seen = self.admin("GET", self.path)
            taints = [taint for taint in seen["spec"].get("taints", ()) if taint["key"] != _CONTROL_PLANE]
            if not config.cluster.get("allowSchedulingOnControlPlanes"):
                taints.append({"key": _CONTROL_PLANE, "effect": "NoSchedule"})
            patch["metadata"]["labels"][_CONTROL_PLANE] = ""
            patch["metadata"]["resourceVersion"] = seen["metadata"]["resourceVersion"]
            self.admin("PATCH", self.path, patch | {"spec": {"taints": taints}})
        else:
            try:
                self.api("PATCH", self.path, patch)
            except HTTPError as error:
                note(self.node.name, "labels refused", status=error.code)
        self.labelled = config

    def _run_pods(self):
        """Returns whether the node has a pod network."""
        cluster = self.node.discovery.control_planes()[0]["config"]["cluster"]
        pods = self.api("GET", f"/api/v1/pods?fieldSelector=spec.nodeName%3D{self.name}")["items"]
        agents = [pod for pod in pods if pod["metadata"].get("labels", {}).get("k8s-app") == "cilium"]
        working = [pod for pod in agents if _cilium_starts(pod["spec"]["containers"][0], cluster)]
        flannel = cluster["network"].get("cni", {}).get("name", "flannel") == "flannel"
        networked = bool(working) or (flannel and not cluster.get("proxy", {}).get("disabled"))
        for pod in pods:
            about = pod["metadata"]
            path = f"/api/v1/namespaces/{about['namespace']}/pods/{about['name']}"
            can_run = pod in working if pod in agents else networked or pod["spec"].get("hostNetwork")
            with suppress(HTTPError):
                if "deletionTimestamp" in about:
                    self.api("DELETE", f"{path}?gracePeriodSeconds=0")
                elif can_run and not any(_is_ready(c) for c in pod["status"].get("conditions", ())):
                    if about.get("labels", {}).get("io.cilium/app") == "operator":
                        self._add_cilium_kinds()
                    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                    status["conditions"][0]["lastTransitionTime"] = _now()
                    self.api("PATCH", f"{path}/status", {"status": status})
        return networked

    def _add_cilium_kinds(self):
        """The chart has no CRDs: the operator adds them once it runs."""
        for kind in _CILIUM_KINDS:
            plural = f"{kind.lower()}s".replace("ys", "ies")
            schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
            version = {"name": "v2alpha1", "served": True, "storage": True, "schema": schema}
            names = {"kind": kind, "plural": plural}
            spec = {"group": "cilium.io", "scope": "Cluster", "names": names, "versions": [version]}
            body = {"metadata": {"name": f"{plural}.cilium.io"}, "spec": spec}
            self._create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", body, self.admin)

    def _report(self, ready):
        if ready == self.ready and time.monotonic() - self.beat < 10:
            return
        node = self.node
        message = "kubelet is posting ready status" if ready else "network not ready: cni plugin not initialized"
        condition = {"type": "Ready", "status": str(ready), "message": message, "lastHeartbeatTime": _now()}
        room = {"cpu": "2", "memory": "4Gi", "pods": "110"}
        status = {
            "conditions": [condition],
            "addresses": [{"type": "InternalIP", "address": str(address.ip)} for address in node.addresses],
            "capacity": room,
            "allocatable": room,
            "nodeInfo": {
                "bootID": node.boot_id,
                "kubeletVersion": node.config.machine["kubelet"]["image"].rpartition(":")[2],
                "osImage": f"Talos ({node.system['version']})",
            },
        }
        if self.ready is None:
            ask("report", node.name, {"serving": True})
        self.api("PATCH", f"{self.path}/status", {"status": status})
        lease = f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{self.name}"
        self.api("PATCH", lease, {"spec": {"renewTime": _now(), "leaseDurationSeconds": 40}})
        if ready != self.ready:
            note(node.name, "Ready" if ready else "NotReady")
        self.ready, self.beat = ready, time.monotonic()


def _is_ready(condition):
    return (condition["type"], condition["status"]) == ("Ready", "True")


def _cilium_starts(agent, cluster):
    """Talos lets no workload load modules. With no kube-proxy, Cilium must replace it and use KubePrism."""
    env = {variable["name"]: variable.get("value") for variable in agent["env"]}
    alone = (env["API"], env["REPLACES_KUBE_PROXY"]) == ("localhost:7445", "true")
    modules = "SYS_MODULE" in agent["securityContext"]["capabilities"]["add"]
    return not modules and (alone or not cluster.get("proxy", {}).get("disabled"))
