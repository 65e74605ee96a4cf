"""The real etcd, API server, controller manager and scheduler, as a stand-in node runs them. And the VIP."""

import json
import re
import subprocess
import threading
import time
from contextlib import suppress
from ipaddress import ip_network

from . import RUN, note, pki, sh
from .kube import ADMIN

# They end with the stand-in, as if they ran inside it.
_CHILD = ("setpriv", "--pdeathsig=KILL")


class ControlPlane:
    """`data` is etcd's folder. Keys and logs go in `folder`."""

    def __init__(self, machine, member, address, etcd_ca, folder, data):
        self.machine, self.member, self.address, self.folder, self.data = machine, member, address, folder, data
        self.running, self.started, self.peer_url = {}, False, f"https://{address}:2380"
        self.etcd_ca = pki.save(etcd_ca, RUN / f"pki/etcd-{address}-ca")[0]
        self.etcd_crt, self.etcd_key = pki.save(pki.issue(etcd_ca, "CN=etcd", [address]), RUN / f"pki/etcd-{address}")

    def _etcdctl(self, address=None):
        login = (f"--cacert={self.etcd_ca}", f"--cert={self.etcd_crt}", f"--key={self.etcd_key}")
        return ["etcdctl", f"--endpoints=https://{address or self.address}:2379", "--dial-timeout=1s", *login]

    def etcd(self, *args, at=None):
        return sh(*self._etcdctl(at), "--command-timeout=3s", *args)

    def members(self, at=None):
        return json.loads(self.etcd("member", "list", "--write-out=json", at=at))["members"]

    def healthy(self):
        try:
            return self.started and self.etcd("endpoint", "health") is not None
        except OSError:
            return False

    def found(self, cluster):
        note(self.machine, "founded", cluster=cluster)
        self._start_etcd(f"{self.member}={self.peer_url}", "new")

    def resume(self):
        self._start_etcd(f"{self.member}={self.peer_url}", "existing")

    def join(self, peer):
        """As a learner first. etcd itself refuses an address that a member still has."""
        said = self.etcd("member", "add", self.member, "--learner", f"--peer-urls={self.peer_url}", at=peer)
        self._start_etcd(re.search(r'INITIAL_CLUSTER="(.*)"', said)[1], "existing")
        while True:
            time.sleep(0.3)
            with suppress(OSError):
                self.etcd("member", "promote", re.search(r"Member +(\w+) added", said)[1], at=peer)
                return note(self.machine, "joined etcd")

    def exited(self, program):
        print(program, "has exited", flush=True)

    def _keep_running(self, program, *more, **flags):
        command = [*_CHILD, program, *(f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()), *more]

        def supervise():
            with (self.folder / f"{program}.log").open("w") as log:
                while True:
                    self.running[program] = subprocess.Popen(command, stdout=log, stderr=log)
                    self.running[program].wait()
                    self.exited(program)
                    time.sleep(1)

        threading.Thread(target=supervise, daemon=True).start()

    def _start_etcd(self, members, state):
        client = f"https://{self.address}:2379"
        tls = {"cert_file": self.etcd_crt, "key_file": self.etcd_key, "trusted_ca_file": self.etcd_ca}
        self._keep_running(
            "etcd",
            name=self.member,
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

    def start_kubernetes(self, cluster, addresses, names, port=6443, flags=()):
        """`cluster` is like that part of a Talos config, with a `serverCa` if that is not its `ca`."""
        while not self.healthy():
            time.sleep(0.2)
        folder, network, signer = self.folder, cluster["network"], cluster.get("serverCa", cluster["ca"])
        services, primary = ",".join(network["serviceSubnets"]), ip_network(network["serviceSubnets"][0])
        names = [*names, "localhost", "127.0.0.1", *map(str, addresses), str(primary[1])]
        ca, ca_key = pki.save(cluster["ca"], folder / "ca")
        crt, key = self.serving = pki.save(pki.issue(signer, "CN=kube-apiserver", names), folder / "api")
        account_key = pki.save(cluster["serviceAccount"], folder / "account")[1]
        providers = [{"secretbox": {"keys": [{"name": "key", "secret": cluster["secretboxEncryptionSecret"]}]}}]
        encryption = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
        resources = [{"resources": ["secrets"], "providers": providers}]
        (folder / "encryption.json").write_text(json.dumps(encryption | {"resources": resources}))
        self._keep_running(
            "kube-apiserver",
            *flags,
            encryption_provider_config=folder / "encryption.json",
            secure_port=port,
            etcd_servers=f"https://{self.address}:2379",
            etcd_cafile=self.etcd_ca,
            etcd_certfile=self.etcd_crt,
            etcd_keyfile=self.etcd_key,
            client_ca_file=ca,
            tls_cert_file=crt,
            tls_private_key_file=key,
            service_account_key_file=account_key,
            service_account_signing_key_file=account_key,
            service_account_issuer="https://kubernetes.default.svc",
            service_cluster_ip_range=services,
            advertise_address=next((a for a in addresses if a.version == primary.version), self.address),
            authorization_mode="Node,RBAC",
            enable_admission_plugins="NodeRestriction",
            allow_privileged="true",
        )
        login = pki.kubeconfig("local", f"https://127.0.0.1:{port}", cluster["ca"], ADMIN, signer)
        (folder / "kubeconfig").write_text(json.dumps(login))
        self.await_api()
        self._keep_running(
            "kube-controller-manager",
            kubeconfig=folder / "kubeconfig",
            secure_port=0,
            service_account_private_key_file=account_key,
            root_ca_file=pki.save(signer, folder / "server-ca")[0],
            cluster_signing_cert_file=ca,
            cluster_signing_key_file=ca_key,
            allocate_node_cidrs="true",
            cluster_cidr=",".join(network["podSubnets"]),
            service_cluster_ip_range=services,
            node_monitor_grace_period="15s",  # Not 50, so that scenarios wait less for a death.
            node_monitor_period="2s",
            flex_volume_plugin_dir=folder / "plugins",
        )
        self._keep_running("kube-scheduler", kubeconfig=folder / "kubeconfig", secure_port=0)

    def await_api(self):
        while True:
            with suppress(OSError):
                return self.kubectl("get", "--raw=/readyz")
            time.sleep(0.5)

    def kubectl(self, *args):
        return sh("kubectl", *args, f"--kubeconfig={self.folder}/kubeconfig", f"--cache-dir={self.folder}/cache")

    def hold_vip(self, vip):
        """It is elected through etcd, so it is absent before the founding and without a quorum."""
        while True:
            with subprocess.Popen(
                [*_CHILD, *self._etcdctl(), "lock", "--ttl=6", "vip"], stdout=subprocess.PIPE
            ) as lock:
                if lock.stdout.readline():
                    sh("ip", "address", "replace", vip, "dev", "eth0")
                    note(self.machine, "took the VIP")
                    with suppress(OSError):
                        sh("busybox", "arping", "-U", "-c", "1", "-I", "eth0", vip)
                    lock.wait()
                    sh("ip", "address", "flush", "dev", "eth0", "to", vip)
            time.sleep(1)
