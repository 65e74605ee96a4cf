"""One Talos node at a time: observe it, configure it, read it back, erase it."""

import json
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import yaml

from .distribution import EtcdMember, knock, resolved
from .requests import Cluster, Node, TalosSetup
from .talos_config import discreetly, generate, machine_config
from .tools import run, secret_file
from .waiting import NotYet, Stop, glance, say, wait

_PORT = 50000
_REACH = "Check on its console that it runs Talos and has that address, and that port 50000 is open to this machine."


class Talos:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    @property
    def kubernetes_ca(self) -> dict[str, str]:
        return dict(yaml.safe_load(self.cluster.roots.keys)["certs"]["k8s"])

    @property
    def admin_login(self) -> dict[str, str]:
        context = yaml.safe_load(self._talosconfig)["contexts"][self.cluster.name]
        return {key: context[key] for key in ("ca", "crt", "key")}

    def is_ours(self, node: Node) -> bool:
        knock(node.address, _PORT)
        if not (name := glance(lambda: self._hostname(node))):
            if glance(lambda: self._stage(node, insecure=True)) == "maintenance":
                self._check_mac(node)
                return False
            try:
                name = self._hostname(node)  # It may have left maintenance mode between those two calls.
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
            return wait(node.name, f"its {kind}", 60, lambda: self._get(node.address, kind, insecure=insecure))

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

        def apply(mode: str) -> bool:
            try:
                with discreetly(self.cluster.roots.keys, *setup.patches):
                    args = ("apply-config", "--file=/dev/stdin", f"--mode={mode}")
                    self._call(node.address, *args, insecure=not ours, stdin=config)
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
            boot = wait(node.name, "its boot id", 60, lambda: self._boot_id(node))
            wait(node.name, what, 60, lambda: apply("reboot"))
            wait(node.name, "its restart", node.boot_timeout, lambda: self._boot_id(node, unlike=boot), _REACH)

    def bootstrap(self, node: Node, setup: TalosSetup | None) -> None:
        """A wrong image is refused first: once founded, a cluster cannot lose its only member."""

        def attempt() -> None:
            if not self.is_ours(node):
                raise NotYet("it is still in maintenance mode")
            if setup:
                self._read_back(node, setup)
            try:
                self._call(node.address, "bootstrap")
            except NotYet as refusal:
                if "code = AlreadyExists" not in str(refusal):
                    raise

        hint = "If its time is not in sync, set network.ntpServers to servers that it can reach."
        wait(node.name, "etcd to be founded", node.boot_timeout, attempt, hint)

    def settled(self, node: Node, setup: TalosSetup) -> str:

        def attempt() -> str:
            if not self.is_ours(node):
                raise NotYet("it is still in maintenance mode")
            self._read_back(node, setup)
            if self._stage(node) != "running":
                raise NotYet("it is still booting")
            for name in setup.volumes:
                volume = self._get(node.address, "volumestatus").get(f"u-{name}", {})
                if volume.get("phase") != "ready":
                    raise NotYet(f"its data disk {name} is not ready: {volume.get('errorMessage', 'no reason given')}")
            if node.role == "controlplane":
                self.etcd_healthy(node.address)
                if not any(m.name == node.name and not m.learner for m in self.etcd_members(node.address)):
                    raise NotYet("it is not a voting member of etcd")
            return self._boot_id(node)

        hint = f"Look at its console, or run `talosctl dmesg -n {node.address}`."
        return wait(node.name, "Talos to come up", node.boot_timeout, attempt, hint)

    def is_running(self, node: Node) -> bool:
        # Not `ready`, which includes the Node's, and so waits for the CNI.
        return self.is_ours(node) and self._stage(node) == "running"

    def etcd_healthy(self, address: str | None) -> None:
        if not self._get(address, "services").get("etcd", {}).get("healthy"):
            raise NotYet(f"etcd on {address} is not healthy")

    def etcd_members(self, address: str | None) -> list[EtcdMember]:
        # A member that has not started has no name.
        row = r"([0-9a-f]{16}) +(\S*) +https://\[?([^\s,\]]+)\]?:2380.* (true|false)"
        table = self._call(address, "etcd", "members")
        return [EtcdMember(id, name, peer, learner == "true") for id, name, peer, learner in re.findall(row, table)]

    def etcd_remove(self, address: str, member: EtcdMember) -> None:
        self._call(address, "etcd", "remove-member", member.id)

    def erase(self, node: Node, graceful: bool) -> None:
        """Back to maintenance mode. Only the cluster's own partitions go: a full wipe would leave nothing to boot."""
        labels = "--system-labels-to-wipe=STATE,EPHEMERAL"
        self._call(node.address, "reset", f"--graceful={str(graceful).lower()}", "--reboot", labels, "--wait=false")

    def _read_back(self, node: Node, setup: TalosSetup) -> None:
        fix = "Boot it from an image that matches, or change the stack to match it."
        version = re.findall(r"Tag:\s+(\S+)", self._call(node.address, "version"))[-1]
        if version != setup.version:
            raise Stop(f"{node.name} runs Talos {version}, but the stack says {setup.version}. {fix}")
        if setup.schematic:
            installed = [spec["metadata"] for spec in self._get(node.address, "extensions").values()]
            schematic = next((about["version"] for about in installed if about["name"] == "schematic"), "none")
            if schematic != setup.schematic:
                raise Stop(f"{node.name} runs the schematic {schematic}, but should run {setup.schematic}. {fix}")

    def _boot_id(self, node: Node, unlike: str = "") -> str:
        boot = self._call(node.address, "read", "/proc/sys/kernel/random/boot_id").strip()
        if boot == unlike:
            raise NotYet("it has not gone down yet")
        return boot

    def _check_mac(self, node: Node) -> None:
        """A blank machine takes any config and erases a disk for it, even one that merely has this node's address."""
        if node.mac:
            macs = [link["hardwareAddr"] for link in self._get(node.address, "links", insecure=True).values()]
            if node.mac not in macs:
                raise NotYet(f"{node.address} is another machine: it has no network card {node.mac}")

    def _hostname(self, node: Node) -> str:
        return str(self._get(node.address, "hostname")["hostname"]["hostname"])

    def _stage(self, node: Node, insecure: bool = False) -> str:
        return str(self._get(node.address, "machinestatus", insecure=insecure)["machine"]["stage"])

    def _get(self, address: str | None, kind: str, insecure: bool = False) -> dict[str, Any]:
        """The specs of one kind of resource, by id."""
        stream = self._call(address, "get", kind, "--output=json", insecure=insecure)
        found = json.loads("[" + re.sub(r"(?m)^}\n{", "},{", stream) + "]")
        if not found and kind in ("hostname", "machinestatus"):
            raise NotYet(f"it has no {kind} yet")
        return {str(resource["metadata"]["id"]): resource["spec"] for resource in found}

    def _call(self, address: str | None, *args: str, insecure: bool = False, stdin: str = "") -> str:
        # A worker refuses a call for a name that it does not know as its own.
        address = resolved(address)
        # Always the node itself as the endpoint: the VIP vanishes just when etcd needs repair.
        with secret_file(self._talosconfig) as talosconfig:
            target = (f"--nodes={address}", f"--endpoints={address}", f"--talosconfig={talosconfig}")
            return run("talosctl", *args, *target, *(["--insecure"] if insecure else []), stdin=stdin, timeout=30)

    @cached_property
    def _talosconfig(self) -> str:
        return generate(self.cluster, "talosconfig")
