"""Each mistake gets one error, at its own path, that says what to do."""

import json
import random

import pytest

from boatyard.steps import tools

METAL = {"pools.m": {"platform": "existing", "nodes": {"nuc": {"address": "192.0.2.50", "installDisk": "/dev/sda"}}}}
LIBVIRT = {"proxmox": ..., "pools.cp.proxmox": ..., "pools.w.proxmox": ..., "libvirt": {}}
K3S = {"talos": ..., "k3s": {"version": "v1.34.3+k3s1"}, "proxmox": {"hosts": ["pve1"], "template": "debian"}}
DUAL = {"network.podCidr": ["10.244.0.0/16", "fd00:1::/56"], "network.serviceCidr": ["10.96.0.0/12", "fd00:2::/112"]}
MAC = "52:54:00:aa:bb:cc"

ERRORS = [
    ({"netwrok": {}}, "netwrok", "Did you mean 'network'?"),
    ({"pools.w.first_address": "x"}, "pools.w.first_address", "Did you mean 'firstAddress'?"),
    ({"pools.w.nodes.w-1.Memory": None}, "pools.w.nodes.w-1.Memory", "Did you mean 'memory'?"),
    ({"talos.zzz": 1}, "talos.zzz", "use one of: extensions, factory"),
    ({"name": ...}, "name", "is required"),
    ({"name": "My_Cluster"}, "name", "not a valid hostname"),
    ({"talos": ...}, "talos", "is required"),
    ({"k3s": {"version": "stable"}}, "k3s", "Remove the other"),
    ({"talos.version": ...}, "talos.version", "is required"),
    ({"talos.version": "v1.13.0"}, "talos.version", "Use a release of 1.9, 1.10, 1.11, 1.12"),
    ({"talos.kubernetesVersion": 1.30}, "talos.kubernetesVersion", "YAML reads 1.30 as the number 1.3"),
    ({"talos.version": "1.9.3"}, "talos.kubernetesVersion", "Use 1.27 to 1.32"),
    ({"talos.kubernetesVersion": "1.29.0"}, "talos.kubernetesVersion", "Use 1.30 to 1.35"),
    ({"pools.w.talos.version": "1.11.6"}, "pools.w.talos.version", "Use its minor version or the next"),
    ({"addons": ...}, "addons.cilium.version", "is required"),
    ({"addons.cilium.version": ...}, "addons.cilium.version", "is required"),
    ({"network.cni": "flannel"}, "addons.cilium", "does not fit network.cni"),
    ({"network.cni": "weave"}, "network.cni", "'cilium', 'flannel', 'calico' or 'none'"),
    ({"network.podCidr": "192.0.0.0/16"}, "network.podCidr", "overlaps network.cidr"),
    ({"network.serviceCidr": "192.0.2.0/25"}, "network.serviceCidr", "overlaps network.cidr"),
    ({"network.serviceCidr": "10.244.3.0/24"}, "network.serviceCidr", "overlaps network.podCidr"),
    ({"network.podCidr": "10.1.0.0/22"}, "network.podCidr", "too small to give 5 nodes a /24 each. Use a /21"),
    ({"network.serviceCidr": "11.0.0.0/8"}, "network.serviceCidr", "Use a /12 to /28"),
    ({"network.podCidr": ["10.1.0.0/16", "fd00::/56"]}, "network.serviceCidr", "same families"),
    ({"network.cidr": "192.0.2.5/24"}, "network.cidr", "Write 192.0.2.0/24"),
    ({"network.cidr": ...}, "network.cidr", "is needed"),
    ({"network.gateway": ...}, "network.gateway", "is needed"),
    ({"network.gateway": "10.0.0.1"}, "network.gateway", "outside the network"),
    ({"network.vip": ...}, "network.vip", "3 control planes"),
    ({"network.vip": "banana"}, "network.vip", "not an IP address"),
    ({"network.vip": "10.0.0.1"}, "network.vip", "outside the network"),
    ({"network.vip": "192.0.2.1"}, "network.vip", "is the gateway"),
    ({"network.vip": "192.0.2.255"}, "network.vip", "broadcast address"),
    ({"network.endpoint": "https://192.0.2.10"}, "network.endpoint", "Add :6443"),
    (
        {"network.loadBalancerRange": "192.0.2.99-192.0.2.90"},
        "network.loadBalancerRange",
        "Write 192.0.2.90-192.0.2.99",
    ),
    ({"network.loadBalancerRange": "192.0.2.22-192.0.2.30"}, "network.loadBalancerRange", "holds the node w-2"),
    ({"network.loadBalancerRange": "192.0.2.9-192.0.2.10"}, "network.loadBalancerRange", "holds the VIP"),
    ({"network.loadBalancerRange": "192.0.2.0/30"}, "network.loadBalancerRange", "holds the gateway"),
    ({"pools.w.firstAddress": "10.0.0.1"}, "pools.w.firstAddress", "outside the network"),
    ({"pools.w.firstAddress": "192.0.2.254"}, "pools.w.firstAddress", "w-2's address 192.0.2.255 is the broadcast"),
    ({"pools.w.firstAddress": "192.0.2.9"}, "pools.w.firstAddress", "is the VIP"),
    ({"pools.w.nodes.w-2.address": "192.0.2.1"}, "pools.w.nodes.w-2.address", "is the gateway"),
    ({"pools.w.nodes.w-2.address": "192.0.2.21"}, "pools.w.nodes.w-2.address", "and so would w-1"),
    ({"pools.w.nodes.w-2.address": "192.0.2.30/24"}, "pools.w.nodes.w-2.address", "Leave out the /prefix"),
    ({"pools.w.nodes.w-2.address": "w.example.com"}, "pools.w.nodes.w-2.address", "a VM needs an IP address"),
    ({"pools.cp.count": 11}, "pools.w.firstAddress", "One pool grows into the other"),
    ({"pools.w.proxmox.firstVmId": 103}, "pools.w.proxmox.firstVmId", "One pool grows into the other"),
    ({"pools.w.proxmox.firstVmId": 99}, "pools.w.proxmox.firstVmId", "Use 100 or more"),
    ({"pools.w.namePrefix": "cp-"}, "pools.w.namePrefix", "the name cp-1"),
    ({"pools.w.nodes": {"w-1": {"mac": MAC}, "w-2": {"mac": "5254.00AA.BBCC"}}}, "pools.w.nodes.w-2.mac", MAC),
    ({"pools.w.nodes.w-1.mac": "01:00:00:00:00:01"}, "pools.w.nodes.w-1.mac", "multicast"),
    ({"pools.Big_Pool": {"count": 1}}, "pools.Big_Pool", "Set a namePrefix"),
    ({"pools.x": {"nodes": {"Node_1": {}}}}, "pools.x.nodes.Node_1", "not a valid hostname"),
    ({"pools.w.nodes.w-3.cores": 4}, "pools.w.nodes.w-3", "it counts w-1 to w-2"),
    ({"pools.x": {"nodes": {"a": None}, "firstAddress": "192.0.2.40"}}, "pools.x.firstAddress", "`count` only"),
    ({"pools.x": {}}, "pools.x.count", "is needed"),
    ({"pools.cp": ...}, "pools", "has no control plane"),
    ({"pools.cp.role": "master"}, "pools.cp.role", "'controlplane' or 'worker'"),
    ({"pools.cp.count": "three"}, "pools.cp.count", "not a whole number"),
    ({"pools.w.count": 10**12}, "pools.w.count", "at most 1,000"),
    ({"pools.cp.memory": "1.5GiB"}, "pools.cp.memory", "Give it 2GiB or more"),
    ({"pools.w.memory": "512Mi"}, "pools.w.memory", "Give it 1GiB or more"),
    ({"pools.w.memory": 4096}, "pools.w.memory", "Write 4096MiB"),
    ({"pools.w.memory": "4GB"}, "pools.w.memory", "Write 4GiB"),
    ({"pools.w.disk": "8GiB"}, "pools.w.disk", "Give it 10GiB or more"),
    ({"pools.w.dataDisks.d": {}}, "pools.w.dataDisks.d.size", "must be given"),
    ({"pools.w.labels": {"a b": "c"}}, "pools.w.labels.a b", "not a valid key"),
    ({"pools.w.labels": {"a": "b c"}}, "pools.w.labels.a", "not a valid value"),
    ({"pools.w.labels": ["a=b"]}, "pools.w.labels", "is not a map"),
    ({"pools.w.taints": ["a=b"]}, "pools.w.taints[0]", "key=value:Effect"),
    ({"pools.w.taints": "a=b:Never"}, "pools.w.taints", "NoSchedule"),
    ({"pools.w.taints": ["a=1:NoSchedule", "a=2:NoSchedule"]}, "pools.w.taints", "twice"),
    ({"pools.w.gpu": "nvidia"}, "pools.w.gpu", "proxmox.pciMappings"),
    ({"proxmox.hosts": ...}, "proxmox.hosts", "is needed"),
    ({"proxmox.vm": {"vmId": 5}}, "proxmox.vm.vmId", "is set by Boatyard"),
    ({"proxmox.diskOptions": {"io_thread": True}}, "proxmox.diskOptions.io_thread", "Did you mean 'iothread'?"),
    ({"libvirt": {}, "pools.w.platform": "proxmox"}, "pools.cp.platform", "Set it to proxmox or libvirt"),
    (METAL | {"pools.m.nodes.nuc.installDisk": ...}, "pools.m.installDisk", "there is no default"),
    (METAL | {"pools.m.nodes.nuc.address": ...}, "pools.m.nodes.nuc.address", "is needed"),
    (METAL | {"pools.m.dataDisks.d.device": "/dev/sda"}, "pools.m.dataDisks.d.device", "already the install disk"),
    (LIBVIRT | {"network.gateway": "192.0.2.254"}, "network.gateway", "first address"),
    (LIBVIRT | {"libvirt": {"bridge": "br0", "network": "lan"}}, "libvirt.bridge", "Keep one"),
    (LIBVIRT | {"libvirt.bridge": "br0", "pools.w.firstAddress": ...}, "pools.w.firstAddress", "no DHCP lease"),
    (LIBVIRT | METAL, "pools.m", "cannot share the NAT network"),
    ({"name": ""}, "name", "is required"),
    ({"network.endpoint": "https://192.0.2.11"}, "network.endpoint", "Add :6443"),
    ({"network.endpoint": "192.0.2.21"}, "network.endpoint", "is the worker w-1"),
    ({"network.apiSans": ["::::"]}, "network.apiSans[0]", "not an IP address"),
    ({"network.mirrors": {"https://docker.io": "https://m"}}, "network.mirrors.https://docker.io", "like docker.io"),
    ({"network.loadBalancerRange": "192.0.2.128/25"}, "network.loadBalancerRange", "holds the broadcast address"),
    ({"network.podCidr": "fd00::/56", "network.serviceCidr": "fd01::/112"}, "network.podCidr", "no IPv4 range"),
    ({"pools.w.network.gateway": "192.0.2.10"}, "network.vip", "is the gateway"),
    ({"pools.w.network.cidr": "10.1.0.0/24", "pools.w.firstAddress": "10.1.0.5"}, "pools.w.network.gateway", "Add it"),
    ({"pools.w.nodes.w-2.proxmox.firstVmId": 700}, "pools.w.nodes.w-2.proxmox.firstVmId", "Use vmId"),
    ({"pools.w.proxmox.hosts": []}, "pools.w.proxmox.hosts", "is needed"),
    ({"pools.w.proxmox.apiToken": "other"}, "pools.w.proxmox.apiToken", "goes with an `endpoint`"),
    ({"pools.w.taints": [{"key": "a"}]}, "pools.w.taints[0]", "key=value:Effect"),
    ({"proxmox.vm": {"cpu": {"bogus": 1}}}, "proxmox.vm.cpu.bogus", "is not an argument"),
    ({"proxmox.vm": {"vga": 5}}, "proxmox.vm.vga", "is not a map"),
    (METAL | {"pools.m.nodes.nuc.installDisk": {"serial": 83}}, "pools.m.nodes.nuc.installDisk.serial", "quotes"),
    (METAL | {"pools.m.nodes.nuc.installDisk": {"size": "big"}}, "pools.m.nodes.nuc.installDisk.size", "<= 500GB"),
    # What is set aside for being wrong must not cause a second, false fault.
    (LIBVIRT | {"libvirt.brdge": "br0", "network.gateway": "192.0.2.254"}, "libvirt.brdge", "'bridge'"),
    ({"pools.cp.count": 11, "pools.cp.nodes.cp-11.address": "x!"}, "pools.cp.nodes.cp-11.address", "neither"),
    ({"pools.w.dataDisks.a.size": 5, "pools.w.nodes.w-1.dataDisks.b.size": "5GiB"}, "pools.w.dataDisks.a.size", "unit"),
    ({"talos.secrets": "nonsense"}, "talos.secrets", "not a secrets bundle"),
    ({"talos.patches": ["@missing.yaml"]}, "talos.patches[0]", "cannot read"),
    ({"talos.patches": ["a: [b"]}, "talos.patches[0]", "is not valid YAML"),
    ({"talos.patches": [{"op": "add", "path": "/a"}]}, "talos.patches[0]", "JSON patches do not work"),
    ({"pools.w.talos.patches": [{}, {"machine": {"sysclts": {}}}]}, "pools.w.talos.patches[1]", "machine > sysclts"),
    ({"talos.patches": [{"cluster": {"etcd": {"image": "x"}}}]}, "talos.patches[0]", "for a worker node"),
    (
        {"talos.version": "1.11.6", "talos.patches": [{"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "a"}]},
        "talos.patches[0]",
        "LinkConfig needs Talos 1.12",
    ),
    ({"kubeconfigPath": "a", "kubeconfigMode": "0200"}, "kubeconfigMode", 'Write it like "0600"'),
    ({"kubeconfigPath": "a", "talosconfigPath": "a"}, "talosconfigPath", "a file of its own"),
    ({"proxmox.template": "a", "proxmox.iso": "factory"}, "proxmox.iso", "Keep one of them"),
    *(
        (K3S | edits, path, words)
        for edits, path, words in [
            ({"k3s.version": ...}, "k3s.version", "is required"),
            ({"k3s.version": "v1.34.3"}, "k3s.version", "like v1.34.3+k3s1"),
            ({"k3s.version": 1.30}, "k3s.version", "YAML reads 1.30 as the number 1.3"),
            ({"k3s.token": "K10abc::server:x"}, "k3s.token", "Use random hex"),
            ({"k3s.token": "abcdef.0123456789abcdef"}, "k3s.token", "Use random hex"),
            ({"k3s.config.token": "x"}, "k3s.config.token", "Use k3s.token"),
            ({"k3s.serverConfig.clusterInit": True}, "k3s.serverConfig.clusterInit", "is Boatyard's to set"),
            ({"pools.w.k3s.config.node-label+": ["a=b"]}, "pools.w.k3s.config.node-label+", "Use `labels`"),
            ({"k3s.serverConfig.flannel-backend": "vxlan"}, "k3s.serverConfig.flannel-backend", "Use network.cni"),
            ({"k3s.config.kubelet-arg": [{"max-pods": 1}]}, "k3s.config.kubelet-arg", "`- name=value`"),
            ({"k3s.serverConfig.write-kubeconfig-mode": 420}, "k3s.serverConfig.write-kubeconfig-mode", "in quotes"),
            (
                {"pools.cp.nodes.cp-2.k3s.serverConfig.disable": ["servicelb"]},
                "pools.cp.nodes.cp-2.k3s.serverConfig.disable",
                "differs between servers",
            ),
            ({"pools.w.k3s.version": "v1.34.4+k3s1"}, "pools.w.k3s.version", "three minor versions older"),
            ({"pools.cp.k3s.version": "v1.33.4+k3s1"}, "pools.cp.k3s.version", "Only workers may differ"),
            ({"proxmox.template": ...}, "proxmox.image", "or proxmox.template"),
            (LIBVIRT | {"network.gateway": ...}, "libvirt.image", "Set a cloud image"),
            ({"pools.w.proxmox.iso": "factory"}, "pools.w.proxmox.iso", "installs Talos only"),
            (
                {"pools.w.proxmox.image": "https://example.com/a.qcow2", "pools.w.firstAddress": ...},
                "pools.w.proxmox.image",
                "only the QEMU guest agent reports the address",
            ),
            (DUAL | {"pools.w.firstAddress": ...}, "pools.cp.firstAddress", "an IPv4 and an IPv6 address"),
            ({"pools.w.memory": "256MiB"}, "pools.w.memory", "512MiB or more"),
            ({"k3s.config.bind-address": "192.0.2.11"}, "k3s.config.bind-address", "listen on the VIP"),
            ({"pools.w.proxmox.image": "https://example.com/a.raw.xz"}, "pools.w.proxmox.image", "is compressed"),
            ({"ssh.user": "a b"}, "ssh.user", "not a valid user name"),
            ({"ssh.privateKey": "~/.ssh/id_ed25519"}, "ssh.privateKey", "Give the file's text"),
            ({"ssh.authorizedKeys": ["~/.ssh/id.pub"]}, "ssh.authorizedKeys[0]", "the line in its .pub file"),
        ]
    ),
]

WARNINGS = [
    ({"pools.cp.count": 2}, "pools.cp", "an even number of control planes"),
    ({"pools.cp.firstAddress": ...}, "pools.cp.firstAddress", "Reserve its lease"),
    ({"pools.w.labels": {"version": 1.30}}, "pools.w.labels.version", "Quote it"),
    ({"pools.w.installDisk": "/dev/sdb"}, "pools.w.installDisk", "no effect on a VM"),
    ({"pools.w.libvirt": {"bridge": "br0"}, "pools.w.platform": "proxmox"}, "pools.w.libvirt", "no effect"),
    ({"talos.schematic": "0" * 64, "talos.extensions": ["zfs"]}, "talos.extensions", "no effect beside"),
    (METAL | {"pools.m.memory": "1MiB"}, "pools.m.memory", "no effect on an existing machine"),
    ({"ssh.user": "core"}, "ssh", "no effect on Talos"),
    ({"kubeconfigMode": "0600"}, "kubeconfigMode", "without kubeconfigPath"),
    (K3S | {"k3s.config.kubelet-args": ["a=b"]}, "k3s.config.kubelet-args", "Did you mean 'kubelet-arg'?"),
    (K3S | {"k3s.config.disable": ["traefik"]}, "k3s.config.disable", "Move it to serverConfig"),
    (K3S | {"pools.w.k3s.serverConfig.debug": True}, "pools.w.k3s.serverConfig", "no effect on a worker"),
    (K3S | {"pools.w.talos.extensions": ["zfs"]}, "pools.w.talos", "no effect on k3s"),
    (K3S | {"k3s.serverConfig.disable": ["treafik"]}, "k3s.serverConfig.disable", "ignores treafik"),
    (K3S | {"ssh.user": "admin"}, "ssh.user", "a group on Ubuntu"),
    (K3S | {"talosconfigPath": "./"}, "talosconfigPath", "no effect on k3s"),
    (K3S | METAL, "pools.m.nodes.nuc.installDisk", "no effect on an existing k3s host"),
    *(
        ({path: value}, path, "has no effect yet")
        for path, value in {
            "restoreFrom": "backup.age",
            "manifests": ["a.yaml"],
            "network.ingressDomain": "example.com",
            "addons.argocd": {"version": "7.8.0"},
            "addons.cilium.gatewayApi": "v1.3.0",
        }.items()
    ),
]


@pytest.mark.parametrize("edits", [{}, K3S, K3S | {"pools.w.k3s.version": "v1.31.9+k3s1"}])
def test_the_base_is_clean(check, edits):
    assert (check(edits)["errors"], check(edits)["warnings"]) == ([], [])


@pytest.mark.parametrize(("edits", "path", "words"), ERRORS)
def test_error(check, edits, path, words):
    errors = check(edits)["errors"]
    assert [error["path"] for error in errors] == [path]
    assert words in errors[0]["message"]


@pytest.mark.parametrize(("edits", "path", "words"), WARNINGS)
def test_warning(check, edits, path, words):
    report = check(edits)
    assert [warning["path"] for warning in report["warnings"]] == [path]
    assert words in report["warnings"][0]["message"]
    assert not report["errors"]


def test_faults_of_form_and_of_sense_come_together(check):
    edits = {
        "colour": "red",
        "name": "No Good",
        "talos.version": "1.9.3",
        "network.podCidr": "192.0.0.0/16",
        "pools.cp.memory": "4GB",
        "pools.w.firstAddress": "192.0.2.12",
        "pools.w.taints": ["oops"],
    }
    paths = {"colour", "name", "talos.kubernetesVersion", "network.podCidr", "pools.cp.memory", "pools.w.firstAddress"}
    assert {error["path"] for error in check(edits)["errors"]} == paths | {"pools.w.taints[0]"}


@pytest.mark.parametrize(
    ("edits", "paths"),
    [
        (
            {"proxmox.endpoint": {"secure": "v1:x"}, "proxmox.hosts": ..., "network.vip": ...},
            {"proxmox.hosts", "network.vip"},
        ),
        (
            {"pools.w.network.cidr": "x", "pools.cp.firstAddress": "10.9.9.9"},
            {"pools.w.network.cidr", "pools.cp.firstAddress"},
        ),
        (
            {
                "talos": {
                    "version": "1.8.0",
                    "kubernetesVersion": 1.34,
                    "patches": [{"a": 1}, {"debug": True}, {"b": 1}],
                }
            },
            {"talos.version", "talos.kubernetesVersion", "talos.patches[0]", "talos.patches[2]"},
        ),
        ({"talos.patches": [{"machine": {"env": {"A": {"secure": "v1:x"}}, "bogus": 1}}]}, {"talos.patches[0]"}),
    ],
)
def test_one_fault_hides_no_other(check, edits, paths):
    assert {error["path"] for error in check(edits)["errors"]} == paths


@pytest.mark.parametrize(
    "edits",
    [
        {"proxmox.apiToken:CANARY": None},
        {"talos.installerImage": "me:CANARY@registry/installer:v1"},
        {"talos.kernelArgs": ["a jointoken=CANARY"]},
        {"talos.patches": ["machine: {token: !CANARY }"]},
        {"talos.patches": [{"machine": {"envs": ["CANARY:x"]}}]},
        {"proxmox.apiTokn": "CANARY"},
        {"proxmox.apiToken": ["CANARY"]},
        {"proxmox.endpoint": "https://root:CANARY@pve:8006"},
        {"network.mirrors": {"docker.io": "ftp://me:CANARY@mirror"}},
        {"talos.secrets": "certs: {os: CANARY}"},
        {"talos.patches": ["machine: {token: 'CANARY"]},
        {"talos.patches": [{"machine": {"typo": {"password": "CANARY\nCANARY: x"}}}]},
        {"talos.patches": [{"machine": {"install": {"wipe": "CANARY-and-a-long-tail"}}}]},
        {"talos.patches": [{"machine": {"network": {"interfaces": [{"interface": "a", "addresses": ["CANARY"]}]}}}]},
    ],
)
def test_no_fault_quotes_a_secret(check, edits):
    report = check(edits)
    assert report["errors"]
    assert "CANARY" not in json.dumps(report)


def test_no_value_anywhere_gives_a_traceback(check):
    chance = random.Random(7)
    paths = sorted({path for edits, _, _ in ERRORS + WARNINGS for path, value in edits.items() if value is not ...})
    paths = [path for path in paths if "patches" not in path and "secrets" not in path]
    values = [None, "", 0, -1, 1.5, True, "x", "::", [], [None], [[1]], {}, {"a": None}, {"secure": "v1:x"}, "é\n"]
    for _ in range(300):
        edits = {path: chance.choice(values) for path in sorted(chance.sample(paths, 3), reverse=True)}
        report = check(edits)
        assert report["nodes"] or all(error["path"] and error["message"] for error in report["errors"]), edits


@pytest.mark.parametrize(("script", "words"), [(None, "is not on PATH"), ("echo Talos v1.11.5", "v1.11.5 is too old")])
def test_talosctl_must_be_there_and_new_enough(check, tmp_path, monkeypatch, script, words):
    if script:
        (tmp_path / "talosctl").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "talosctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    tools.require_talosctl.cache_clear()
    (error,) = check({})["errors"]
    assert words in error["message"]
    assert "Install talosctl 1.12 or later" in error["message"]
