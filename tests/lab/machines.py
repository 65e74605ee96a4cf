"""Lab machines: a network namespace and a process each. Whatever stops one is judged here, from the real API."""

import asyncio
import itertools
import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from . import HERE, RUN, kernel, note, sh
from .kube import ADMIN, Api, Discovery, etcd_members
from .project import STACK_FILE
from .site import Site

_SERIAL = itertools.count()


def disk(key, dev_path, size, symlinks=(), holds=None, **details):
    """A disk's contents last as long as its `key` does. A new one starts with the system that it `holds`, or empty."""
    folder = RUN / "disks" / key
    if not folder.exists():
        folder.mkdir()
        if holds:
            (folder / "system.json").write_text(json.dumps(holds))
    return {"folder": str(folder), "dev_path": dev_path, "size": size, "symlinks": list(symlinks), **details}


@dataclass
class Machine:
    name: str
    hardware: dict
    host: object = None
    """Its hypervisor, which has `power`, `boot_again` and `remove`."""
    process: asyncio.subprocess.Process | None = None
    link: str = ""
    said: dict = field(default_factory=dict)
    """What it has reported since it booted: `address`, `cluster`, `role`, and `serving` once its kubelet is."""


class Machines:
    def __init__(self, site):
        self.linux, self.prefix = site.k3s, f"{site.stack.get('name')}-"
        self.doomed, self.tasks = set(), []
        self.all, self.pools = {}, {node.name: node for node in site.nodes}

    def __getitem__(self, name):
        if name not in self.all:
            raise LookupError(f"there is no machine {name}; there are: {', '.join(self.all) or 'none'}")
        return self.all[name]

    def addresses(self):
        return [m.said["address"] for m in self.all.values() if m.said.get("role") == "controlplane"]

    async def boot(self, vm_name, hardware, host=None):
        name, link = vm_name.removeprefix(self.prefix) if host else vm_name, f"lab{next(_SERIAL)}"
        machine = self.all[name] = Machine(name, hardware, host, link=link)
        if name in self.doomed:
            return machine
        sh("ip", "netns", "add", link)
        peer = ("peer", "name", "eth0", "address", hardware["mac"], "netns", link)
        sh("ip", "link", "add", link, "up", "master", hardware["bridge"], "type", "veth", *peer)
        note(name, "on")
        if self.linux:
            hardware["cgroup"] = kernel.new_cgroup()
            for drive in hardware["disks"]:
                if not Path(drive["folder"], "system.json").exists():
                    drive["loop"] = kernel.block_device(drive)
        (described := RUN / "disks" / f"{link}.json").write_text(json.dumps(hardware))
        with (RUN / "logs" / name).open("a") as log:
            machine.process = await asyncio.create_subprocess_exec(
                *("nsenter", f"--net=/run/netns/{link}", "unshare", "--pid", "--kill-child"),
                *(("--mount-proc", "--uts", "--ipc") if self.linux else ()),
                *(sys.executable, "-m", "lab.linux" if self.linux else "lab.talos", name, described),
                cwd=HERE.parent,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.tasks.append(asyncio.create_task(self._watch(machine, machine.process)))
        return machine

    async def _watch(self, machine, process):
        """A Linux host that reboots just ends."""
        await process.wait()
        if machine.process is process and self.linux:
            await self.halt(machine.name, "reboot", [], True)

    async def doom(self, name):
        """It does not come back from its next restart, until `lab on`."""
        self.doomed.add(self[name].name)

    async def stop(self, vm_name, cause):
        """Cut the power. With any `cause` but `lab`, the product did it."""
        machine = self.all.get(vm_name.removeprefix(self.prefix) if cause == "hypervisor" else vm_name)
        if not machine or not (process := machine.process):
            return
        machine.process = None
        await self.down(machine.name, cause)
        machine.said = {}
        sh("ip", "link", "delete", machine.link)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        sh("ip", "netns", "delete", machine.link)
        if self.linux:
            await kernel.remove_cgroup(machine.hardware["cgroup"])

    async def down(self, name, cause):
        """Its node stops working, with the machine or alone."""
        machine = self[name]
        judged = await asyncio.to_thread(self._judge, machine) if cause != "lab" and "serving" in machine.said else {}
        machine.said.pop("serving", None)
        note(name, "off", cause=cause, **judged)
        if name in self.doomed:
            await self.stop(name, "lab")

    async def first_process(self, name):
        if not (process := self[name].process) or not self.linux:
            raise LookupError(f"{name} is not a running Linux host")
        return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()

    def _judge(self, machine):
        """The state of a serving machine's cluster, just before it goes down."""
        self.pools |= {node.name: node for node in Site(STACK_FILE).nodes}
        mine, control = self.pools.get(machine.name), machine.said["role"] == "controlplane"
        api = Api(Discovery(machine.said["cluster"]), ADMIN, [f"https://{a}:6443" for a in self.addresses()])
        try:
            nodes = {node["metadata"]["name"]: node for node in api("GET", "/api/v1/nodes")["items"]}
            pods = api("GET", f"/api/v1/pods?fieldSelector=spec.nodeName%3D{machine.name}")["items"]
        except OSError:
            return {"drained": False, "alsoDown": [], "limit": 1}
        quorum = {"quorum": self._quorum_without(machine)} if control else {}
        if machine.name not in nodes:
            return quorum
        owners = [{owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())} for pod in pods]
        cordoned = nodes[machine.name]["spec"].get("unschedulable", False)

        def peer(name):
            if control or "node-role.kubernetes.io/control-plane" in nodes[name]["metadata"]["labels"]:
                return control and "node-role.kubernetes.io/control-plane" in nodes[name]["metadata"]["labels"]
            return mine and name in self.pools and self.pools[name].pool == mine.pool

        up = {other.name for other in self.all.values() if other.process and "serving" in other.said}
        return quorum | {
            "drained": cordoned and all(kinds & {"DaemonSet", "Node"} for kinds in owners),
            "alsoDown": sorted(filter(peer, nodes.keys() - up - {machine.name})),
            "limit": 1 if control or not mine else int(mine.get("maxUnavailable", default=1)),
        }

    def _quorum_without(self, machine):
        """As the real etcd lists its voters. A cluster of one has none to keep."""
        others = {m.said.get("address") for m in self.all.values() if m.process and m is not machine}
        for address in [*others.intersection(self.addresses()), machine.said["address"]]:
            with suppress(OSError):
                voters = [urlsplit(m["peerURLs"][0]).hostname for m in etcd_members(address) if not m.get("isLearner")]
                return len(voters) == 1 or len(others.intersection(voters)) > len(voters) / 2
        return True

    def _wipe(self, machine, *parts):
        for part, drive in itertools.product(parts, machine.hardware["disks"]):
            shutil.rmtree(f"{drive['folder']}/{part}", ignore_errors=True)

    async def _boot_again(self, machine):
        await (machine.host.boot_again(machine) if machine.host else self.boot(machine.name, machine.hardware))

    async def report(self, name, facts):
        self[name].said |= facts
        if self[name].host:
            self[name].host.reported(self[name])

    async def halt(self, name, cause, wipe, again):
        """The machine's own doing, after an install, a new config or a reset."""
        machine = self[name]
        await self.stop(name, cause)
        self._wipe(machine, *wipe)
        if again:
            await self._boot_again(machine)
        elif machine.host:
            await machine.host.power(machine, on=False)

    async def off(self, name):
        machine = self[name]
        await self.stop(name, "lab")
        if machine.host:
            await machine.host.power(machine, on=False)

    async def on(self, name):
        if name in self.doomed:
            self.doomed.remove(name)
            if not self[name].process:
                await self._boot_again(self[name])
        elif not (machine := self[name]).process:
            await (machine.host.power(machine, on=True) if machine.host else self._boot_again(machine))

    async def erase(self, name):
        machine = self[name]
        running = machine.process
        await self.stop(name, "lab")
        self._wipe(machine, "STATE", "EPHEMERAL", "upper/etc/rancher", "upper/var/lib/rancher")
        for drive in machine.hardware["disks"]:
            for unit in list(Path(drive["folder"], "upper/etc/systemd").rglob("k3s*.service")):
                unit.unlink()
        note(name, "erased")
        if running:
            await self._boot_again(machine)

    async def delete(self, name):
        if not (machine := self[name]).host:
            raise LookupError(f"{name} is not a VM")
        await self.off(name)
        await machine.host.remove(machine)
        note(name, "deleted")
