"""A kubelet's reports, made with a kubelet's own rights. No container runs."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from urllib.error import HTTPError

from . import ask, note
from .kube import ADMIN, Api

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_CILIUM_KINDS = ("CiliumLoadBalancerIPPool", "CiliumL2AnnouncementPolicy")


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Kubelet:
    """A distribution adds `version`, `system`, `boot_id`, `addresses`, `taints` and `label`, and what Cilium needs:
    `cilium_api` and `loads_modules`."""

    def __init__(self, machine, name, discovery, own):
        self.machine, self.name, self.discovery = machine, name, discovery
        self.path, self.ready, self.beat, self.reported = f"/api/v1/nodes/{name}", None, 0, None
        self.api = Api(discovery, f"CN=system:node:{name},O=system:nodes", own)
        self.admin = Api(discovery, ADMIN, own)

    def run(self, up=lambda: None):
        registered = False
        while True:
            try:
                # Like the real one, it registers once per boot: a deleted Node stays deleted.
                registered = registered or self._register()
                self.label()
                self._report(self._run_pods())
                up()
            except OSError as error:
                print("kubelet:", error, flush=True)
            time.sleep(1 if registered else 0.5)

    def started(self, pod, services):
        """A pod runs here. `services` is whether service addresses work."""

    def _register(self):
        about = {"name": self.name, "labels": {"kubernetes.io/hostname": self.name, "kubernetes.io/os": "linux"}}
        self._create("/api/v1/nodes", {"metadata": about, "spec": {"taints": self.taints}})
        leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
        self._create(leases, {"metadata": {"name": self.name}, "spec": {"holderIdentity": self.name}})
        return True

    def _create(self, path, body, api=None):
        try:
            (api or self.api)("POST", path, body)
        except HTTPError as error:
            if error.code != 409:
                raise

    def _run_pods(self):
        """Returns whether the node has a pod network."""
        cluster = self.discovery.control_planes()[0]["config"]["cluster"]
        pods = self.api("GET", f"/api/v1/pods?fieldSelector=spec.nodeName%3D{self.name}")["items"]
        agents = [pod for pod in pods if pod["metadata"].get("labels", {}).get("k8s-app") == "cilium"]
        working = [pod for pod in agents if self._cilium_starts(pod["spec"]["containers"][0], cluster)]
        flannel = cluster["network"].get("cni", {}).get("name", "flannel") == "flannel"
        networked = bool(working) or (flannel and not cluster.get("proxy", {}).get("disabled"))
        for pod in pods:
            about = pod["metadata"]
            path = f"/api/v1/namespaces/{about['namespace']}/pods/{about['name']}"
            can_run = pod in working if pod in agents else networked or pod["spec"].get("hostNetwork")
            if can_run:
                self.started(pod, bool(working) or not cluster.get("proxy", {}).get("disabled"))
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

    def _cilium_starts(self, agent, cluster):
        """With no kube-proxy, Cilium must replace it, and reach the API without it."""
        env = {variable["name"]: variable.get("value") for variable in agent["env"]}
        alone = (env["API"], env["REPLACES_KUBE_PROXY"]) == (self.cilium_api, "true")
        allowed = self.loads_modules or "SYS_MODULE" not in agent["securityContext"]["capabilities"]["add"]
        return allowed and (alone or not cluster.get("proxy", {}).get("disabled"))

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
        if (ready, self.version) == (self.ready, self.reported) and time.monotonic() - self.beat < 3:
            return
        message = "kubelet is posting ready status" if ready else "network not ready: cni plugin not initialized"
        condition = {"type": "Ready", "status": str(ready), "message": message, "lastHeartbeatTime": _now()}
        room = {"cpu": "2", "memory": "4Gi", "pods": "110"}
        status = {
            "conditions": [condition],
            "addresses": [{"type": "InternalIP", "address": address} for address in self.addresses],
            "capacity": room,
            "allocatable": room,
            "nodeInfo": {"bootID": self.boot_id, "kubeletVersion": self.version, "osImage": self.system},
        }
        if self.ready is None:
            ask("report", self.machine, {"serving": True})
        self.api("PATCH", f"{self.path}/status", {"status": status})
        lease = f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{self.name}"
        self.api("PATCH", lease, {"spec": {"renewTime": _now(), "leaseDurationSeconds": 40}})
        if ready != self.ready:
            note(self.machine, "Ready" if ready else "NotReady")
        self.ready, self.beat, self.reported = ready, time.monotonic(), self.version


def _is_ready(condition):
    return (condition["type"], condition["status"]) == ("Ready", "True")
