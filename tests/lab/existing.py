"""Machines that are there from the start: in Talos's maintenance mode, or running a Linux with an account."""

import json
import re
import subprocess

from . import RUN, images, keep_secret, kernel, sh
from .machines import disk

_SIZE = 256 * 10**9


def logins(site):
    """The lab's own values for `secure:` ones, and an agent with its key if no existing host names a login."""
    sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", RUN / "key")
    given = {"privateKey": (RUN / "key").read_text(), "password": "canary 'pass' $(word) é"}
    keep_secret(given["password"], given["privateKey"].splitlines()[3])
    if all(node.get("ssh", "privateKey") or node.get("ssh", "password") for node in site.on("existing")):
        return given, {}
    agent = {"SSH_AUTH_SOCK": str(RUN / "agent")}
    subprocess.run(["ssh-agent", "-a", RUN / "agent"], stdout=subprocess.DEVNULL, check=True)
    sh("env", f"SSH_AUTH_SOCK={RUN}/agent", "ssh-add", RUN / "key")
    return given, agent


async def plug_in(site, machines, network, given):
    nodes = [node for node in site.on("existing") if node.address]
    digits = [re.sub(r"[^0-9a-f]", "", n.get("mac", default=f"02ee0000{i:04x}").lower()) for i, n in enumerate(nodes)]
    macs = [":".join(re.findall("..", mac)) for mac in digits]
    for node, mac in zip(nodes, macs, strict=True):
        network.reserve(node, mac)
    for index, (node, mac) in enumerate(zip(nodes, macs, strict=True)):
        hardware = {"mac": mac, "bridge": network.bridge, "disks": _disks(site, node), "gpu": bool(node.get("gpu"))}
        if site.k3s:
            sh("mkfs.ext4", "-q", kernel.block_device(hardware["disks"][0]))
            hardware["cloudInit"] = {"files": _account(node, given)}
        else:
            hardware["iso"] = images.system(node.get("talos", "version", default="1.12.6"), "metal")
            hardware["spareCard"] = f"02:ef:00:00:{index // 256:02x}:{index % 256:02x}"
        await machines.boot(node.name, hardware)


def _disks(site, node):
    install = node.get("installDisk", default="/dev/sda")
    selector = install if isinstance(install, dict) else {"path": install}
    data = [str(spec.get("device")) for spec in node.get("dataDisks", default={}).values()]
    # The first is a disk that the stack does not name, so that a wrong guess lands on it.
    disks = [disk(f"{node.name}-bystander", "/dev/sdz", _SIZE, ["/dev/disk/by-id/bystander"], model="Bystander")]
    for number, path in enumerate([selector.get("path", "/dev/sdy").strip(), *data]):
        linked = path.startswith("/dev/disk/")
        known = {key: value.replace("*", "") for key, value in selector.items() if number == 0 and key != "size"}
        known.pop("path", None)
        device = f"/dev/sd{'stuvwx'[number]}" if linked else path
        holds = images.own(node) if site.k3s and number == 0 else None
        disks.append(disk(f"{node.name}-{number}", device, _SIZE, [path] * linked, holds, **known))
    return disks


def _account(node, given):
    """As its owner set it up: with the stack's password alone, if it has one, and else with the key."""

    def own(key):
        value = node.get("ssh", key)
        text = value.get("secure") if isinstance(value, dict) else value
        return given[key] if text and text.startswith("v1:") else text

    user = {"name": node.get("ssh", "user", default="root"), "sudo": "ALL=(ALL) NOPASSWD:ALL"}
    if password := own("password"):
        user |= {"plain_text_passwd": password, "lock_passwd": False}
    else:
        (file := RUN / f"key-{node.name}").touch(0o600)
        file.write_text((own("privateKey") or given["privateKey"]).strip() + "\n")
        user["ssh_authorized_keys"] = [sh("ssh-keygen", "-y", "-f", file)]
    config = {"users": [user], "ssh_pwauth": bool(password)}
    return {"user-data": f"#cloud-config\n{json.dumps(config)}", "meta-data": f"local-hostname: {node.name}"}
