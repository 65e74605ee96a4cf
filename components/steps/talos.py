"""One Talos node at a time: observe it, configure it, read it back, erase it."""

import re
from collections.abc import Callable
from typing import Any

import yaml

from .distribution import EtcdMember, api_at, knock, resolved, restarted
from .kube import Kube
from .requests import Cluster, Node, TalosSetup
from .talos_api import TalosApi
from .talos_config import discreetly, machine_config
from .waiting import NotYet, Refused, Stop, glance, say, wait

_PORT = 50000
_PODS = {
    "kube-apiserver": "apiserverconfigs",
    "kube-controller-manager": "controllermanagerconfigs",
    "kube-scheduler": "schedulerconfigs",
}
"""Each static pod, with the resource that it is made from."""
_REACH = "Check on its console that it runs Talos and has that address, and that port 50000 is open to this machine."


def _minor(version: str) -> int:
    return int(version.split(".")[1])


class Talos:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.api = cluster, TalosApi(cluster)

    @property
    def kubernetes_ca(self) -> dict[str, str]:
        return dict(yaml.safe_load(self.cluster.roots.keys)["certs"]["k8s"])

    @property
    def admin_login(self) -> dict[str, str]:
        context = yaml.safe_load(self.api.talosconfig)["contexts"][self.cluster.name]
        return {key: context[key] for key in ("ca", "crt", "key")}

    def is_ours(self, node: Node) -> bool:
        knock(node.address, _PORT)
        if not (name := glance(lambda: self.api.hostname(node))):
            if glance(lambda: self.api.stage(node, insecure=True)) == "maintenance":
                self._check_mac(node)
                return False
            try:
                name = self.api.hostname(node)  # It may have left maintenance mode between those two calls.
            except NotYet as refusal:
                if "x509" not in str(refusal):
                    raise
                raise NotYet(
                    f"{node.address} is not in maintenance mode and does not take this cluster's keys. "
                    f"If it belongs to another cluster, reset it from there. ({refusal})"
                ) from None
        # The keys open every node of the cluster, and an address can pass to another.
        if name != node.name:
            raise NotYet(f"{node.address} answers as {name}")
        return True

    def reach(self, node: Node) -> bool:
        return wait(node.name, "the Talos API", node.boot_timeout, lambda: self.is_ours(node), _REACH)

    def inspect(self, node: Node, disks: list[str]) -> str:
        insecure = not self.reach(node)

        def get(kind: str) -> dict[str, Any]:
            return wait(
                node.name, f"its {kind}", node.patience, lambda: self.api.get(node.address, kind, insecure=insecure)
            )

        found = [disk for disk in get("disks").values() if not disk.get("readonly") and not disk.get("cdrom")]
        paths = {path for disk in found for path in (disk["dev_path"], *disk.get("symlinks", ()))}
        # Talos 1.9 does not list a disk's links, so only the installer can judge those.
        judged = [path for path in disks if len(paths) > len(found) or not path.startswith("/dev/disk/")]
        if missing := [path for path in judged if path not in paths]:
            listing = "; ".join(
                f"{d['dev_path']} ({d['pretty_size']} {d.get('model', '')}".strip() + ")" for d in found
            )
            raise Stop(f"{node.name} has no disk {missing[0]}. Pick one of its disks: {listing}.")
        for address in get("addresses").values():
            if address["address"].partition("/")[0] == resolved(node.address):
                return str(get("links")[address["linkName"]]["hardwareAddr"])
        raise Stop(f"{node.name} has no network card with the address {node.address}. Give its own address.")

    def configure(self, node: Node, setup: TalosSetup, ours: bool, before_restart: Callable[[], None]) -> None:
        config = machine_config(self.cluster, node.role, setup)
        if not ours:
            self._apply(node, setup, config, False, before_restart)
            return
        runs, kubernetes = wait(node.name, "its versions", node.boot_timeout, lambda: self._versions(node, setup))
        # A new minor version may be needed for the config. Only if it has dropped the old Kubernetes must it wait.
        if _minor(runs) < _minor(setup.version) and _minor(kubernetes) >= setup.oldest_kubernetes:
            self._upgrade(node, setup, before_restart)
        if kubernetes != setup.kubernetes_version:
            before_restart()
        self._apply(node, setup, config, True, before_restart)

    def _upgrade(self, node: Node, setup: TalosSetup, before_restart: Callable[[], None]) -> None:
        """Talos has no check of its own for being current, and would install again."""
        if not wait(node.name, "its version", node.boot_timeout, lambda: self._mismatch(node, setup), _REACH):
            return

        def start() -> None:
            try:
                self.api.call(node.address, "upgrade", f"--image={setup.installer}", "--wait=false", timeout=900)
            except NotYet as refusal:
                if "installer image" in str(refusal):
                    raise Refused(f"{refusal}. Check the Talos version and the extensions' names.") from None
                raise

        before_restart()
        say(f"{node.name}: upgrading to {setup.installer}")
        restarted(node, self, start)

    def _apply(
        self, node: Node, setup: TalosSetup, config: str, ours: bool, before_restart: Callable[[], None]
    ) -> None:
        def apply(mode: str) -> bool:
            try:
                with discreetly(self.cluster.roots.keys, *setup.patches):
                    args = ("apply-config", "--file=/dev/stdin", f"--mode={mode}")
                    self.api.call(node.address, *args, insecure=not ours, stdin=config)
            except NotYet as refusal:
                if "can't be applied in immediate mode" in str(refusal):
                    return False
                if "code = InvalidArgument" in str(refusal):
                    raise Stop(f"{node.name} refuses its config: {refusal}") from None
                # The node may have taken the config and gone before it could say so.
                if ours or not self.is_ours(node):
                    raise
            return True

        say(f"{node.name}: applying its config")
        what = "its config to be accepted"
        if not wait(node.name, what, node.boot_timeout, lambda: apply("no-reboot" if ours else "auto")):
            before_restart()
            restarted(node, self, lambda: apply("reboot"))

    def bootstrap(self, node: Node, setup: TalosSetup | None) -> None:
        """An image past upgrading is refused first: once founded, a cluster cannot lose its only member."""

        def attempt() -> None:
            if not self.is_ours(node):
                raise NotYet("it is still in maintenance mode")
            if setup:
                self._mismatch(node, setup)
            try:
                self.api.call(node.address, "bootstrap")
            except NotYet as refusal:
                if "code = AlreadyExists" not in str(refusal):
                    raise

        hint = "If its time is not in sync, set network.ntpServers to servers that it can reach."
        wait(node.name, "etcd to be founded", node.boot_timeout, attempt, hint)

    def settled(self, node: Node, setup: TalosSetup, before_restart: Callable[[], None]) -> None:
        self._upgrade(node, setup, before_restart)

        def attempt() -> None:
            if mismatch := self._mismatch(node, setup):
                raise Refused(f"{mismatch}. Its upgrade failed or was rolled back: look at its console.")
            if self.api.stage(node) != "running":
                raise NotYet("it is still booting")
            for name in setup.volumes:
                volume = self.api.get(node.address, "volumestatus").get(f"u-{name}", {})
                if volume.get("phase") != "ready":
                    raise NotYet(f"its data disk {name} is not ready: {volume.get('errorMessage', 'no reason given')}")
            if node.role == "controlplane":
                self.etcd_healthy(node.address)
                if not any(m.name == node.name and not m.learner for m in self.etcd_members(node.address)):
                    raise NotYet("it is not a voting member of etcd")
                self._check_static_pods(node, setup)

        hint = f"Look at its console, or run `talosctl dmesg -n {node.address}`."
        wait(node.name, "Talos to come up", node.boot_timeout, attempt, hint)

    def is_running(self, node: Node) -> bool:
        # Not `ready`, which includes the Node's, and so waits for the CNI.
        return self.is_ours(node) and self.api.stage(node) == "running"

    def etcd_healthy(self, address: str | None) -> None:
        if not self.api.get(address, "services").get("etcd", {}).get("healthy"):
            raise NotYet(f"etcd on {address} is not healthy")

    def etcd_members(self, address: str | None) -> list[EtcdMember]:
        # A member that has not started has no name.
        row = r"([0-9a-f]{16}) +(\S*) +https://\[?([^\s,\]]+)\]?:2380.* (true|false)"
        table = self.api.call(address, "etcd", "members")
        return [EtcdMember(id, name, peer, learner == "true") for id, name, peer, learner in re.findall(row, table)]

    def etcd_remove(self, address: str, member: EtcdMember) -> None:
        self.api.call(address, "etcd", "remove-member", member.id)

    def erase(self, node: Node, graceful: bool) -> None:
        """Back to maintenance mode. Only the cluster's own partitions go: a full wipe would leave nothing to boot."""
        labels = "--system-labels-to-wipe=STATE,EPHEMERAL"
        self.api.call(node.address, "reset", f"--graceful={str(graceful).lower()}", "--reboot", labels, "--wait=false")

    def boot_id(self, node: Node) -> str:
        return self.api.call(node.address, "read", "/proc/sys/kernel/random/boot_id").strip()

    def reboot(self, node: Node) -> None:
        self.api.call(node.address, "reboot", "--wait=false")

    def _check_static_pods(self, node: Node, setup: TalosSetup) -> None:
        """For a while after a change, the old ones are still there and ready."""
        api = Kube(self.cluster.model_copy(update={"endpoint": api_at(node.address)}), self.kubernetes_ca)
        pods = api.static_pods(node.name)
        for name, kind in _PODS.items():
            versions = [str(config["metadata"]["version"]) for config in self.api.resources(node.address, kind)]
            pod = pods.get(name)
            current = pod and pod["metadata"].get("annotations", {}).get("talos.dev/config-version") in (
                None,
                *versions,
            )
            if not pod or not current or f":{setup.kubernetes_version}" not in pod["spec"]["containers"][0]["image"]:
                raise NotYet(f"its {name} is not ready with its new settings")

    def _versions(self, node: Node, setup: TalosSetup) -> tuple[str, str]:
        """Of Talos and of the kubelet. With no kubelet yet, there is none to upgrade."""
        image = self.api.get(node.address, "kubeletspec").get("kubelet", {}).get("image", "")
        found = re.search(r":(v1\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?)", image)
        return self.api.version(node), found[1] if found else setup.kubernetes_version

    def _mismatch(self, node: Node, setup: TalosSetup) -> str | None:
        """How the system that it runs differs from the one that it should."""
        if not self.is_ours(node):
            raise NotYet("it is still in maintenance mode")
        if (version := self.api.version(node)) != setup.version:
            mismatch = f"it runs Talos {version}, but the stack says {setup.version}"
            if _minor(setup.version) - _minor(version) not in (0, 1):
                raise Refused(
                    f"{mismatch}, which is no upgrade by one minor version. Install it from a matching image."
                )
            return mismatch
        installed = [spec["metadata"] for spec in self.api.get(node.address, "extensions").values()]
        schematic = next((about["version"] for about in installed if about["name"] == "schematic"), "none")
        return (
            f"it runs the schematic {schematic}, not {setup.schematic}"
            if setup.schematic not in (None, schematic)
            else None
        )

    def _check_mac(self, node: Node) -> None:
        """A blank machine takes any config and erases a disk for it, even one that merely has this node's address."""
        if node.mac:
            macs = [link["hardwareAddr"] for link in self.api.get(node.address, "links", insecure=True).values()]
            if node.mac not in macs:
                raise NotYet(f"{node.address} is another machine: it has no network card {node.mac}")
