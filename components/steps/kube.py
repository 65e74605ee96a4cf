"""The Kubernetes API as the steps see it, through kubectl."""

import json
import re
import tempfile
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from .credentials import admin_login, kubeconfig
from .requests import Cluster, Node, Part, Shape, Taint
from .tools import run
from .waiting import NotYet

_MARK = "boatyard/node"
_NETWORKED = "boatyard/networked"


class Mark(Part, frozen=True):
    """What Boatyard notes on a Node. It outlives failed runs, unlike the record, and is a stored format too."""

    node: Node
    shape: Shape
    labels: list[str] = []
    taints: list[Taint] = []
    stamp: str = ""
    """Of the last run that it came through."""
    out: bool = False
    """From its drain until it is back in service."""
    cordoned: bool = False
    """By us. A node that the user had cordoned stays so."""
    unwanted: bool = False
    """It is out or broken, and leaves at the end of the run. No gate waits for it."""
    erased_for: int = 0
    """The generation whose rebuild has passed the point of no return."""
    stale_boot: str = ""
    """The boot that it was drained in for a new size. Until it is back, the machine may have either size."""


@dataclass(frozen=True)
class KubeNode:
    raw: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.raw["metadata"]["name"])

    @property
    def mark(self) -> Mark | None:
        text = self.raw["metadata"].get("annotations", {}).get(_MARK)
        return Mark.model_validate_json(text) if text else None

    @property
    def control_plane(self) -> bool:
        return "node-role.kubernetes.io/control-plane" in self.raw["metadata"].get("labels", {})

    @property
    def address(self) -> str | None:
        return next((a["address"] for a in self.raw["status"].get("addresses", ()) if a["type"] == "InternalIP"), None)

    @property
    def boot_id(self) -> str:
        return str(self.raw["status"]["nodeInfo"]["bootID"])

    @property
    def version(self) -> str:
        return str(self.raw["status"]["nodeInfo"]["kubeletVersion"])

    @property
    def cordoned(self) -> bool:
        return bool(self.raw["spec"].get("unschedulable"))

    @property
    def taints(self) -> list[dict[str, str]]:
        return list(self.raw["spec"].get("taints", ()))

    @property
    def ready(self) -> bool:
        return self._condition.get("status") == "True"

    @property
    def dead(self) -> bool:
        """Its kubelet has stopped reporting. One that only lacks a CNI is not dead."""
        return self._condition.get("status") == "Unknown"

    @property
    def complaint(self) -> str:
        return self._condition.get("message", "no status yet")

    @property
    def _condition(self) -> dict[str, str]:
        return next((c for c in self.raw["status"].get("conditions", ()) if c["type"] == "Ready"), {})


class Kube:
    def __init__(self, cluster: Cluster, ca: dict[str, str]) -> None:
        self.cluster, self.ca = cluster, ca

    def nodes(self) -> dict[str, KubeNode]:
        return {node.name: node for node in map(KubeNode, self._get("/api/v1/nodes")["items"])}

    def node(self, name: str) -> KubeNode:
        found = self._get(f"/api/v1/nodes?fieldSelector=metadata.name%3D{name}")["items"]
        if not found:
            raise NotYet("its kubelet has not registered")
        return KubeNode(found[0])

    def healthy(self) -> bool:
        return self._kubectl("get", "--raw=/readyz", "--request-timeout=5s") == "ok"

    def networked(self) -> bool:
        """Whether the nodes have been Ready once. Until the CNI is in, none can be."""
        return _NETWORKED in self._get("/api/v1/namespaces/kube-system")["metadata"].get("annotations", {})

    def static_pods(self, name: str) -> dict[str, Any]:
        """The parts of the control plane that are ready on a node, by component."""
        query = f"labelSelector=tier%3Dcontrol-plane&fieldSelector=spec.nodeName%3D{name}"
        return {
            pod["metadata"]["name"].removesuffix(f"-{name}"): pod
            for pod in self._get(f"/api/v1/namespaces/kube-system/pods?{query}")["items"]
            if any((c["type"], c["status"]) == ("Ready", "True") for c in pod["status"].get("conditions", ()))
        }

    def align_proxy(self, version: str) -> None:
        """Where kube-proxy is a DaemonSet, no node's config upgrades it. It may not be newer than any API server."""
        found = self._get("/apis/apps/v1/namespaces/kube-system/daemonsets?fieldSelector=metadata.name%3Dkube-proxy")
        for proxy in found["items"]:
            container = proxy["spec"]["template"]["spec"]["containers"][0]
            image = re.sub(r":v1\.[\w.-]+$", f":{version}", container["image"])
            versions = {node.version for node in self.nodes().values() if node.control_plane}
            if image != container["image"] and versions == {version}:
                self._kubectl("set", "image", "daemonset/kube-proxy", f"{container['name']}={image}", "-nkube-system")

    def unlock_release(self, name: str) -> None:
        """Forget a Helm operation that was killed. Helm would refuse every later one."""
        pending = f"--selector=owner=helm,name={name},status in (pending-install,pending-upgrade)"
        self._kubectl("delete", "secrets", "-nkube-system", pending, "--request-timeout=5s")

    def set_networked(self) -> None:
        self._kubectl("annotate", "--overwrite", "namespace", "kube-system", f"{_NETWORKED}=true")

    def update(self, node: KubeNode, mark: Mark, labels: dict[str, str | None] | None = None, **spec: object) -> None:
        """One write, which fails if the Node has changed since it was read."""
        metadata = {
            "resourceVersion": node.raw["metadata"]["resourceVersion"],
            "annotations": {_MARK: mark.model_dump_json()},
            "labels": labels or {},
        }
        patch = json.dumps({"metadata": metadata, "spec": spec})
        self._kubectl("patch", "node", node.name, "--type=merge", "--patch-file=/dev/stdin", stdin=patch)

    def evict_pods(self, name: str, seconds: int) -> None:
        flags = ("--ignore-daemonsets", "--delete-emptydir-data", "--force", f"--timeout={seconds}s")
        self._kubectl("drain", name, *flags, timeout=seconds + 60)

    def apply(self, thing: dict[str, Any]) -> None:
        flags = ("--server-side", "--force-conflicts", "--validate=false", "--request-timeout=5s")
        self._kubectl("apply", *flags, "--filename=-", stdin=json.dumps(thing))

    def delete(self, name: str) -> None:
        self._kubectl("delete", "node", name, "--ignore-not-found", "--wait=false")

    def _get(self, path: str) -> Any:
        return json.loads(self._kubectl("get", f"--raw={path}", "--request-timeout=5s"))

    def _kubectl(self, *args: str, stdin: str = "", timeout: int = 30) -> str:
        if not self.cluster.endpoint:
            raise NotYet("the cluster has no endpoint yet")
        # kubectl reads its config more than once, so it needs a real file. What kill -9 leaves of it soon lapses.
        login = admin_login(self.ca, timedelta(hours=1, seconds=timeout))
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder, "kubeconfig")
            config.write_text(kubeconfig(self.cluster.name, self.cluster.endpoint, login))
            own = (f"--kubeconfig={config}", f"--cache-dir={folder}")
            return run("kubectl", *args, *own, stdin=stdin, timeout=timeout)
