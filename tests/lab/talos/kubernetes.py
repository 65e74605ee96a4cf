"""How Talos runs the control plane and the kubelet."""

import json
import threading
import time
from contextlib import suppress
from urllib.error import HTTPError
from urllib.parse import urlsplit

from .. import note, sh
from ..control_plane import ControlPlane
from ..kubelet import CONTROL_PLANE, Kubelet


class TalosControlPlane(ControlPlane):
    version = None
    """That of its static pods, once they are up."""

    def __init__(self, node):
        self.node, self.cluster, self.deciding = node, node.config.cluster, threading.Lock()
        super().__init__(
            node.name, node.config.hostname, node.address, self.cluster["etcd"]["ca"], node.data, node.data
        )

    def bootstrap(self):
        """The only guard is local, as in Talos: an empty node founds a cluster even if there is one."""
        with self.deciding:
            if self.started or (self.data / "member").exists():
                return False
            self.found(self.node.discovery.cluster)
            return True

    def restart_api(self):
        self.version = None
        self.running["kube-apiserver"].kill()
        time.sleep(0.5)
        self.await_api()
        self.version = self.node.config.kubernetes

    def leave(self):
        """etcd calls itself unhealthy for five seconds after a member has come or gone, and Talos waits that out."""
        own = next(f"{member['ID']:x}" for member in self.members() if self.peer_url in member["peerURLs"])
        while True:
            try:
                self.etcd("member", "remove", own)
                return note(self.machine, "left etcd")
            except OSError as error:
                if "unhealthy cluster" not in str(error):
                    raise
            time.sleep(0.5)

    def run(self):
        if (self.data / "member").exists():
            self.resume()
        while not self.started:
            time.sleep(0.5)
            for peer in {peer["address"] for peer in self.node.discovery.control_planes()} - {self.address}:
                with suppress(OSError):
                    self.members(at=peer)
                    with self.deciding:
                        if not self.started:
                            self.join(peer)
        server, file = self.cluster["apiServer"], self.folder / "admission.json"
        admission = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}
        file.write_text(json.dumps(admission | {"plugins": server.get("admissionControl", [])}))
        names = [urlsplit(self.cluster["controlPlane"]["endpoint"]).hostname, *server.get("certSANs", ())]
        addresses = [address.ip for address in self.node.addresses]
        self.start_kubernetes(self.cluster, addresses, names, flags=[f"--admission-control-config-file={file}"])
        self.version = self.node.config.kubernetes
        if self.node.vip:
            self.hold_vip(self.node.vip)


class TalosKubelet(Kubelet):
    cilium_api = "localhost:7445"
    loads_modules = False
    mirrored = None

    def __init__(self, node):
        self.node, self.labelled, self.boot_id = node, None, node.boot_id
        self.addresses = [str(address.ip) for address in node.addresses]
        self.system = f"Talos ({node.system['version']})"
        self.taints = node.config.machine["kubelet"].get("extraConfig", {}).get("registerWithTaints", [])
        own = ["https://127.0.0.1:6443"] if node.control_plane else []
        super().__init__(node.name, node.config.hostname, node.discovery, own)

    @property
    def version(self):
        return self.node.config.kubernetes

    def label(self):
        """All in one update, so on a worker one forbidden label blocks the rest."""
        config = self.node.config
        up = self.node.control_plane and self.node.control_plane.version == config.kubernetes
        if up and self.mirrored != config.pods_version:
            self._mirror(config)
        if self.labelled is config:
            return
        patch = {"metadata": {"labels": dict(config.machine.get("nodeLabels", {}))}}
        if self.node.control_plane:
            seen = self.admin("GET", self.path)
            taints = [taint for taint in seen["spec"].get("taints", ()) if taint["key"] != CONTROL_PLANE]
            if not config.cluster.get("allowSchedulingOnControlPlanes"):
                taints.append({"key": CONTROL_PLANE, "effect": "NoSchedule"})
            patch["metadata"]["labels"][CONTROL_PLANE] = ""
            patch["metadata"]["resourceVersion"] = seen["metadata"]["resourceVersion"]
            self.admin("PATCH", self.path, patch | {"spec": {"taints": taints}})
        else:
            try:
                self.api("PATCH", self.path, patch)
            except HTTPError as error:
                note(self.machine, "labels refused", status=error.code)
        self.labelled = config

    def _mirror(self, config):
        """The static pods, as the API shows them. If the API server does not take its flags, the old ones stay."""
        version = config.kubernetes
        if flags := [f"--{flag}={value}" for flag, value in config.cluster["apiServer"].get("extraArgs", {}).items()]:
            try:
                sh("kube-apiserver", *flags, "--version")
            except OSError:
                self.mirrored = config.pods_version
                return
        pods = "/api/v1/namespaces/kube-system/pods"
        owner = {"apiVersion": "v1", "kind": "Node", "name": self.name, "controller": True}
        owner["uid"] = self.admin("GET", self.path)["metadata"]["uid"]
        for part in ("kube-apiserver", "kube-controller-manager", "kube-scheduler"):
            about = {"name": f"{part}-{self.name}", "labels": {"tier": "control-plane"}, "ownerReferences": [owner]}
            about["annotations"] = {
                "kubernetes.io/config.mirror": version,
                "talos.dev/config-version": config.pods_version,
            }
            spec = {"nodeName": self.name, "hostNetwork": True, "tolerations": [{"operator": "Exists"}]}
            spec["containers"] = [{"name": part, "image": f"registry.k8s.io/{part}:{version}"}]
            with suppress(HTTPError):
                self.admin("DELETE", f"{pods}/{about['name']}?gracePeriodSeconds=0")
            self.admin("POST", pods, {"metadata": about, "spec": spec})
        self.mirrored = config.pods_version
