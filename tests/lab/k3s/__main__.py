"""One start of k3s: `python -m lab.k3s VERSION server|agent`."""

import os
import re
import signal
import socket
import sys

import yaml

from .. import ask, keep_secret, sh
from ..site import listed
from . import HOST, fatal
from .agent import Agent
from .server import Server


def read_config():
    """The last file wins, and `key+` appends."""
    folder, config = HOST / "etc/rancher/k3s", {}
    for file in [*folder.glob("config.yaml"), *sorted(folder.glob("config.yaml.d/*.yaml"))]:
        for key, value in yaml.safe_load(file.read_text()).items():
            name = key.removesuffix("+")
            config[name] = listed(config.get(name)) + listed(value) if key != name else value
    return config


def stop(*_):
    ask("down", machine, "k3s stopped")
    os._exit(0)


def ready():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(b"READY=1", f"{HOST}{os.environ['NOTIFY_SOCKET']}")


version, mode = sys.argv[1:]
machine, config = (HOST / "etc/lab-machine").read_text(), read_config()
signal.signal(signal.SIGTERM, stop)
keep_secret(*(str(config.get(key, "")).rpartition(":")[2] for key in ("token", "agent-token")))
for label in listed(config.get("node-label")):
    if re.match(r"(?!node\.|kubelet\.|topology\.)([^/]*\.)?(kubernetes|k8s)\.io/", label):
        fatal(f"unknown 'kubernetes.io' or 'k8s.io' labels specified with --node-labels: [{label}]")
try:
    if arguments := [f"--{argument}" for argument in listed(config.get("kubelet-arg"))]:
        sh("kubelet", *arguments, "--version")
    server = Server(machine, config) if mode == "server" else None
    Agent(machine, version, config, server).run(ready)
except OSError as error:
    fatal(str(error).splitlines()[0])
