"""From pools to nodes, and their turns."""

import pytest
from pydantic import ValidationError

from boatyard.plan import make_plan
from boatyard.plan.record import Record
from boatyard.plan.recording import record_of
from boatyard.plan.turns import turns


@pytest.fixture
def plan(spec):
    def make(edits, last=None):
        made, faults = make_plan(spec(edits), last or Record())
        assert not [fault for fault in faults if not fault.warning]
        return made

    return make


def by_name(plan):
    return {node.name: node for node in plan.nodes}


def test_models_are_frozen(spec):
    with pytest.raises(ValidationError):
        spec({}).network.cni = "none"


def test_counted_nodes_keep_their_numbers_when_one_is_absent(plan):
    edits = {"pools.w.count": 3, "pools.w.namePrefix": "k8s-w", "pools.w.firstNumber": 9}
    nodes = plan(edits | {"pools.w.nodes": {"k8s-w10": {"absent": True}}}).nodes[3:]
    assert [(n.name, n.address, n.proxmox.vm_id) for n in nodes] == [
        ("k8s-w9", "192.0.2.21", 121),
        ("k8s-w11", "192.0.2.23", 123),
    ]


def test_maps_merge_lists_replace_and_some_add_up(plan):
    node = by_name(
        plan(
            {
                "talos.extensions": ["zfs"],
                "talos.kernelArgs": ["a"],
                "talos.patches": [{"debug": True}],
                "proxmox": {"host": "pve1", "tags": ["a"], "datastore": "slow", "vm": {"vga": {"type": "std"}}},
                "pools.w.proxmox": {"hosts": ["pve9"], "tags": ["b"], "vm": {"vga": {"memory": 16}}},
                "pools.w.talos": {"extensions": ["drbd"], "kernelArgs": ["b"], "patches": ["persist: true"]},
                "pools.w.labels": {"a": "pool", "b": "pool"},
                "pools.w.taints": ["pool:NoSchedule"],
                "pools.w.memory": "8GiB",
                "pools.w.nodes.w-1": {"labels": {"b": "node"}, "taints": [], "network": {"nameservers": "192.0.2.53"}},
            }
        )
    )["w-1"]
    assert (node.labels, node.taints, node.memory) == ({"a": "pool", "b": "node"}, (), 8192)
    assert (node.proxmox.host, node.proxmox.tags, node.proxmox.datastore) == ("pve9", ("b",), "slow")
    assert node.proxmox.vm == {"vga": {"type": "std", "memory": 16}}
    assert node.talos.extensions == ("siderolabs/drbd", "siderolabs/qemu-guest-agent", "siderolabs/zfs")
    assert (node.talos.kernel_args, node.talos.patches) == (("b",), ("debug: true\n", "persist: true\n"))
    assert (str(node.network.nameservers[0]), str(node.network.gateway[0])) == ("192.0.2.53", "192.0.2.1")


@pytest.mark.parametrize(
    ("edits", "endpoint"),
    [
        ({}, "https://192.0.2.10:6443"),
        ({"network.endpoint": "K8s.Example.com"}, "https://k8s.example.com:6443"),
        ({"network.endpoint": "k8s.example.com:8443"}, "https://k8s.example.com:8443"),
        ({"network.endpoint": "https://k8s.example.com/"}, "https://k8s.example.com:443"),
        ({"network.endpoint": "2001:db8::1"}, "https://[2001:db8::1]:6443"),
        ({"network.vip": ..., "pools.cp.count": 1}, "https://192.0.2.11:6443"),
        ({"network.vip": ..., "pools.cp.count": 1, "pools.cp.firstAddress": ...}, None),
    ],
)
def test_endpoint(plan, edits, endpoint):
    assert plan(edits).endpoint == endpoint


def test_control_planes_take_workloads_only_without_workers(plan):
    assert [node.schedulable for node in plan({}).control_planes] == [False] * 3
    assert [node.schedulable for node in plan({"pools.w.count": 0}).control_planes] == [True] * 3
    assert [node.schedulable for node in plan({"pools.cp.schedulable": True}).control_planes] == [True] * 3


def test_nodes_stay_on_their_hosts_and_new_ones_fill_the_emptiest(plan):
    first = plan({})
    assert [node.proxmox.host for node in first.nodes] == ["pve1", "pve2", "pve1", "pve1", "pve2"]
    later = plan({"proxmox.hosts": ["pve2", "pve3"], "pools.w.count": 4}, record_of(first, Record()))
    assert [node.proxmox.host for node in later.nodes] == ["pve1", "pve2", "pve1", "pve1", "pve2", "pve3", "pve2"]


def test_control_planes_form_one_lane_and_a_pool_as_many_as_it_may_spare(plan):
    made = plan({"pools.w.count": 5, "pools.w.maxUnavailable": 2})
    order = ["cp-3", "w-5", "cp-1", "cp-2", "w-1", "w-2", "w-3", "w-4"]
    found, lane = turns(made, order, known=set(order) - {"w-5"}), ["cp-3", "cp-1", "cp-2"]
    assert (found.first, found.new) == ("cp-3", {"w-5"})
    assert found.ahead == {
        "cp-3": [],
        "cp-1": ["cp-3"],
        "cp-2": ["cp-3", "cp-1"],
        "w-5": lane,
        "w-1": lane,
        "w-2": lane,
        "w-3": ["w-1"],
        "w-4": ["w-2"],
    }
