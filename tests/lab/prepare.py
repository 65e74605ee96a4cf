"""Get the programs that a site needs while there is still a network, then enter the lab's namespaces."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import toolchain

from . import HERE
from .site import Site

PACKAGES = {"ip": "iproute2", "dnsmasq": "dnsmasq-base", "busybox": "busybox", "curl": "curl", "qemu-img": "qemu-utils"}
LIBVIRT_PACKAGES = {
    "libvirtd": "libvirt-daemon-system",
    "virsh": "libvirt-clients",
    "qemu-system-x86_64": "qemu-system-x86",
    "iptables": "iptables",
    "mkisofs": "genisoimage",
    "xsltproc": "xsltproc",
    "/usr/share/OVMF": "ovmf",
}
CLOUD_IMAGE = "systemd openssh-server sudo curl cloud-init iproute2 procps e2fsprogs"
BUILD_TIMES = {"libvirt": "about 2 minutes", "proxmoxve": "1 to 3 minutes", "kubernetes": "about 6 minutes"}


def install_packages(wanted):
    missing = [package for sign, package in wanted.items() if not shutil.which(sign) and not Path("/", sign).is_dir()]
    if not missing:
        return
    if not shutil.which("apt-get"):
        sys.exit(f"The lab needs what Debian packages as: {' '.join(missing)}. Install that first.")
    print(f"Installing the packages {' '.join(missing)}.", file=sys.stderr)
    quiet = {"env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, "stdout": subprocess.DEVNULL, "check": True}
    subprocess.run(["apt-get", "update"], **quiet)
    subprocess.run(["apt-get", "install", "--yes", "--no-install-recommends", *missing], **quiet)


def cloud_image():
    """A Debian tree with what a cloud image has, for the hosts of k3s."""

    def build(folder):
        install_packages(
            {"mmdebstrap": "mmdebstrap", "/usr/share/doc/debian-archive-keyring": "debian-archive-keyring"}
        )
        shutil.rmtree(folder / "root", ignore_errors=True)
        options = ["--quiet", "--variant=minbase", f"--include={CLOUD_IMAGE}"]
        # In a namespace, so that an interrupted build leaves no mount under that folder.
        command = [
            "unshare",
            "--mount",
            "mmdebstrap",
            *options,
            "bookworm",
            folder / "root",
            "http://deb.debian.org/debian",
        ]
        subprocess.run(command, check=True, stdout=sys.stderr)

    return toolchain.cached("debian", CLOUD_IMAGE.encode(), "Building a small Debian, in a minute", build) / "root"


def plugins(site, pulumi):
    names = [name for name, platform in {"libvirt": "libvirt", "proxmoxve": "proxmox"}.items() if site.on(platform)]
    names += ["kubernetes"] * bool(site.nodes)
    if os.environ.get("LAB_PLUGINS") != "released":
        build = toolchain.go_build
        return [build(HERE / "providers", f"./{n}", f"pulumi-resource-{n}", BUILD_TIMES[n]) for n in names]
    home, found = toolchain.CACHE / "released", []
    for name in ("command", *names):
        server = ["--server", "github://api.github.com/muhlba91/pulumi-proxmoxve"] if name == "proxmoxve" else []
        release = version(f"pulumi-{name}")
        install = [pulumi, "plugin", "install", "resource", name, release, *server]
        subprocess.run(install, env=os.environ | {"PULUMI_HOME": str(home)}, check=True)
        found.append(home / f"plugins/resource-{name}-v{release}/pulumi-resource-{name}")
    return found


def main(stack_file, *command):
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    site = Site(Path(stack_file))
    install_packages(PACKAGES | (LIBVIRT_PACKAGES if site.on("libvirt") else {}))
    clients, host = toolchain.conda(*toolchain.CLIENTS), toolchain.conda(*toolchain.PULUMI)
    servers = toolchain.conda("kubernetes-server=1.34.3", "etcd=3.4.16")
    pulumi = toolchain.current_pulumi() if os.environ.get("LAB_ENGINE") == "current" else host / "pulumi"
    programs = [pulumi, *host.glob("pulumi-*"), clients / "talosctl", clients / "kubectl", *plugins(site, pulumi)]
    programs += [servers / "kubelet", *servers.glob("kube-*"), *servers.glob("etcd*")]
    os.environ["LAB_PROGRAMS"] = ":".join(map(str, programs))
    if site.k3s:
        install_packages({"ssh-agent": "openssh-client", "mkfs.ext4": "e2fsprogs"})
        os.environ["LAB_CLOUD_IMAGE"] = str(cloud_image())
    # With bytecode, each step and machine starts sooner.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # The end of the first process ends every other, and the namespaces with them. That is all the cleaning up there
    # is. The shell is that process, as it reaps the daemons that libvirt leaves to it.
    inside = ["bash", "-c", '"$@"; exit $?', "lab", sys.executable, "-P", "-m", "lab.main", stack_file, *command]
    os.execvp("unshare", ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child", *inside])


if __name__ == "__main__":
    main(*sys.argv[1:])
