"""What an edit does, and which edits are refused."""

import json
import random

import pytest

from boatyard.cli import main
from boatyard.plan import make_plan
from boatyard.plan.changes import changes
from boatyard.plan.record import Record
from boatyard.plan.recording import record_of
from boatyard.render.proxmox import FROM_ITS_SOURCE, vm_arguments

K3S = {"talos": ..., "k3s": {"version": "v1.34.3+k3s1"}, "proxmox": {"hosts": ["pve1"], "template": "debian"}}
VIRT = {"proxmox": ..., "pools.cp.proxmox": ..., "pools.w.proxmox": ..., "libvirt": {"bridge": "br0"}}
METAL = {"pools.m": {"platform": "existing", "nodes": {"nuc": {"address": "192.0.2.50", "installDisk": "/dev/sda"}}}}
DISK = {"pools.w.dataDisks.d.size": "5GiB"}
NEXT = {"pools.w.generation": 1}
ONE = "pools.w.nodes.w-1"
CP, W = ["cp-1", "cp-2", "cp-3"], ["w-1", "w-2"]


@pytest.fixture
def edit(spec):
    def apply(edits, last):
        """The errors, and the new record if there are none."""
        plan, faults = make_plan(spec(edits), last)
        errors = [fault for fault in faults if not fault.warning]
        return errors, None if errors else record_of(plan, last)

    return apply


@pytest.mark.parametrize(
    ("base", "edits", "path", "words"),
    [
        ({}, {"name": "other"}, "name", "test => other"),
        ({}, K3S, "k3s", "talos => k3s"),
        ({}, {"network.cni": "flannel", "addons": ...}, "network.cni", "build a new stack"),
        ({}, {"network.podCidr": "10.10.0.0/16"}, "network.podCidr", "build a new stack"),
        ({}, {"network.serviceCidr": "10.10.0.0/16"}, "network.serviceCidr", "build a new stack"),
        ({}, {"network.vip": "192.0.2.9", "network.endpoint": "192.0.2.10"}, "network.vip", "192.0.2.10 => 192.0.2.9"),
        (
            VIRT | {"libvirt": {}},
            NEXT | {"pools.cp.generation": 1, "network.cidr": "192.0.2.0/25"},
            "network.cidr",
            "new stack",
        ),
        ({}, {"talos.kubernetesVersion": "1.33.0"}, "talos.kubernetesVersion", "goes back a minor version"),
        (
            {"talos.kubernetesVersion": "1.32.0"},
            {"talos.kubernetesVersion": "1.34.0"},
            "talos.kubernetesVersion",
            "Go to 1.33 first",
        ),
        ({}, {"talos.version": "1.11.6"}, "talos.version", "goes back a minor version"),
        (K3S, {"k3s.version": "v1.36"}, "k3s.version", "Go to 1.35 first"),
        (K3S, {"k3s.token": "new"}, "k3s.token", "cannot change"),
        (K3S, {"k3s.serverConfig.cluster-dns": "10.96.0.53"}, "k3s.serverConfig.cluster-dns", "cannot change"),
        (K3S, {"pools.w.ssh.user": "other"}, "pools.w.ssh.user", "set `generation: 1`"),
        ({}, {f"{ONE}.role": "controlplane"}, f"{ONE}.role", "set `generation: 1`"),
        (
            {},
            {"pools.w.platform": "libvirt", "pools.w.libvirt.bridge": "br0"},
            "pools.w.platform",
            "set `generation: 1`",
        ),
        (
            {},
            NEXT | {"pools.w.platform": "libvirt", "pools.w.libvirt.bridge": "br0"},
            "pools.w.firstAddress",
            "deleted last",
        ),
        ({}, {"pools.w.firstAddress": "192.0.2.31"}, "pools.w.firstAddress", "192.0.2.21 => 192.0.2.31"),
        ({}, {"pools.w.proxmox.firstVmId": 131}, "pools.w.proxmox.firstVmId", "121 => 131"),
        ({}, NEXT | {"pools.w.proxmox.endpoint": "https://other"}, "pools.w.proxmox.endpoint", "even with a rebuild"),
        ({}, {"proxmox.firmware": "bios"}, "proxmox.firmware", "uefi => bios"),
        ({}, {"proxmox.vm": {"efiDisk": {"type": "2m"}}}, "proxmox.vm", "cannot change"),
        (
            METAL,
            {"pools.m.generation": 1, "pools.m.nodes.nuc.installDisk": "/dev/sdb"},
            "pools.m.nodes.nuc.installDisk",
            "even with",
        ),
        ({"pools.w.proxmox.pciMappings": "gpu"}, {f"{ONE}.proxmox.host": "pve2"}, f"{ONE}.proxmox.host", "PCI device"),
        (NEXT, {"pools.w.generation": 0}, "pools.w.generation", "Keep `generation: 1`"),
        ({}, {"pools.w.disk": "20GiB"}, "pools.w.disk", "cannot shrink: w-1 has 40GiB"),
        (DISK, {"pools.w.dataDisks.d.size": "4GiB"}, "pools.w.dataDisks.d", "cannot shrink"),
        (DISK, {"pools.w.dataDisks": ...}, "pools.w.dataDisks.d", "cannot be removed"),
        (DISK, {"pools.w.dataDisks.d.datastore": "bulk"}, "pools.w.dataDisks.d", "cannot change"),
        (VIRT | DISK, NEXT | {"pools.w.dataDisks": ...}, "pools.w.dataDisks.d", "would be erased"),
        (K3S, {"proxmox.templateDisk": "virtio0"}, "proxmox.templateDisk", "set `generation: 1`"),
        (K3S | {"k3s.version": "v1.33.7+k3s1"}, {"k3s.version": "v1.34"}, "k3s.version", "v1.33.7+k3s3 or later"),
        (
            {},
            {
                "pools.cp.count": 0,
                "pools.w.count": 0,
                "pools.x": {"role": "controlplane", "count": 1},
                "talos.kubernetesVersion": "1.32.0",
            },
            "talos.kubernetesVersion",
            "goes back",
        ),
        (DISK, NEXT, "pools.w.dataDisks.d", "Mark it `disposable: true`"),
        (VIRT, {"pools.w.disk": "50GiB"}, "pools.w.disk", "cannot grow on libvirt"),
        (VIRT | DISK, NEXT | {"pools.w.dataDisks.d.size": "6GiB"}, "pools.w.dataDisks.d", "would be erased"),
        ({}, {"pools.w.namePrefix": "x-", "pools.w.proxmox": ...}, "pools.w.firstAddress", "set `namePrefix: w-`"),
        (
            {},
            {"pools.w.count": 1, "pools.x": {"nodes": {"x": {"proxmox": {"vmId": 122}}}}},
            "pools.x.nodes.x.proxmox.vmId",
            "from w-2",
        ),
        ({}, NEXT | {"pools.w.firstAddress": "192.0.2.22"}, "pools.w.firstAddress", "Move w-2 in a run of its own"),
        ({"pools.w": {"count": 2}}, {"pools.w": ..., "pools.apps": {"count": 2}}, "pools.apps", "set `namePrefix: w-`"),
        ({"pools.cp.count": 1}, {"pools.cp.generation": 1}, "pools.cp.generation", "the only control plane"),
        ({"pools.cp.count": 1}, {"pools.cp.count": 0}, "pools", "To remove the only one"),
        ({"network.endpoint": "192.0.2.13"}, {"pools.cp.count": 1}, "pools.cp", "the cluster's endpoint"),
        ({"protect": True}, NEXT, "protect", "w-1, w-2"),
        ({"protect": True}, {"protect": False, "pools.w.count": 1}, "protect", "in a run of its own"),
        ({}, {"protect": True, "pools.w.count": 1}, "protect", "w-2"),
    ],
)
def test_refused(edit, base, edits, path, words):
    errors, _ = edit(base | edits if "pools.w" not in base else edits, edit(base, Record())[1])
    assert {fault.path for fault in errors} == {path}
    assert words in errors[0].message


@pytest.mark.parametrize(
    ("base", "edits", "names", "action", "reason"),
    [
        ({}, {"talos.version": "1.12.7"}, CP + W, "restart", "talos.version: v1.12.6 => v1.12.7"),
        ({}, {"pools.w.talos.kernelArgs": "token=1"}, W, "restart", "talos.kernelArgs changed"),
        ({}, {"pools.w.talos.patches": {"machine": {"sysctls": {"a": "b"}}}}, W, "update", "talos.patches changed"),
        ({}, {"pools.w.talos.patches": {"machine": {"env": {"a": "b"}}}}, W, "restart", "talos.patches changed"),
        ({}, {"network.nameservers": "192.0.2.53"}, CP + W, "update", "network.nameservers: not set => 192.0.2.53"),
        (K3S, {"network.mirrors": {"*": "https://a:b@c"}}, CP + W, "restart", "network.mirrors changed"),
        (K3S, {"k3s.serverConfig.debug": True}, CP, "restart", "k3s.serverConfig changed"),
        (K3S, {"k3s.version": "stable"}, CP + W, "restart", "k3s.version: v1.34.3+k3s1 => stable"),
        (
            K3S | {"k3s.version": "v1.33.7+k3s3"},
            {"k3s.version": "v1.34"},
            CP + W,
            "restart",
            "k3s.version: v1.33.7+k3s3 => v1.34",
        ),
        (K3S, {"ssh.user": "boatyard"}, [], "", ""),
        (K3S, {"proxmox.template": "other"}, [], "", ""),
        (VIRT | K3S | {"proxmox": ..., "libvirt.image": "a"}, {"libvirt.image": "b"}, [], "", ""),
        ({}, {f"{ONE}.cores": 4, f"{ONE}.labels.a": "b"}, ["w-1"], "restart", "cores: 2 => 4; labels: not set => a=b"),
        ({}, {f"{ONE}.proxmox.host": "pve2"}, ["w-1"], "move", "proxmox.host: pve1 => pve2"),
        (DISK, {"pools.w.dataDisks.a.size": "1GiB"}, W, "restart", "dataDisks.a: not set => 1GiB"),
        ({}, {"proxmox.hosts": "pve3"}, [], "", ""),
        (VIRT | DISK, NEXT, W, "rebuild", "generation: 0 => 1"),
        (DISK, NEXT | {"pools.w.dataDisks.d.disposable": True}, W, "rebuild", "generation: 0 => 1"),
        ({"pools.cp.schedulable": False}, {"pools.w.count": 0}, W, "remove", "no longer in the stack"),
        ({}, {"addons.cilium.version": "1.19.6"}, [None], "update", "addons.cilium.version: v1.18.12 => v1.19.6"),
    ],
)
def test_taken(edit, base, edits, names, action, reason):
    last = edit(base, Record())[1]
    errors, now = edit(base | edits, last)
    assert not errors
    assert changes(last, now) == [(name, action, reason) for name in names]
    assert {name for name, node in now.nodes.items() if node.stamp != last.nodes[name].stamp} <= set(names)


@pytest.mark.parametrize(
    ("base", "edits"),
    [
        ({}, {"proxmox.iso": "factory"}),
        ({}, {"proxmox.template": "talos"}),
        (K3S, {"proxmox.firmware": "uefi"}),
        (K3S, {"proxmox": {"hosts": ["pve1"], "image": "https://example.com/a.qcow2"}}),
    ],
)
def test_another_source_changes_nothing_that_restarts_a_vm(spec, base, edits):
    plans = [make_plan(spec(config), Record())[0] for config in (base, base | edits)]
    old, new = (vm_arguments(plan, plan.nodes[0], None) for plan in plans)
    assert set() < {key for key in old if old[key] != new[key]} - {"cdrom"} <= set(FROM_ITS_SOURCE)


def test_a_pool_may_be_renamed_and_listed_if_the_names_stay(edit):
    last = edit({}, Record())[1]
    nodes = {f"w-{n}": {"address": f"192.0.2.2{n}", "proxmox": {"vmId": 120 + n}} for n in (2, 1)}
    now = edit({"pools.w": ..., "pools.apps.nodes": nodes}, last)[1]
    assert [node.stamp for node in now.nodes.values()] == [node.stamp for node in last.nodes.values()]


def test_check_against(stack_file, capsys, tmp_path):
    old = tmp_path / "old.yaml"
    old.write_bytes((tmp_path / stack_file({})).read_bytes())

    def run(edits, *flags):
        status = main(["check", stack_file(edits), "--against", str(old), *flags])
        return status, capsys.readouterr().out

    assert run({}) == (0, "No node changes.\n")
    assert run({"pools.w.count": 1}) == (0, "w-2: remove (no longer in the stack)\n")
    assert run({"pools.w.count": 3}, "--format=markdown") == (0, "    w-3: add (new in the pool w)\n")
    status, report = run({"pools.w.disk": "20GiB"}, "--format=json")
    assert (status, json.loads(report)["errors"][0]["path"]) == (1, "pools.w.disk")
    old.write_text("config: {boatyard:name: No Good}")
    assert f"{old}: name: " in run({})[1]


@pytest.mark.parametrize("platform", [{}, VIRT])
def test_random_edits_keep_identities_and_erase_nothing_unasked(edit, platform):
    draw, taken, refused = random.Random(5), 0, 0
    for _ in range(12):
        config = platform | DISK
        last = edit(config, Record())[1]
        for _ in range(25):
            pool = draw.choice(["cp", "w"])
            one = f"pools.{pool}.nodes.{pool}-{draw.randint(1, 2)}"
            key, values = draw.choice(
                [
                    (f"pools.{pool}.count", range(2, 6)),
                    (f"pools.{pool}.firstNumber", [0, 1]),
                    (f"pools.{pool}.namePrefix", [f"{pool}-", "x-"]),
                    (f"pools.{pool}.firstAddress", [f"192.0.2.{n}" for n in (11, 12, 21, 41)]),
                    (f"pools.{pool}.generation", range(3)),
                    (f"pools.{pool}.disk", ["30GiB", "40GiB", "50GiB"]),
                    (f"pools.{pool}.dataDisks.{draw.choice('adz')}.size", ["5GiB", "9GiB"]),
                    ("pools.w.dataDisks.d.disposable", [True, False]),
                    (f"{one}.absent", [True, False]),
                    (f"{one}.generation", range(3)),
                    (f"{one}.role", ["worker", "controlplane"]),
                    (f"{one}.mac", ["52:54:00:00:00:01", "52:54:00:00:00:02"]),
                    (f"{one}.proxmox.vmId", [102, 122, 300]),
                    (
                        "proxmox.hosts" if not platform else "pools.w.memory",
                        ["pve1", "pve3"] if not platform else ["2GiB"],
                    ),
                ]
            )
            wanted = config | {key: draw.choice(values)}
            errors, now = edit(wanted, last)
            if errors:
                refused += 1
                continue
            actions = {change.node: change.action for change in changes(last, now)}
            for name, was in last.nodes.items():
                node = now.nodes.get(name)
                assert (actions.get(name) == "remove") == (node is None)
                if not node:
                    assert key.endswith(("count", "absent", "namePrefix", "firstNumber"))
                    continue
                rebuilt = node.generation != was.generation
                assert (actions.get(name) == "rebuild") == rebuilt
                assert not rebuilt or (key.endswith("generation") and node.generation > was.generation)
                assert rebuilt or (node.fixed, node.host) == (was.fixed, was.host)
                for disk_name, disk in was.disks.items():
                    after = node.disks[disk_name]
                    assert (after.place == disk.place and after.size >= disk.size) or (rebuilt and after.disposable)
            config, last, taken = wanted, now, taken + bool(actions)
    assert min(taken, refused) > 40
