"""The part of k3s that every node runs."""

import json
import re
import socket
import time
import uuid

from .. import ask, note, sh
from ..kube import Discovery
from ..kubelet import CONTROL_PLANE, Kubelet
from ..site import listed
from . import DATA, HOST, supervisor


def own_addresses(config):
    """Without `node-ip`, the card's newest address, which may be the VIP."""
    found = json.loads(sh("ip", "-4", "-json", "address", "show", "eth0"))[0]["addr_info"]
    return config.get("node-ip", found[-1]["local"]).split(",")


def _remembered(file, default):
    if not file.exists() and default:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(default)
    return file.read_text() if file.exists() else None


class Agent(Kubelet):
    cilium_api = "127.0.0.1:6444"
    loads_modules = True
    system = "Debian"

    def __init__(self, machine, version, config, server):
        self.version, self.config, self.server, self.labelled, self.vip = version, config, server, False, None
        self.addresses, name = own_addresses(config), config["node-name"]
        self.boot_id = (HOST / "run/boot_id").read_text().strip()
        self.password = _remembered(HOST / "etc/rancher/node/password", uuid.uuid4().hex)
        parts = [re.fullmatch(r"([^=]+)=?(.*):(\w+)", taint).groups() for taint in listed(config.get("node-taint"))]
        self.taints = [dict(zip(("key", "value", "effect"), taint, strict=True)) for taint in parts]
        cluster = self._admitted(name)
        ask("report", machine, {"cluster": cluster, "role": "controlplane" if server else "worker"})
        note(machine, "started k3s", version=version)
        self.port = socket.create_server(("", 10250))
        super().__init__(machine, name, Discovery(cluster), ["https://127.0.0.1:6444"] if server else [])

    def _admitted(self, name):
        """`server` is only for the first time. After that it knows them all."""
        headers, memory = {"k3s-Node-Name": name, "k3s-Node-Password": self.password}, DATA / "agent/kubelet.kubeconfig"
        while True:
            known = Discovery(memory.read_text()).control_planes() if memory.exists() else []
            servers = [*(f"https://{peer['address']}:6443" for peer in known), self.config.get("server")]
            for server in ["https://127.0.0.1:6443"] if self.server else servers:
                try:
                    found = supervisor.call(server, "/v1-k3s/config", self.config["token"], "node", headers)
                    return _remembered(memory, found["cluster"])
                except OSError as error:
                    print(f'level=error msg="{error}"', flush=True)
            time.sleep(0.5)

    def label(self):
        """Labels are set at each start, and never removed. Taints are only for registration."""
        if self.labelled:
            return
        labels = dict(label.split("=", 1) for label in listed(self.config.get("node-label")))
        notes = {"lab/password": self.password}
        if self.server:
            labels |= {CONTROL_PLANE: "true", "node-role.kubernetes.io/etcd": "true"}
            notes["etcd.k3s.cattle.io/node-name"] = self.server.member
        self.admin("PATCH", self.path, {"metadata": {"labels": labels, "annotations": notes}})
        self.labelled = True

    def started(self, pod, services):
        """kube-vip dials the API's service address unless it is told otherwise."""
        container = pod["spec"]["containers"][0]
        if "kube-vip" not in container["image"] or self.vip:
            return
        env = {variable["name"]: variable.get("value") for variable in container["env"]}
        reaches = services or env.get("KUBERNETES_SERVICE_HOST") == "127.0.0.1"
        allowed = "NET_ADMIN" in container["securityContext"]["capabilities"]["add"]
        if reaches and allowed and env["cp_enable"] == env["vip_arp"] == "true":
            self.vip = env["address"]
            self.server.run_kube_vip(self.vip)
