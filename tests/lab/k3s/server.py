"""A k3s server: whether it resumes, joins or founds, and the controllers that k3s adds to Kubernetes."""

import asyncio
import hashlib
import json
import os
import shutil
import subprocess
import threading
import time
import uuid
from base64 import b64decode, b64encode
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from .. import ask, keep_secret, note, pki
from ..control_plane import ControlPlane
from ..kube import ADMIN, Api, Discovery
from ..site import listed
from . import DATA, fatal, supervisor
from .agent import own_addresses

ETCD = "etcd.k3s.cattle.io"
_DB, _TLS = DATA / "server/db", DATA / "server/tls"
_CAS = ("server-ca", "client-ca", "request-header-ca", "etcd/peer-ca", "etcd/server-ca")
_CRITICAL = (
    "cluster-cidr service-cidr cluster-dns cluster-domain disable-network-policy flannel-backend secrets-encryption"
)


def _seeded():
    return {str(file.relative_to(_TLS)): b64encode(file.read_bytes()).decode() for file in _TLS.rglob("*.*")}


class Server(ControlPlane):
    def __init__(self, machine, config):
        self.config, self.name, addresses = config, config["node-name"], own_addresses(config)
        digest, _, token = supervisor.parse_token(config["token"], "server")
        self.passwords = {"server": token, "node": config.get("agent-token", token)}
        self.discovery = Discovery(hashlib.sha256(token.encode()).hexdigest()[:12])
        if (_DB / "tombstone").exists():
            shutil.rmtree(_DB)
        (_DB / "run").mkdir(parents=True, exist_ok=True)
        resumes, peers = (_DB / "etcd/member/wal").exists(), []
        if resumes:
            self.stored = self._stored(addresses[0])
        elif config.get("server"):
            self.stored, peers = self._fetched()
        else:
            self.stored = self._made(machine, digest)
        if not resumes:
            own = {"member": f"{self.name}-{uuid.uuid4().hex[:8]}", "address": addresses[0]}
            (_DB / "stored.json").write_text(json.dumps(self.stored | own))
        tls, member = self.stored["tls"], json.loads((_DB / "stored.json").read_text())["member"]
        keep_secret(*(data for name, data in tls.items() if name.endswith(".key")))
        cas = {name: {"crt": tls[f"{name}.crt"], "key": tls[f"{name}.key"]} for name in _CAS}
        super().__init__(machine, member, addresses[0], cas["etcd/server-ca"], _DB / "run", _DB / "etcd")
        if resumes:
            self.resume()
        elif peers:
            self._join_any(peers)
        else:
            self.found(self.discovery.cluster)
        self._serve(cas, addresses)

    def _stored(self, address):
        stored = json.loads((_DB / "stored.json").read_text())
        if stored["token"] != self.passwords["server"]:
            fatal("bootstrap data already found and encrypted with different token")
        if changed := [name for name, data in _seeded().items() if stored["tls"].get(name, data) != data]:
            fatal(f"{changed[0]} newer than datastore and could cause a cluster outage")
        if stored["address"] != address:
            fatal("this server is a not a member of the etcd cluster")
        return stored

    def _fetched(self):
        def get(path):
            return supervisor.call(self.config["server"], path, self.config["token"], "server")

        stored, members = get("/v1-k3s/server-bootstrap"), get("/db/info")["members"]
        if stored["critical"] != self._critical():
            fatal("critical configuration value mismatch between servers")
        if any(member.get("name", "").rpartition("-")[0] == self.name for member in members):
            fatal("duplicate node name found, please use a unique name for this node")
        return stored, [urlsplit(member["peerURLs"][0]).hostname for member in members]

    def _made(self, machine, digest):
        """With no data and no `server`, it is a new cluster, whatever else is out there."""
        if not self.config.get("cluster-init"):
            note(machine, "founded", cluster=self.discovery.cluster)
            fatal("this would be a new cluster on SQLite, which the lab does not model")
        made = {f"{name}.{part}": data for name in _CAS for part, data in pki.issue(None, f"CN={name}").items()}
        tls = made | {"service.key": pki.issue(None, "CN=service")["key"]} | _seeded()
        supervisor.check_hash(digest, b64decode(tls["server-ca.crt"]))
        return {
            "tls": tls,
            "token": self.passwords["server"],
            "critical": self._critical(),
            "box": b64encode(os.urandom(32)).decode(),
        }

    def _critical(self):
        return [self.config.get(key) for key in _CRITICAL.split()] + ["servicelb" in listed(self.config.get("disable"))]

    def _join_any(self, peers):
        while True:
            for peer in peers:
                try:
                    return self.join(peer)
                except OSError as error:
                    print(f'level=error msg="waiting to join: {str(error).splitlines()[-1]}"', flush=True)
            time.sleep(0.5)

    def _serve(self, cas, addresses):
        config = self.config
        self.cluster = {
            "ca": cas["client-ca"],
            "serverCa": cas["server-ca"],
            "serviceAccount": {"key": self.stored["tls"]["service.key"]},
            "secretboxEncryptionSecret": self.stored["box"],
            "proxy": {"disabled": config.get("disable-kube-proxy")},
            "network": {
                "cni": {"name": "none" if config.get("flannel-backend") == "none" else "flannel"},
                "podSubnets": config.get("cluster-cidr", "10.42.0.0/16").split(","),
                "serviceSubnets": config.get("service-cidr", "10.43.0.0/16").split(","),
            },
        }
        self.discovery.announce(self.machine, self.address, {"cluster": self.cluster})
        flags = ["--anonymous-auth=false", *(f"--{flag}" for flag in listed(config.get("kube-apiserver-arg")))]
        self.start_kubernetes(
            self.cluster, list(map(ip_address, addresses)), listed(config.get("tls-san")), 6444, flags
        )
        self.api = Api(self.discovery, ADMIN, ["https://127.0.0.1:6444"])
        threading.Thread(target=asyncio.run, args=[supervisor.serve(self)], daemon=True).start()
        threading.Thread(target=self._control, daemon=True).start()

    def exited(self, program):
        """They are one process in k3s. A member that was removed starts afresh, when systemd restarts it."""
        log = (self.folder / f"{program}.log").read_text()
        if program == "etcd" and ("permanently removed" in log or "removed member" in log):
            (_DB / "tombstone").touch()
        ask("down", self.machine, "k3s exited" if program == "etcd" else "lab")
        fatal(f"{program} exited: {log.splitlines()[-1][-200:]}")

    def info(self):
        try:
            return {"members": self.members()}
        except OSError:
            return {"members": [{"name": self.member, "peerURLs": [self.peer_url]}]}

    def admit(self, name, password):
        """A node's password is kept for as long as its Node is."""
        found = self.api("GET", f"/api/v1/nodes?fieldSelector=metadata.name%3D{name}")["items"]
        if found and found[0]["metadata"].get("annotations", {}).get("lab/password", password) != password:
            return 403, "Node password rejected, duplicate hostname or contents of '/etc/rancher/node/password' differ"
        return 200, json.dumps({"cluster": self.discovery.cluster})

    def _control(self):
        applied, known = {}, {}
        while True:
            with suppress(OSError):
                for file in (DATA / "server/manifests").glob("*.yaml"):
                    if applied.get(file) != (text := file.read_text()):
                        self.kubectl("apply", "--server-side", "--force-conflicts", "--validate=false", f"-f={file}")
                        applied[file] = text
            with suppress(OSError):
                nodes = self.api("GET", "/api/v1/nodes?labelSelector=node-role.kubernetes.io/etcd")["items"]
                now = {node["metadata"]["name"]: node["metadata"].get("annotations", {}) for node in nodes}
                for name, notes in (known | now).items():
                    if name not in now or notes.get(f"{ETCD}/remove") == "true":
                        self._remove(notes.get(f"{ETCD}/node-name"))
                known = now
            time.sleep(1)

    def _remove(self, name):
        for member in self.members():
            if member.get("name", "") == name:
                self.etcd("member", "remove", f"{member['ID']:x}")
                note(self.machine, "removed an etcd member")

    def run_kube_vip(self, vip):
        """As a pod it outlives k3s, and lets go of the address once it notices."""
        script = 'cat; sleep 2; ip address flush to "$0"'
        self.pod = subprocess.Popen(["sh", "-c", script, vip], stdin=subprocess.PIPE)
        threading.Thread(target=self.hold_vip, args=[vip], daemon=True).start()
