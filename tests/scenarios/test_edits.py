"""The edits that a running cluster takes, and those that it refuses."""

import pytest

STACK = """
config:
  boatyard:name: live
  boatyard:talos: {version: v1.12.6, kubernetesVersion: v1.34.3}
  boatyard:network: {cidr: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.10}
  boatyard:%s
  boatyard:pools:
    control: {role: controlplane, count: %d, firstAddress: 192.0.2.11}
    worker: {count: 2, firstAddress: 192.0.2.21, labels: {old: "yes"}, taints: ["old:PreferNoSchedule"]}
  boatyard:addons:
    cilium: {version: 1.18.12}
"""


def stopped(events):
    return [event["machine"] for event in events if event["event"] == "off"]


def test_workers_on_libvirt(start):
    lab = start(STACK % ("libvirt: {}", 1))
    before = lab.inventory()
    lab.up()

    with lab.trial():
        with lab.edit() as config:
            config["pools"]["worker"]["disk"] = "50GiB"
            config["network"]["podCidr"] = "10.10.0.0/16"
        refusal = lab.fails("pulumi preview")
        assert "pools.worker.disk: cannot change on the running node worker-1 yet (40GiB => 50GiB)" in refusal
        assert "network.podCidr: cannot change on a running cluster" in refusal
        # A refusal without a preview must not cost the outputs, or the next try would pass.
        outputs = lab.run("pulumi stack output --json --show-secrets")
        lab.fails("pulumi up --yes --skip-preview")
        with lab.edit() as config:
            config["typo"] = 1
        lab.fails("pulumi up --yes --skip-preview")
        assert lab.run("pulumi stack output --json --show-secrets") == outputs

    steps = len(lab.lines("lab steps"))
    with lab.edit() as config:
        config["pools"]["worker"]["count"] = 3
    lab.up()
    ran = {step["resource"] for step in lab.lines("lab steps")[steps:]}
    assert ran == {"live-roster", "live-worker-3-drain", "live-worker-3-member"}
    assert lab.ready() == {"control-1", "worker-1", "worker-2", "worker-3"}

    # A new domain for each worker, in turn, on the same disk. A renamed pool keeps its nodes.
    lab.kubectl("create deployment web --image=web --replicas=3")
    lab.kubectl("rollout status deployment web")
    lab.kubectl("cordon worker-2")
    with lab.watching() as events:
        with lab.edit() as config:
            edit = {"namePrefix": "worker-", "memory": "2GiB", "labels": {"new": "yes"}, "taints": []}
            config["pools"]["apps"] = config["pools"].pop("worker") | edit
        lab.up()
    assert stopped(events) == ["worker-1", "worker-2", "worker-3"]
    assert "maintenance" not in {event["event"] for event in events}
    nodes = lab.nodes()
    assert [name for name, node in nodes.items() if node["spec"].get("unschedulable")] == ["worker-2"]
    assert nodes["worker-1"]["metadata"]["labels"].keys() & {"old", "new"} == {"new"}
    assert "old" not in {taint["key"] for taint in nodes["worker-1"]["spec"].get("taints", ())}
    lab.kubectl("uncordon worker-2")
    lab.settled()

    with lab.edit() as config:
        config["pools"]["apps"]["count"] = 1
    lab.up()
    assert lab.ready() == {"control-1", "worker-1"}
    assert not [thing for thing in lab.inventory() if "worker-2" in thing or "worker-3" in thing]
    lab.settled()
    lab.destroy(leaves=before)


@pytest.mark.long
def test_control_planes_on_proxmox(start):
    lab = start(STACK % ("proxmox: {hosts: [pve1, pve2]}", 1))
    before = lab.inventory()
    lab.up()
    uid = lab.kubectl("get namespace kube-system -o jsonpath={.metadata.uid}")
    placed = {thing for thing in lab.inventory() if thing.startswith("vm")}

    with lab.watching() as events:
        with lab.edit() as config:
            config["pools"]["control"]["count"] = 3
            config["proxmox"]["hosts"] = ["pve2", "pve1"]
            config["network"]["nameservers"] = ["192.0.2.53"]
        lab.up()
    assert not stopped(events)
    assert placed < lab.inventory()
    assert lab.etcd_members("192.0.2.11") == {"control-1", "control-2", "control-3"}
    lab.settled()

    with lab.watching() as events:
        with lab.edit() as config:
            config["pools"]["control"]["memory"] = "6GiB"
            config["pools"]["worker"]["talos"] = {"patches": [{"machine": {"env": {"NEEDS": "a restart"}}}]}
        lab.up()
    assert stopped(events) == ["control-1", "control-2", "control-3", "worker-1", "worker-2"]
    assert len(lab.ready()) == 5
    lab.settled()

    # A budget that allows no eviction stops the run, and the node goes back to work.
    lab.kubectl("create deployment db --image=db")
    lab.kubectl("rollout status deployment db")
    lab.kubectl("create poddisruptionbudget db --selector=app=db --min-available=1")
    with lab.trial():
        with lab.edit() as config:
            config["pools"]["worker"] |= {"cores": 4, "drainTimeout": "3s"}
        assert "disruption budget" in lab.fails("pulumi up --yes --skip-preview")
        assert len(lab.ready()) == 5
    lab.kubectl("delete poddisruptionbudget db")
    lab.up()
    lab.settled()

    # With the founder dead, no other control plane is disturbed. It is removed through a peer.
    lab.run("lab off control-1")
    dead = "--for=condition=Ready=Unknown node/control-1 --request-timeout=5s --timeout=5s"
    lab.run(f"until kubectl --kubeconfig kubeconfig wait {dead}; do sleep 1; done")
    with lab.trial(), lab.watching() as events:
        with lab.edit() as config:
            config["pools"]["control"]["nodes"] = {"control-2": {"cores": 4}}
        assert "control-2: gave up waiting for the cluster to be able to spare it" in lab.fails("pulumi up --yes")
    assert not stopped(events)
    with lab.edit() as config:
        config["pools"]["control"]["nodes"] = {"control-1": {"absent": True}}
    lab.up()
    assert lab.etcd_members("192.0.2.12") == {"control-2", "control-3"}

    with lab.trial():
        with lab.edit() as config:
            config["pools"]["control"]["cores"] = 4
        assert "etcd has two members and needs both" in lab.fails("pulumi up --yes --skip-preview")
    with lab.edit() as config:
        config["pools"]["control"]["count"] = 2
    lab.up()
    assert lab.etcd_members("192.0.2.12") == {"control-2"}

    # A VM that was deleted by hand comes back as a member.
    lab.run("lab delete worker-1")
    lab.run("pulumi up --yes --skip-preview --refresh")
    assert lab.ready() == {"control-2", "worker-1", "worker-2"}
    assert lab.kubectl("get namespace kube-system -o jsonpath={.metadata.uid}") == uid
    lab.settled()
    lab.destroy(leaves=before)
