"""The machine itself: what it boots from, its address, its install, and which config changes restart it."""

import json
import os
import re
import sys
import threading
import time
import uuid
import zlib
from copy import deepcopy
from fnmatch import fnmatch
from pathlib import Path
from urllib.request import urlopen

import yaml

from .. import RUN, ask, images, keep_secret, note
from ..kube import Discovery
from ..link import connect
from .kubernetes import TalosControlPlane, TalosKubelet

_LIVE = "network time install kubelet kernel sysctls sysfs registries certSANs logging pods"
_LIVE += " nodeLabels nodeTaints nodeAnnotations"


class Config:
    def __init__(self, text):
        self.text, documents = text, list(yaml.load_all(text, yaml.CSafeLoader))
        self.main = next(document for document in documents if "machine" in document)
        self.extra = [document for document in documents if "kind" in document]
        self.machine, self.cluster = self.main["machine"], self.main["cluster"]
        self.role = self.machine["type"]
        self.kubernetes = self.machine["kubelet"]["image"].rpartition(":")[2]
        self.pods_version = str(zlib.crc32(json.dumps(self.cluster.get("apiServer")).encode()))
        named = [document["hostname"] for document in self.extra if "hostname" in document]
        self.fqdn = self.machine["network"].get("hostname") or (named[0] if named else "talos-unnamed")
        self.hostname = self.fqdn.partition(".")[0]

    def restarts_for(self, other):
        def rest(config):
            machine = {key: deepcopy(value) for key, value in config.machine.items() if key not in _LIVE.split()}
            for feature in ("kubePrism", "hostDNS"):
                machine.get("features", {}).pop(feature, None)
            return machine

        return rest(self) != rest(other)

    def secrets(self):
        cluster = self.cluster
        pairs = [self.machine["ca"], cluster["ca"], cluster.get("etcd", {}).get("ca"), cluster.get("serviceAccount")]
        tokens = [self.machine["token"], cluster["token"], cluster["secret"], cluster.get("secretboxEncryptionSecret")]
        return [*tokens, *(pair.get("key") for pair in pairs if pair)]


class Node:
    def __init__(self, name, hardware):
        self.name, self.hardware, self.disks = name, hardware, hardware["disks"]
        self.boot_id = os.environ.setdefault("LAB_BOOT", str(uuid.uuid4()))
        self.disk = next((Path(d["folder"]) for d in self.disks if Path(d["folder"], "system.json").exists()), None)
        self.system = json.loads((self.disk / "system.json").read_text()) if self.disk else hardware.get("iso")
        saved = self.disk and self.disk / "STATE/config.yaml"
        self.config = Config(saved.read_text()) if saved and saved.exists() else None
        self.discovery = self.config and Discovery.of(self.config.main)
        self.control_plane, self.kubelet, self.addresses, self.vip = None, None, [], None
        self.mounted = []

    @property
    def address(self):
        return str(self.addresses[0].ip)

    @property
    def stage(self):
        if not self.config:
            return "maintenance"
        # Boot waits for every service, and these never start without their hardware.
        waiting = self.has("qemu-guest-agent") and not self.hardware.get("agentPort")
        waiting = waiting or (self.has("nonfree-kmod-nvidia") and not self.hardware.get("gpu"))
        waiting = waiting or len(self.mounted) < len(self.config.machine.get("disks", ()))
        return "booting" if waiting or (self.control_plane and not self.control_plane.started) else "running"

    def has(self, extension):
        return any(extension in name for name in self.system["extensions"])

    def stall(self, reason):
        note(self.name, "stalled", reason=reason)
        threading.Event().wait()

    def boot(self):
        if not self.system or self.hardware.get("oldCpu"):
            self.stall("x86-64-v2 is required" if self.system else "no bootable device")
        if self.disk and self.hardware.get("isoFirst"):
            self.stall("Talos is already installed to disk but booted from another media")
        self._connect()
        agent = self.has("qemu-guest-agent") and self.hardware.get("agentPort")
        ask("report", self.name, {"address": self.address, "agent": agent})
        note(self.name, "booted" if self.config else "maintenance", address=self.address, **self.system)
        if not self.config:
            return
        self.mount_data_disks()
        self.data = self.disk / "EPHEMERAL"
        self.data.mkdir(exist_ok=True)
        if self.config.role == "controlplane":
            self.discovery.announce(self.name, self.address, self.config.main)
            self.control_plane = TalosControlPlane(self)
            threading.Thread(target=self.control_plane.run, daemon=True).start()
        # A worker has no CA keys, so its API stays down until a control plane signs its certificate.
        while not self.discovery.control_planes():
            time.sleep(0.2)
        ask("report", self.name, {"cluster": self.discovery.cluster, "role": self.config.role})
        self.kubelet = TalosKubelet(self)
        threading.Thread(target=self.kubelet.run, daemon=True).start()

    def _connect(self):
        given = (self.system["platform"] == "nocloud" and self.hardware.get("cloudInit")) or {}
        addresses, gateways = given.get("addresses", []), given.get("gateways", [])
        for card in self.config.machine["network"].get("interfaces", ()) if self.config else ():
            selector = card.get("deviceSelector", {})
            if selector.get("physical") and self.hardware.get("spareCard"):
                self.stall("two network cards were given one address")
            if selector.get("physical") or selector.get("hardwareAddr") == self.hardware["mac"]:
                addresses, self.vip = card.get("addresses", []), card.get("vip", {}).get("ip")
                gateways = [route["gateway"] for route in card.get("routes", ()) if route["network"].endswith("/0")]
        self.addresses = connect(addresses, gateways)

    def _find(self, path):
        return next((disk for disk in self.disks if path in (disk["dev_path"], *disk["symlinks"])), None)

    def mount_data_disks(self):
        wanted = {d["partitions"][0]["mountpoint"]: d["device"] for d in self.config.machine.get("disks", ())}
        for volume in (document for document in self.config.extra if document["kind"] == "UserVolumeConfig"):
            # Of a CEL expression, only a path in it is modelled.
            path = re.search(r"'(/dev/[^']+)'", volume["provisioning"]["diskSelector"]["match"])
            wanted[f"/var/mnt/{volume['name']}"] = path and path[1]
        for mountpoint, path in wanted.items():
            name = mountpoint.rpartition("/")[2]
            if (disk := self._find(path)) and Path(disk["folder"]) != self.disk and name not in self.mounted:
                self.mounted.append(name)
                note(self.name, "mounted", mountpoint=mountpoint, disk=disk["dev_path"], size=disk["size"])

    def accept(self, config):
        """Its first config. A machine that booted from its disk installs nothing, whatever the config says."""
        keep_secret(*config.secrets())
        note(self.name, "configured")
        installed = self.disk
        try:
            self.disk = self.disk or self._install(config.machine["install"])
        except (OSError, LookupError) as error:
            note(self.name, "install failed", reason=str(error))
        else:
            self.save(config)
        if installed:
            os.execv(sys.executable, sys.orig_argv)
        ask("halt", self.name, "install", [], True)

    def _install(self, install):
        selector = {key: value for key, value in install.get("diskSelector", {}).items() if key != "size"}
        if "diskSelector" in install:
            disk = next((d for d in self.disks if all(fnmatch(d.get(k, ""), v) for k, v in selector.items())), None)
        else:
            disk = self._find(install["disk"])
        if not disk:
            raise LookupError("no such disk")
        system = self.pull(install["image"])
        Path(disk["folder"], "system.json").write_text(json.dumps(system))
        note(self.name, "installed", disk=disk["dev_path"], links=disk["symlinks"], image=install["image"])
        return Path(disk["folder"])

    def pull(self, installer):
        registry, repository, tag = re.fullmatch(r"([^/]+)/(.+):([^:]+)", installer).groups()
        if re.search(r"installer/[0-9a-f]{64}", repository):
            return json.load(urlopen(f"https://{registry}/v2/{repository}/manifests/{tag}", timeout=10))
        return images.system(tag, self.system["platform"])

    def restart_kubernetes(self, config):
        ask("down", self.name, "new Kubernetes")
        self.config = config
        if self.control_plane:
            self.control_plane.restart_api()
        note(self.name, "started Kubernetes", version=config.kubernetes)
        self.kubelet.ready = None

    def save(self, config):
        (self.disk / "STATE").mkdir(exist_ok=True)
        (self.disk / "STATE/config.yaml").write_text(config.text)
        (RUN / "logs" / f"{self.name}.yaml").write_text(config.text)
