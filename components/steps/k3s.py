"""One k3s node at a time: over SSH for its host, and through k3s's own API for etcd."""

import json
import re
import ssl
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen

from . import k3s_host, ssh
from .distribution import EtcdMember, api_at, knock, resolved
from .k3s_config import Keys, node_config
from .kube import Kube
from .requests import Cluster, K3sSetup, Node
from .waiting import NotYet, Refused, say, wait

_KUBELET = 10250
_REACH = "Check on its console that it has booted with that address, and that its SSH port is open to this machine."
_ETCD = "etcd.k3s.cattle.io"


class K3s:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.keys = cluster, Keys.model_validate_json(cluster.roots.keys)

    @property
    def kubernetes_ca(self) -> dict[str, str]:
        tls = self.keys.tls
        return {"crt": tls["client-ca.crt"], "key": tls["client-ca.key"], "servers": tls["server-ca.crt"]}

    @property
    def admin_login(self) -> dict[str, str]:
        return {"key": self.keys.ssh}

    def is_ours(self, node: Node) -> bool:
        return bool(self._look(node)["owner"])

    def reach(self, node: Node) -> bool:
        return bool(self.greet(node)["owner"])

    def greet(self, node: Node) -> dict[str, str]:
        """Wait for a login, and for cloud-init to end: sshd answers before it has."""

        def answers() -> dict[str, str] | None:
            with suppress(ssh.Denied):
                return look()
            return None

        def look() -> dict[str, str]:
            seen = self._look(node, ("first_boot",))
            if seen["cloud-init"] == "running" and not seen["owner"]:
                raise NotYet("cloud-init is still running")
            return seen

        seen = wait(node.name, "SSH", node.boot_timeout, answers, _REACH)
        if not seen:
            wait(node.name, "its account", node.patience, lambda: self._look(node))
        return seen or wait(node.name, "SSH", node.boot_timeout, look, _REACH)

    def is_running(self, node: Node) -> bool:
        knock(node.address, _KUBELET)
        return True

    def inspect(self, node: Node, disks: list[str]) -> str:
        checks = [] if self.reach(node) else [("check_disk", disk) for disk in disks]

        def attempt() -> str:
            return self._call(node, *checks, ("card", resolved(node.address)))["mac"]

        return wait(node.name, "a look at its disks", node.patience, attempt)

    def configure(self, node: Node, setup: K3sSetup, ours: bool, before_restart: Callable[[], None]) -> None:
        """All that can be refused comes before the first change. A new node is only started by `settled`."""
        config = wait(node.name, "its address", node.patience, lambda: self._config(node, setup))
        checks = [("check_disk", device, path) for path, device in setup.mounts.items()]
        seen = wait(node.name, "a look at its disks", node.patience, lambda: self._look(node, *checks))
        if new := seen["version"] != setup.version:
            say(f"{node.name}: downloading k3s {setup.version}")
            release = quote(f"{setup.download_url}/{quote(setup.version)}", safe="%/:@[]!$&'()*+,;=~")
            hint = "The node itself downloads k3s. If it has no way to GitHub, set k3s.downloadUrl."

            def download() -> None:
                self._call(node, ("download", release), timeout=node.boot_timeout)

            wait(node.name, "its download", min(node.boot_timeout, 120), download, hint)
        stale = seen["state"] != "inactive" and seen["stamp"] != k3s_host.stamp(setup, config)
        if stale:
            before_restart()
        say(f"{node.name}: applying its config")
        calls = k3s_host.installation(node, self._owner(node), setup, config)
        calls += [("switch_binary",)] * new + [("service", "restart")] * stale
        wait(node.name, "its config to be written", node.patience, lambda: self._call(node, *calls))

    def bootstrap(self, node: Node, setup: K3sSetup | None) -> None:
        def start() -> None:
            if self._look(node)["etcd"]:
                return
            if not node.ssh.host_key:
                raise Refused("an earlier run began to found the cluster here. Make it the first control plane again.")
            self._call(node, *k3s_host.founding(self.keys), ("service", "restart"))

        wait(node.name, "its first start", node.patience, start)
        wait(node.name, "etcd to be founded", node.boot_timeout, lambda: self._active(node, setup), _journal(node))

    def settled(self, node: Node, setup: K3sSetup, before_restart: Callable[[], None]) -> None:
        def attempt() -> None:
            seen = self._active(node, setup)
            if seen["stamp"] != k3s_host.stamp(setup, self._config(node, setup)):
                raise NotYet("k3s has not restarted yet")
            if seen["version"] != setup.version:
                raise Refused(f"it runs k3s {seen['version']}, but the stack says {setup.version}. Mend the mirror.")
            if missing := setup.mounts.keys() - seen["mounted"].split():
                raise NotYet(f"{min(missing)} is not mounted")
            if node.role == "controlplane":
                self.etcd_healthy(node.address)
                if not any(m.name == node.name and not m.learner for m in self.etcd_members(node.address)):
                    raise NotYet("it is not a voting member of etcd")

        wait(node.name, "k3s to start", node.patience, lambda: self._call(node, ("service", "start")))
        wait(node.name, "k3s to come up", node.boot_timeout, attempt, _journal(node))

    def boot_id(self, node: Node) -> str:
        return self._look(node)["boot"]

    def reboot(self, node: Node) -> None:
        self._call(node, ("restart_host",))

    def etcd_healthy(self, address: str | None) -> None:
        """A server's API is ready only while its own etcd member is part of a quorum."""
        try:
            Kube(self.cluster.model_copy(update={"endpoint": api_at(address)}), self.kubernetes_ca).healthy()
        except NotYet:
            raise NotYet(f"etcd on {address} is not healthy") from None

    def etcd_members(self, address: str | None) -> list[EtcdMember]:
        return self._members(api_at(address))

    def etcd_remove(self, address: str, member: EtcdMember) -> None:
        """k3s removes a member when its Node asks for that. One that never had a Node gets it for this."""
        notes = {"remove": "true", "node-name": member.id, "node-address": member.address}
        metadata = {
            "name": member.name,
            "labels": {"node-role.kubernetes.io/etcd": "true"},
            "annotations": {f"{_ETCD}/{key}": value for key, value in notes.items()},
        }
        Kube(self.cluster, self.kubernetes_ca).apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata})
        raise NotYet(f"{member.name} is still a member of etcd")

    def erase(self, node: Node, graceful: bool) -> None:
        # It leaves while it runs: of two members, the other could not remove it alone.
        for member in self._members(self.cluster.endpoint or "") if graceful and node.role == "controlplane" else ():
            if member.name == node.name:
                self._call(node, ("stay_down",))
                self.etcd_remove(member.address, member)
        self._call(node, ("erase",), timeout=600)

    def _members(self, server: str) -> list[EtcdMember]:
        """From the route that a joining server asks."""
        login = b64encode(f"server:{self.keys.token}".encode()).decode()
        trust = ssl.create_default_context(cadata=b64decode(self.keys.tls["server-ca.crt"]).decode())
        try:
            request = Request(f"{server}/db/info", headers={"Authorization": f"Basic {login}"})
            with urlopen(request, timeout=5, context=trust) as response:
                members = json.load(response)["members"]
        except (OSError, HTTPException, ValueError) as error:
            raise NotYet(f"{server}: {error}") from None
        # When its etcd does not answer, k3s makes up a list of itself alone, with no id.
        if not all("ID" in member for member in members):
            raise NotYet(f"etcd at {server} does not answer")
        return [
            EtcdMember(name, name.rpartition("-")[0], urlsplit(m["peerURLs"][0]).hostname or "", "isLearner" in m)
            for m in members
            for name in [m.get("name", "")]
        ]

    def _config(self, node: Node, setup: K3sSetup) -> dict[str, Any]:
        config = node_config(self.cluster, node.role, setup)
        # A server known by its DNS name or its lease could otherwise take the VIP for its own address.
        return {"node-ip": resolved(node.address)} | config if node.role == "controlplane" else config

    def _active(self, node: Node, setup: K3sSetup | None) -> dict[str, str]:
        seen = self._look(node)
        if seen["state"] == "active":
            return seen
        complaint = re.sub(r"://[^/\s]*@", "://[hidden]@", seen["complaint"])
        theirs = [v for key, v in (setup.config if setup else {}).items() if re.search("key|token|auth|arg", key)]
        values = [item for value in theirs for item in (value if isinstance(value, list) else [value])]
        for secret in (self.keys.token, self.keys.agent_token, *map(str, values)):
            complaint = complaint.replace(secret, "[hidden]") if len(secret) > 3 else complaint
        raise NotYet(f"k3s is {seen['state']}: {complaint or 'it has logged no error'}")

    def _owner(self, node: Node) -> str:
        return f"{node.name} of {self.cluster.name}-{self.cluster.roots.id}"

    def _look(self, node: Node, *more: k3s_host.Call) -> dict[str, str]:
        seen = k3s_host.call(node, self.keys, ("look",), *more)
        if seen["owner"] not in ("", self._owner(node)):
            raise Refused(f"{node.address} already runs {seen['owner']}. Fix the address, or remove it there first.")
        if not seen["owner"] and "occupied" in seen:
            raise Refused(
                f"{node.address} already runs another cluster: it has {seen['occupied']}. "
                "Fix the address, or uninstall that from the host or its template first."
            )
        return seen

    def _call(self, node: Node, *calls: k3s_host.Call, timeout: float = 120) -> dict[str, str]:
        assert node.ssh.host_key, "only a look may go to a host that is not pinned"
        return k3s_host.call(node, self.keys, *calls, timeout=timeout)


def _journal(node: Node) -> str:
    return f"Run `journalctl -u {k3s_host.unit(node)}` on it."
