"""The real etcd, API server, controller manager and scheduler, on the applied config's keys. And the VIP."""

import json
import re
import subprocess
import threading
import time
from contextlib import suppress
from ipaddress import ip_network
from urllib.parse import urlsplit

from .. import note, pki, sh
from ..kube import ADMIN


class ControlPlane:
    def __init__(self, node):
        self.node, self.cluster, self.data = node, node.config.cluster, node.data
        self.started, self.deciding = False, threading.Lock()
        ca = self.cluster["etcd"]["ca"]
        self.etcd_ca = pki.save(ca, self.data / "etcd-ca")[0]
        self.etcd_crt, self.etcd_key = pki.save(pki.issue(ca, "CN=etcd", [node.address]), self.data / "etcd")
        self.peer_url = f"https://{node.address}:2380"

    def _etcdctl(self, address=None):
        login = (f"--cacert={self.etcd_ca}", f"--cert={self.etcd_crt}", f"--key={self.etcd_key}")
        return ["etcdctl", f"--endpoints=https://{address or self.node.address}:2379", "--dial-timeout=1s", *login]

    def etcd(self, *args, at=None):
        return sh(*self._etcdctl(at), "--command-timeout=3s", *args)

    def members(self, at=None):
        return json.loads(self.etcd("member", "list", "--write-out=json", at=at))["members"]

    def healthy(self):
        try:
            return self.started and self.etcd("endpoint", "health") is not None
        except OSError:
            return False

    def bootstrap(self):
        """The only guard is local, as in Talos: an empty node founds a cluster even if there is one."""
        with self.deciding:
            if self.started or (self.data / "member").exists():
                return False
            note(self.node.name, "founded", cluster=self.node.discovery.cluster)
            self._start_etcd(f"{self.node.config.hostname}={self.peer_url}", "new")
            return True

    def leave(self):
        self.etcd("member", "remove", next(f"{m['ID']:x}" for m in self.members() if self.peer_url in m["peerURLs"]))
        note(self.node.name, "left etcd")

    def run(self):
        if (self.data / "member").exists():
            self._start_etcd(f"{self.node.config.hostname}={self.peer_url}", "existing")
        while not self.started:
            time.sleep(0.5)
            for peer in self.node.discovery.control_planes():
                with suppress(OSError):
                    if peer["address"] != self.node.address and not self.started:
                        self._join(peer["address"])
        while not self.healthy():
            time.sleep(0.2)
        self._start_kubernetes()
        while self.node.vip:
            self._hold_vip()

    def _join(self, peer):
        """As a learner first. etcd itself refuses an address that a member still has."""
        self.members(at=peer)
        with self.deciding:
            if self.started:
                return None
            name = self.node.config.hostname
            said = self.etcd("member", "add", name, "--learner", f"--peer-urls={self.peer_url}", at=peer)
            self._start_etcd(re.search(r'INITIAL_CLUSTER="(.*)"', said)[1], "existing")
        while True:
            time.sleep(0.3)
            with suppress(OSError):
                self.etcd("member", "promote", re.search(r"Member +(\w+) added", said)[1], at=peer)
                return note(self.node.name, "joined etcd")

    def _keep_running(self, program, **flags):
        command = [program, *(f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items())]

        def supervise():
            with (self.data / f"{program}.log").open("a") as log:
                while True:
                    print(program, "exited with", subprocess.call(command, stdout=log, stderr=log), flush=True)
                    time.sleep(1)

        threading.Thread(target=supervise, daemon=True).start()

    def _start_etcd(self, members, state):
        client = f"https://{self.node.address}:2379"
        tls = {"cert_file": self.etcd_crt, "key_file": self.etcd_key, "trusted_ca_file": self.etcd_ca}
        self._keep_running(
            "etcd",
            name=self.node.config.hostname,
            data_dir=self.data,
            listen_client_urls=client,
            advertise_client_urls=client,
            listen_peer_urls=self.peer_url,
            initial_advertise_peer_urls=self.peer_url,
            initial_cluster=members,
            initial_cluster_state=state,
            **{side + flag: value for side in ("", "peer_") for flag, value in tls.items()},
        )
        self.started = True

    def _start_kubernetes(self):
        cluster, data, network = self.cluster, self.data, self.cluster["network"]
        endpoint, services = cluster["controlPlane"]["endpoint"], ",".join(network["serviceSubnets"])
        names = [urlsplit(endpoint).hostname, "localhost", "127.0.0.1", *cluster["apiServer"].get("certSANs", ())]
        names += [*(str(a.ip) for a in self.node.addresses), str(ip_network(network["serviceSubnets"][0])[1])]
        ca, ca_key = pki.save(cluster["ca"], data / "ca")
        crt, key = pki.save(pki.issue(cluster["ca"], "CN=kube-apiserver", names), data / "api")
        account_key = pki.save(cluster["serviceAccount"], data / "account")[1]
        plugins = cluster["apiServer"].get("admissionControl", [])
        admission = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins}
        (data / "admission.json").write_text(json.dumps(admission))
        primary = ip_network(network["serviceSubnets"][0]).version
        self._keep_running(
            "kube-apiserver",
            etcd_servers=f"https://{self.node.address}:2379",
            etcd_cafile=self.etcd_ca,
            etcd_certfile=self.etcd_crt,
            etcd_keyfile=self.etcd_key,
            client_ca_file=ca,
            tls_cert_file=crt,
            tls_private_key_file=key,
            service_account_key_file=account_key,
            service_account_signing_key_file=account_key,
            service_account_issuer=endpoint,
            service_cluster_ip_range=services,
            advertise_address=next((a.ip for a in self.node.addresses if a.version == primary), self.node.address),
            authorization_mode="Node,RBAC",
            enable_admission_plugins="NodeRestriction",
            admission_control_config_file=data / "admission.json",
            allow_privileged="true",
        )
        local = "https://127.0.0.1:6443"
        (data / "kubeconfig").write_text(json.dumps(pki.kubeconfig("local", local, cluster["ca"], ADMIN)))
        while subprocess.call(
            ["kubectl", f"--kubeconfig={data}/kubeconfig", "get", "--raw=/readyz"], stderr=subprocess.DEVNULL
        ):
            time.sleep(0.5)
        self._keep_running(
            "kube-controller-manager",
            kubeconfig=data / "kubeconfig",
            secure_port=0,
            service_account_private_key_file=account_key,
            root_ca_file=ca,
            cluster_signing_cert_file=ca,
            cluster_signing_key_file=ca_key,
            allocate_node_cidrs="true",
            cluster_cidr=",".join(network["podSubnets"]),
            service_cluster_ip_range=services,
            flex_volume_plugin_dir=data / "plugins",
        )
        self._keep_running("kube-scheduler", kubeconfig=data / "kubeconfig", secure_port=0)

    def _hold_vip(self):
        """It is elected through etcd, so it is absent before the founding and without a quorum."""
        with subprocess.Popen([*self._etcdctl(), "lock", "--ttl=10", "vip"], stdout=subprocess.PIPE) as lock:
            if lock.stdout.readline():
                sh("ip", "address", "add", self.node.vip, "dev", "eth0")
                note(self.node.name, "took the VIP")
                with suppress(OSError):
                    sh("busybox", "arping", "-U", "-c", "1", "-I", "eth0", self.node.vip)
                lock.wait()
                sh("ip", "address", "flush", "dev", "eth0", "to", self.node.vip)
        time.sleep(1)
