"""What goes wrong on day two, and the way on. Each story runs for both distributions."""

import random

import pytest

from scenarios.day_two import UP, Cluster, erased, needs_restart, node, raise_minor, stack, stopped

pytestmark = [pytest.mark.long, pytest.mark.parametrize("distribution", ["talos", "k3s"])]


def patience(config, name, seconds):
    node(config, name)["bootTimeout"] = f"{seconds}s"


def test_nodes_that_fail(start, distribution):
    lab = start(stack(distribution, "proxmox", 3, 2))
    cluster = Cluster(lab)

    # The rollout stops at a node that does not come back, and a minor version cannot be taken back.
    lab.run("lab doom control-2; lab doom worker-1")
    with lab.watching() as events:
        with lab.edit() as config:
            version = raise_minor(config)
            patience(config, "control-2", 12)
            patience(config, "worker-1", 12)
        assert "control-2: gave up waiting" in lab.fails(UP)
    assert stopped(events) == ["control-1", "control-2"]
    with lab.trial():
        lab.run("cp applied.yaml Pulumi.lab.yaml")
        assert "Finish the upgrade, or restore a backup" in lab.fails(UP)

    # One is repaired and the next removed, and the rollout goes on.
    lab.run("lab on control-2")
    with lab.watching() as events:
        with lab.edit() as config:
            patience(config, "control-2", 200)
        assert "worker-1: gave up waiting" in lab.fails(UP)
    assert stopped(events)[-2:] == ["control-3", "worker-1"]
    with cluster.step() as config:
        node(config, "worker-1")["absent"] = True
    assert set(cluster.versions().values()) == {version}

    # An edit breaks its node and is undone. The gate lets the repair through.
    with lab.trial():
        with lab.edit() as config:
            patience(config, "control-1", 15)
            broken = {"talos": {"extensions": ["does-not-boot"]}, "k3s": {"config": {"kubelet-arg": ["nonsense=1"]}}}
            config["pools"]["control"][distribution] = broken[distribution]
        words = {"talos": "Its upgrade failed or was rolled back", "k3s": "unknown flag: --nonsense"}
        assert words[distribution] in lab.fails(UP)
    cluster.apply()
    assert not set(stopped(cluster.events)) - {"control-1"}

    # Talos takes this one live, and only its API server fails.
    with lab.trial(), lab.watching() as events:
        with lab.edit() as config:
            patience(config, "control-1", 8)
            patch = {"cluster": {"apiServer": {"extraArgs": {"nonsense": "1"}}}}
            config["pools"]["control"]["talos"] = {"patches": [patch]}
        assert distribution == "k3s" or "its kube-apiserver is not ready with its new settings" in lab.fails(UP)
    assert {event["machine"] for event in events if event["event"] == "reconfigured"} <= {"control-1"}

    # A budget that allows no eviction stops the run, and the node goes back to work.
    lab.kubectl("create deployment db --image=db")
    lab.kubectl("rollout status deployment db")
    lab.kubectl("create poddisruptionbudget db --selector=app=db --min-available=1")
    with cluster.refused('error when evicting pods/"db-') as config:
        config["pools"]["worker"] |= {"cores": 4, "drainTimeout": "3s"}
    lab.ready()
    cluster.apply()

    # Killed in that drain and undone, so that none of the node's own steps has a reason to run.
    with lab.trial():
        with lab.edit() as config:
            config["pools"]["worker"]["cores"] = 4
        assert cluster.interrupt("grep -q 'worker-2: draining' up.log")
    cluster.apply()
    lab.kubectl("delete poddisruptionbudget db")

    lab.run("lab delete control-3")
    cluster.apply(flags="--refresh")
    assert erased(cluster.events) == {"control-3"}

    # A dead control plane is removed through a peer. One that fails after it has joined etcd leaves it again.
    cluster.kill("control-1")
    with cluster.step() as config:
        node(config, "control-1")["absent"] = True
        node(config, "control-3")["absent"] = True
    with lab.trial():
        with lab.edit() as config:
            config["pools"]["control"]["count"] = 4
        assert cluster.interrupt("grep -q 'control-4.*joined etcd' /run/lab/events.jsonl")
    cluster.apply()

    # With every control plane dead, no edit founds a cluster or erases one's disk.
    with cluster.step() as config:
        del node(config, "control-3")["absent"]
    lab.run("lab off control-2; lab off control-3; lab off worker-2")
    things, silent = lab.inventory(), "gave up waiting for the Kubernetes API"
    with cluster.refused(silent) as config:
        config["pools"]["control"] |= {"generation": 1, "bootTimeout": "3s"}
        patience(config, "control-2", 3)
    with cluster.refused(silent) as config:
        del config["pools"]["control"]
        new = {"role": "controlplane", "count": 1, "firstAddress": "192.0.2.31", "bootTimeout": "20s"}
        config["pools"]["fresh"] = new
    assert things < lab.inventory()
    lab.run("lab off fresh-1; pulumi preview")
    cluster.end()


def test_interruptions(start, distribution):
    lab = start(stack(distribution, {"talos": "proxmox", "k3s": "libvirt"}[distribution], 1, 2))

    def first(cluster):
        """Killed as a VM starts, at the founding, and in Cilium's install. The rerun is no case of lost state."""
        assert distribution == "k3s" or cluster.interrupt("""grep -q '"on"' /run/lab/events.jsonl""")
        assert cluster.interrupt("grep -q founded /run/lab/events.jsonl")
        assert cluster.interrupt("""grep -q '"Ready"' /run/lab/events.jsonl""")  # Helm waits for Cilium's pods.

    cluster = Cluster(lab, first)
    assert len([thing for thing in lab.inventory() if thing.startswith(("vm", "domain")) and "live-" in thing]) == 3

    # A rebuild that has begun cannot be taken back, and ends when it is run again.
    with lab.edit() as config:
        node(config, "worker-1")["generation"] = 1
    assert cluster.interrupt("grep -q 'worker-1: applying its config' up.log")
    with cluster.refused("Keep `generation: 1`") as config:
        del node(config, "worker-1")["generation"]
    cluster.apply()
    assert not stopped(cluster.events)

    with lab.edit() as config:
        config["pools"]["worker"]["memory"] = "3GiB"
    assert cluster.interrupt("grep -q 'worker-1: draining' up.log", "INT")
    assert cluster.interrupt("grep -q 'worker-2-member updating' up.log")
    cluster.apply()

    with lab.edit() as config:
        config["pools"]["worker"]["count"] = 1
    assert cluster.interrupt("grep -q 'worker-2: draining' up.log")
    cluster.apply()

    # A node that was left out of service, but is alive, is removed while the rollout goes on.
    with cluster.step() as config:
        config["pools"]["worker"]["count"] = 2
    with lab.edit() as config:
        config["pools"]["worker"]["cores"] = 3
    assert cluster.interrupt("grep -q 'worker-1: draining' up.log")
    with cluster.step() as config:
        node(config, "worker-1")["absent"] = True
    cluster.end()


def test_random_edits_and_faults(start, distribution):
    """Prints its count of steps and faults."""
    lab, draw = start(stack(distribution, "proxmox", 3, 2)), random.Random(distribution)
    cluster, faults, steps = Cluster(lab), 0, 6
    for step in range(steps):
        names, rebuilt = sorted(lab.nodes()), set()
        name, fault = draw.choice(names), draw.choice([None, "killed", "killed", "dead"])
        faults += bool(fault)
        with lab.edit() as config:
            own, workers = node(config, name), config["pools"]["worker"]
            match "rebuild" if fault == "dead" else draw.choice(["rebuild", "memory", "setting", "count", "label"]):
                case "rebuild":
                    own["generation"], rebuilt = step + 1, {name}
                case "memory":
                    own["memory"] = f"{5 + step}GiB"
                case "setting":
                    needs_restart(config, "worker", f"step-{step}")
                case "count":
                    workers["count"] += 1
                    rebuilt = {f"worker-{workers['count']}"}
                    node(config, draw.choice([name for name in names if "worker" in name]))["absent"] = True
                case "label":
                    own["labels"] = {"step": step}
        with lab.watching() as events:
            if fault == "dead":
                cluster.kill(name)
            elif fault:
                lab.run(f"rm -f due; (sleep {draw.uniform(3, 12):.1f}; touch due) &>/dev/null &")
                cluster.interrupt("test -e due")
            cluster.apply()
        assert erased(events) - {gone for gone in names if gone not in lab.nodes()} == rebuilt
    print(f"{distribution}: {steps} steps and {faults} faults")
    cluster.end()
