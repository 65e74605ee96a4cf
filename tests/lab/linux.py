"""One boot of a Linux host: a Debian tree under an overlay, with the real systemd, cloud-init and sshd."""

import json
import os
import shutil
import stat
import sys
import uuid
from contextlib import suppress
from pathlib import Path

from . import HERE, RUN, ask, note, sh
from .link import connect

_MASKED = """systemd-sysctl.service systemd-binfmt.service systemd-modules-load.service systemd-pstore.service
systemd-journald-audit.socket systemd-networkd.service systemd-networkd-wait-online.service console-getty.service
getty.target timers.target e2scrub_reap.service systemd-remount-fs.service"""
_CLOUD = {
    "datasource_list": ["NoCloud"],
    "network": {"config": "disabled"},  # The lab has taken the addresses.
    "ssh_genkeytypes": ["ed25519"],
    "cloud_init_modules": ["set_hostname", "update_etc_hosts", "users-groups", "ssh"],
    "cloud_config_modules": ["set-passwords"],
    "cloud_final_modules": ["final-message"],
}
# In a container, systemd leaves out the devices in fstab.
_FSTAB = "[Unit]\nDefaultDependencies=no\nBefore=local-fs.target\n[Service]\nType=oneshot\nExecStart=-/bin/mount -a\n"


def _write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def _image(root, name, system):
    """What the image would have come with."""
    for unit in _MASKED.split():
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
    _write(root / "etc/systemd/system/fstab.service", _FSTAB)
    (root / "etc/systemd/system/sysinit.target.wants/fstab.service").symlink_to("../fstab.service")
    _write(root / "etc/cloud/cloud.cfg.d/90-lab.cfg", json.dumps(_CLOUD))
    _write(root / "etc/ssh/sshd_config.d/lab.conf", f"Port {system['sshPort']}\n")
    _write(root / "etc/lab-machine", name)
    _write(root / "etc/resolv.conf", "")
    shutil.copy(RUN / "pki/ca.crt", root / "etc/ssl/certs/ca-certificates.crt")
    for hosts in ("etc/hosts", "etc/cloud/templates/hosts.debian.tmpl"):
        with (root / hosts).open("a") as file:
            file.write((RUN / "hosts").read_text())


def _devices(dev, disks):
    """What udev would make."""
    for disk in disks:
        node, loop = dev / disk["dev_path"].removeprefix("/dev/"), Path(disk["loop"])
        os.mknod(node, stat.S_IFBLK | 0o600, loop.stat().st_rdev)
        links = list(disk["symlinks"])
        with suppress(OSError):
            links.append(f"/dev/disk/by-uuid/{sh('blkid', '-p', '-s', 'UUID', '-o', 'value', loop).split()[0]}")
        for link in (dev / path.removeprefix("/dev/") for path in links):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(disk["dev_path"])


def boot(name, hardware):
    disk = next(Path(d["folder"]) for d in hardware["disks"] if Path(d["folder"], "system.json").exists())
    system, given = json.loads((disk / "system.json").read_text()), hardware.get("cloudInit") or {}
    root, new = disk / "root", not (disk / "upper").exists()
    for folder in ("root", "upper", "work"):
        (disk / folder).mkdir(exist_ok=True)
    layers = f"lowerdir={os.environ['LAB_CLOUD_IMAGE']},upperdir={disk}/upper,workdir={disk}/work"
    sh("mount", "-t", "overlay", "-o", layers, "host", root)
    if new:
        _image(root, name, system)
    for file, text in given.get("files", {}).items():
        _write(root / "var/lib/cloud/seed/nocloud" / file, text)
    for folder in ("dev", "run"):
        sh("mount", "-t", "tmpfs", "-o", "mode=755", "host", root / folder)
    _write(root / "run/boot_id", f"{uuid.uuid4()}\n")
    _devices(root / "dev", [drive for drive in hardware["disks"] if "loop" in drive])
    address = str(connect(given.get("addresses", []), given.get("gateways", []))[0].ip)
    ask("report", name, {"address": address, "agent": system["agent"] and hardware.get("agentPort")})
    note(name, "booted", address=address, new=new)
    Path(hardware["cgroup"], "cgroup.procs").write_text("0")
    os.execvp("unshare", ["unshare", "--cgroup", HERE / "bin/start-host", root])


if __name__ == "__main__":
    boot(sys.argv[1], json.loads(Path(sys.argv[2]).read_text()))
