"""A small Kubernetes client, and the lab's stand-in for the ways that nodes learn of each other."""

import hashlib
import json
import ssl
import uuid
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from . import RUN, pki, sh

ADMIN = "CN=lab,O=system:masters"


def etcd_members(address):
    stem = RUN / f"pki/etcd-{address}"
    login = (f"--cacert={stem}-ca.crt", f"--cert={stem}.crt", f"--key={stem}.key", "--command-timeout=2s")
    listing = sh("etcdctl", f"--endpoints=https://{address}:2379", *login, "member", "list", "--write-out=json")
    return json.loads(listing)["members"]


class Discovery:
    """What a cluster's control planes tell its other nodes. Only a node with the same keys finds it."""

    def __init__(self, cluster):
        self.cluster, self.folder = cluster, RUN / "discovery" / cluster

    @classmethod
    def of(cls, config):
        keys = config["cluster"]["id"] + config["cluster"]["token"] + config["machine"]["token"]
        return cls(hashlib.sha256(keys.encode()).hexdigest()[:12])

    def announce(self, name, address, config):
        self.folder.mkdir(exist_ok=True)
        draft = self.folder / f"{name}.draft"
        draft.write_text(json.dumps({"address": address, "config": config}))
        draft.rename(self.folder / f"{name}.json")

    def control_planes(self):
        """The latest first, as those that have left are still here."""
        files = sorted(self.folder.glob("*.json"), key=lambda file: -file.stat().st_mtime)
        return [json.loads(file.read_text()) for file in files]


class Api:
    def __init__(self, discovery, subject, first=()):
        """It tries the URLs in `first`, then every control plane, as KubePrism does."""
        self.discovery, self.servers = discovery, list(first)
        cluster = discovery.control_planes()[0]["config"]["cluster"]
        files = pki.save(pki.issue(cluster["ca"], subject), RUN / "pki" / uuid.uuid4().hex)
        self.tls = pki.context(ssl.PROTOCOL_TLS_CLIENT, files, cluster.get("serverCa", cluster["ca"]))

    def __call__(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        known = [f"https://{peer['address']}:6443" for peer in self.discovery.control_planes()]
        for server in dict.fromkeys([*self.servers, *known]):
            request = Request(server + path, body and json.dumps(body).encode(), {"Content-Type": kind}, method=method)
            try:
                with urlopen(request, timeout=3, context=self.tls) as response:
                    self.servers = list(dict.fromkeys([server, *self.servers]))
                    return json.load(response)
            except HTTPError as error:
                if error.code < 500:
                    raise
            except OSError:
                continue
        raise OSError("no API server answers")
