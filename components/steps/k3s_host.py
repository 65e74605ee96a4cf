"""A k3s node's host: looking at it, and what is written there. k3s_host.sh has the shell side."""

import hashlib
import json
import re
import shlex
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from . import ssh
from .k3s_config import Keys, config_text
from .requests import K3sSetup, Node

Call = Sequence[str]
"""A function of k3s_host.sh, with its arguments."""

_NOTES = "/etc/rancher/boatyard"
_FOUND = "/etc/rancher/k3s/config.yaml.d/zz-found.yaml"
_UNIT = """\
[Unit]
Description=k3s, as set up by Boatyard
Wants=network-online.target
After=network-online.target
RequiresMountsFor={mounts}

[Service]
Type=notify
EnvironmentFile=-/etc/default/%N
ExecStartPre=-/sbin/modprobe -a br_netfilter overlay
# What this run of k3s was started with.
ExecStartPre=/bin/cp {notes}/stamp /run/boatyard.stamp
ExecStart=/usr/local/bin/k3s {mode}
# The leave to found a cluster is good for one start.
ExecStartPost=/bin/rm -f {found}
TimeoutStartSec=0
Restart=always
RestartSec=5
# Pods outlive a restart.
KillMode=process
Delegate=yes
LimitNOFILE=1048576
LimitNPROC=infinity
TasksMax=infinity

[Install]
WantedBy=multi-user.target
"""


def call(node: Node, keys: Keys, *calls: Call, timeout: float = 120) -> dict[str, str]:
    """The `name=value` lines that the calls print, and the host's key."""
    # As one group, the shell has read it all before any command could read its stdin.
    body = "\n".join(map(shlex.join, calls))
    script = f"{files(__package__).joinpath('k3s_host.sh').read_text()}\nUNIT={unit(node)}\n{{\n{body}\n}} </dev/null\n"
    answer = ssh.run(node, keys.ssh, script, timeout)
    return dict(re.findall(r"(?m)^([a-z-]+)=(.*)$", answer.stdout)) | {"host-key": answer.host_key}


def unit(node: Node) -> str:
    return "k3s" if node.role == "controlplane" else "k3s-agent"


def stamp(setup: K3sSetup, config: dict[str, Any]) -> str:
    """Of all that k3s reads only as it starts. Labels and taints are kept up through the API."""
    read = {key: value for key, value in config.items() if key not in ("node-label", "node-taint")}
    return hashlib.sha256(json.dumps([setup.version, read, setup.files], sort_keys=True).encode()).hexdigest()


def installation(node: Node, owner: str, setup: K3sSetup, config: dict[str, Any]) -> list[Call]:
    mode = "server" if node.role == "controlplane" else "agent"
    service = _UNIT.format(mounts=" ".join(setup.mounts), notes=_NOTES, mode=mode, found=_FOUND)
    private = setup.files | {"/etc/rancher/k3s/config.yaml": config_text(config)}
    public = setup.live_files | {f"/etc/systemd/system/{unit(node)}.service": service}
    notes = {"owner": owner, "vip": setup.vip or ""}
    account = setup.account
    return [
        *(_put(f"{_NOTES}/{name}", text) for name, text in notes.items()),
        ("keep_only", *private, *public),
        *(("mount_disk", device, path) for path, device in setup.mounts.items()),
        *(_put(path, text) for path, text in private.items()),
        *(_put(path, text, "644") for path, text in public.items()),
        *([("authorize", node.ssh.user, "\n".join(account.keys), account.password_hash or "*")] if account else []),
        _put(f"{_NOTES}/stamp", stamp(setup, config)),
    ]


def founding(keys: Keys) -> list[Call]:
    """Only ever for a server with no etcd data: k3s exits if a CA's file is newer than its stored copy."""
    return [
        *(("put", f"/var/lib/rancher/k3s/server/tls/{name}", "600", pem) for name, pem in keys.tls.items()),
        _put(_FOUND, config_text({"server": "", "cluster-init": True})),
    ]


def _put(path: str, text: str, mode: str = "600") -> Call:
    return "put", path, mode, b64encode(text.encode()).decode()
