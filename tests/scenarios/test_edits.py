"""The edits that a running cluster takes, and those that it refuses. Each story runs for both distributions."""

import pytest

from scenarios.day_two import UP, Cluster, erased, node, raise_minor, stack, stopped

both = pytest.mark.parametrize("distribution", ["talos", "k3s"])
CONTROL = ["control-1", "control-2", "control-3"]


def each(action, *names):
    return dict.fromkeys(names, action)


@both
def test_grow_upgrade_repair_shrink(start, distribution):
    lab = start(stack(distribution, {"talos": "libvirt", "k3s": "proxmox"}[distribution], 1, 1))
    cluster = Cluster(lab)

    with cluster.refused("would erase control-1, the only control plane", "pulumi preview") as config:
        node(config, "control-1")["generation"] = 1

    steps = len(lab.lines("lab steps"))
    with cluster.step(each("add", "control-2", "control-3")) as config:
        config["pools"]["control"]["count"] = 3
    assert not [step for step in lab.lines("lab steps")[steps:] if "-1-" in step["resource"]]

    with cluster.step(each("restart", *CONTROL, "worker-1")) as config:
        version = raise_minor(config)
    assert stopped(cluster.events) == [*CONTROL, "worker-1"]
    assert not erased(cluster.events)
    assert set(cluster.versions().values()) == {version}

    # With the founder dead no other control plane is disturbed, and it is rebuilt through a peer.
    cluster.kill("control-1")
    with cluster.refused("control-2: it must stay up while the control plane control-1 is dead") as config:
        node(config, "control-2")["memory"] = "5GiB"
    with cluster.step({"control-1": "rebuild"}) as config:
        node(config, "control-1")["generation"] = 1
    assert erased(cluster.events) == {"control-1"}

    with cluster.step(each("remove", "control-2", "control-3")) as config:
        config["pools"]["control"]["count"] = 1
    assert not [thing for thing in lab.inventory() if "control-2" in thing]
    cluster.end()


@pytest.mark.long
@both
def test_hardware_and_settings(start, distribution):
    lab = start(stack(distribution, "proxmox", 1, 2))
    cluster, workers = Cluster(lab), ["worker-1", "worker-2"]
    lab.kubectl("create deployment web --image=web --replicas=2")

    def disks(name):
        _, vm_id, _, _, host = next(thing for thing in lab.inventory() if f"live-{name} " in thing).split()
        config = lab.proxmox(f"/nodes/{host}/qemu/{vm_id}/config")
        sizes = {
            found["volid"]: found["size"] >> 30 for found in lab.proxmox(f"/nodes/{host}/storage/local-lvm/content")
        }
        volumes = {key: text.split(",")[0] for key, text in config.items() if key in ("scsi0", "scsi1", "scsi2")}
        return {key: (volume, sizes[volume]) for key, volume in volumes.items()}

    # Live, with no restart.
    key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGqvMQGLDMv17/SctdSrIM5oBci1HmswVrNhQKLyi990 me"
    with cluster.step(each("update", *workers)) as config:
        config["pools"]["worker"] |= {"labels": {"old": "yes"}, "taints": ["old:PreferNoSchedule"]}
        if distribution == "k3s":
            config["pools"]["worker"]["ssh"] = {"authorizedKeys": [key]}
        else:
            config["pools"]["worker"]["talos"] = {"patches": [{"machine": {"sysctls": {"vm.swappiness": "1"}}}]}
    assert not stopped(cluster.events)
    assert distribution == "talos" or key in lab.on("worker-2", "cat ~boatyard/.ssh/authorized_keys")

    # A node that the user has cordoned stays so. Removed labels, taints and keys go.
    lab.kubectl("cordon worker-2")
    cluster.cordoned = {"worker-2"}
    with cluster.step(each("restart", "control-1", *workers)) as config:
        config["network"] |= {"nameservers": ["192.0.2.53"], "mirrors": {"docker.io": "https://mirror.example.com"}}
        config["pools"]["control"]["cores"] = 4
        config["pools"]["worker"] |= {"labels": {"new": "yes"}, "taints": [], "dataDisks": {"m": {"size": "20GiB"}}}
        config["pools"]["worker"].pop("ssh", None)
    assert (stopped(cluster.events), erased(cluster.events)) == (["control-1", *workers], set())
    worker = lab.nodes()["worker-1"]
    assert worker["metadata"]["labels"].keys() & {"old", "new"} == {"new"}
    assert "old" not in {taint["key"] for taint in worker["spec"].get("taints", ())}
    if distribution == "k3s":
        assert key not in lab.on("worker-2", "cat ~boatyard/.ssh/authorized_keys")
        assert "192.0.2.53" in lab.on("worker-1", "touch /var/mnt/m/mine; cat /etc/rancher/k3s/resolv.conf")
    else:
        assert "192.0.2.53" in lab.talosctl("-n 192.0.2.21 get machineconfig -o yaml")
    lab.kubectl("uncordon worker-2")
    cluster.cordoned, before = set(), disks("worker-1")

    # Disks are kept, and a new one takes no other's slot. A VM migrates without stopping.
    with cluster.step({"worker-1": "restart", "worker-2": "move"}) as config:
        node(config, "worker-1").update(disk="50GiB", dataDisks={"a": {"size": "10GiB"}, "m": {"size": "30GiB"}})
        node(config, "worker-2")["proxmox"] = {"host": "pve1"}
    assert (stopped(cluster.events), erased(cluster.events)) == (["worker-1"], set())
    after = disks("worker-1")
    assert (after["scsi0"], after["scsi1"]) == ((before["scsi0"][0], 50), (before["scsi1"][0], 30))
    assert after["scsi2"][1] == 10
    assert distribution == "talos" or lab.on("worker-1", "ls /var/mnt/m/mine")
    assert [thing for thing in lab.inventory() if thing.endswith("live-worker-2 on pve1")]

    with cluster.refused("pools.worker.dataDisks.m: would be erased by this rebuild of worker-2") as config:
        node(config, "worker-2")["generation"] = 1

    # A renamed pool, other hosts and another image change no node.
    with cluster.step({}) as config:
        config["pools"]["apps"] = config["pools"].pop("worker") | {"namePrefix": "worker-"}
        config["proxmox"]["hosts"].reverse()
        if distribution == "k3s":
            config["proxmox"]["template"] = "no-agent"
    assert not cluster.events

    # With a raised generation even its role, address and id may change.
    with cluster.step({"worker-2": "rebuild", None: "update"}) as config:
        own = {"generation": 1, "address": "192.0.2.40", "role": "controlplane", "proxmox": {"vmId": 400}}
        config["pools"]["apps"]["nodes"]["worker-2"] = own | {"dataDisks": {"m": {"disposable": True}}}
        config["addons"]["cilium"]["version"] = "1.19.6"
    assert erased(cluster.events) == {"worker-2"}
    with cluster.refused("etcd has two members and needs both") as config:
        config["pools"]["control"]["cores"] = 2

    with cluster.step({None: "update"}) as config:
        config["protect"] = True
    with cluster.refused("protect: forbids deleting or rebuilding worker-2", "pulumi preview") as config:
        config["pools"]["apps"]["nodes"]["worker-2"]["absent"] = True
    with cluster.refused("protect", "pulumi destroy --yes --skip-preview"):
        pass
    with cluster.step() as config:
        del config["protect"]

    # Without its state, a stack lists the VMs and makes nothing.
    things = lab.inventory()
    lab.run("cp -a . ../lost; cd ../lost; pulumi stack init lost; pulumi config cp -s lab -d lost")
    shown = lab.fails(f"cd ../lost; {UP}")
    assert all(f"live-{name} (" in shown for name in ("control-1", *workers))
    lab.run("cd ../lost; pulumi destroy --yes --skip-preview")
    assert lab.inventory() == things
    cluster.end()


@pytest.mark.long
@both
def test_control_planes_come_and_go(start, distribution):
    lab = start(stack(distribution, "libvirt", 3, 1, old=True))
    cluster = Cluster(lab)
    with cluster.step(each("restart", "worker-1")) as config:
        config["pools"]["worker"] |= {"memory": "2GiB", "dataDisks": {"data": {"size": "10GiB"}}}
    with cluster.refused("pools.worker.disk: cannot grow on libvirt", "pulumi preview") as config:
        config["pools"]["worker"]["disk"] = "50GiB"
    data = next(thing.split()[1] for thing in lab.inventory() if thing.endswith(".data.qcow2"))
    inode = lab.run(f"stat -c %i /var/lib/libvirt/pools/default/{data}")

    things = lab.inventory()
    with lab.edit() as config:
        config["libvirt"]["image"] = "https://factory.talos.dev/other.qcow2"
    cluster.apply()
    assert (cluster.events, lab.inventory()) == ([], things)

    with cluster.step(each("rebuild", *CONTROL, "worker-1")) as config:
        for pool in config["pools"].values():
            pool["generation"] = 1
    assert stopped(cluster.events) == [*CONTROL, "worker-1"]
    assert erased(cluster.events) == {*CONTROL, "worker-1"}
    assert lab.run(f"stat -c %i /var/lib/libvirt/pools/default/{data}") == inode
    with cluster.refused("Keep `generation: 1`", "pulumi preview") as config:
        del config["pools"]["worker"]["generation"]

    with cluster.step(each("add", "control-4", "control-5")) as config:
        config["pools"]["control"]["count"] = 5
    assert not stopped(cluster.events)
    with cluster.step(each("remove", "control-1", "control-4")) as config:
        for name in ("control-1", "control-4"):
            node(config, name)["absent"] = True
    with cluster.step(each("remove", "control-2", "control-3", "control-5") | {"fresh-1": "add"}) as config:
        del config["pools"]["control"]
        config["pools"]["fresh"] = {"role": "controlplane", "count": 1, "firstAddress": "192.0.2.31"}

    # Here Kubernetes has to go before Talos. No node's own config would upgrade a kube-proxy DaemonSet.
    proxy = "{spec: {containers: [{name: p, image: 'kube-proxy:v1.29.9'}]}, metadata: {labels: {a: b}}}"
    about = "apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kube-proxy, namespace: kube-system}"
    lab.run(
        "kubectl --kubeconfig kubeconfig create -f -",
        f"---\n{{{about}, spec: {{selector: {{matchLabels: {{a: b}}}}, template: {proxy}}}}}",
    )
    with cluster.step(each("restart", "fresh-1", "worker-1")) as config:
        version = raise_minor(config)
    assert set(cluster.versions().values()) == {version}
    assert lab.kubectl("get -n kube-system daemonset kube-proxy -o jsonpath={..image}") == f"kube-proxy:{version}"

    lab.run("cp -a . ../lost; cd ../lost; pulumi stack init lost; pulumi config cp -s lab -d lost")
    assert "it did not make them: live-" in lab.fails(f"cd ../lost; {UP}")
    cluster.end()


@pytest.mark.long
@both
def test_existing_machines(start, distribution):
    lab = start(stack(distribution, "existing", 1, 2))
    cluster = Cluster(lab)
    lab.kubectl("create deployment web --image=web --replicas=2")

    # A pool goes first on Talos, and stays behind on k3s.
    with cluster.step() as config:
        own = config["pools"]["worker"]
        if distribution == "talos":
            own |= {"maxUnavailable": 2, "talos": {"version": "v1.12.6", "extensions": ["zfs"], "kernelArgs": ["a=b"]}}
        else:
            own["k3s"] = dict(config["k3s"])
            raise_minor(config)
    if distribution == "talos":
        booted = {e["machine"]: (e["version"], e["extensions"]) for e in cluster.events if e["event"] == "booted"}
        assert booted == each(("v1.12.6", ["siderolabs/zfs"]), "worker-1", "worker-2")
    else:
        assert cluster.versions() == {"control-1": "v1.35.1+k3s1"} | each("v1.34.3+k3s1", "worker-1", "worker-2")

    # One is rebuilt while it runs. The other is off at first, and must not come back with its old data.
    cluster.kill("worker-2")
    lab.run(
        "(until lab steps | tail -3 | grep -q 'worker-2-[cm].*update'; do sleep 1; done; lab on worker-2) &>/dev/null &"
    )
    uids = {found["metadata"]["uid"] for found in lab.nodes().values()}
    with cluster.step(each("rebuild", "worker-1", "worker-2")) as config:
        config["pools"]["worker"]["generation"] = 1
    assert len(uids & {found["metadata"]["uid"] for found in lab.nodes().values()}) == 1

    with cluster.step({"worker-2": "remove"}) as config:
        config["pools"]["worker"]["count"] = 1
        config["pools"]["worker"]["labels"] = {}
    with cluster.step({"worker-1": "restart"}) as config:
        config["pools"]["worker"].pop("k3s", None)
        config["pools"]["worker"].get("talos", {}).pop("extensions", None)
    assert stopped(cluster.events) == ["worker-1"]
    cluster.end()
