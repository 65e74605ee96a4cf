"""The gates' and the drain's decisions, on a cluster in memory. The lab checks that they hold for real."""

import json

import pytest

from boatyard.steps import drain_step, requests, roster_step, safety
from boatyard.steps.distribution import EtcdMember
from boatyard.steps.kube import KubeNode, Mark
from boatyard.steps.waiting import NotYet, Stop

CLUSTER = requests.Cluster(name="a", roots=requests.Roots(id="unit", keys="", contract=""), endpoint="https://api")
DISK = requests.Disk(place="scsi1", size=2048, disposable=False)
SHAPE = requests.Shape(generation=1, cluster={}, fixed={"proxmox.vmId": "1"}, size={"cores": "2"}, disks={"d": DISK})
LARGER = {"size": {"cores": "4"}}


def node(name, **more):
    role = "controlplane" if name[0] == "c" else "worker"
    settings = {"max_unavailable": 1, "drain_timeout": 1, "boot_timeout": 0} | more
    return requests.Node(name=name, role=role, pool=name[0], address=name, **settings)


class World:
    """Stands for both the API and the distribution. Each node's address is its name."""

    kubernetes_ca = None

    def __init__(self, names):
        self.marks = {name: Mark(node=node(name), shape=SHAPE, stamp="old") for name in names.split()}
        self.members = [name for name in self.marks if name[0] == "c"]
        self.dead, self.sick, self.cordoned, self.erased, self.done, self.api = set(), set(), set(), set(), [], True

    def nodes(self):
        if not self.api:
            raise NotYet("silent")
        return {name: KubeNode(self._raw(name, mark)) for name, mark in self.marks.items()}

    def _raw(self, name, mark):
        labels = {"node-role.kubernetes.io/control-plane": ""} if name[0] == "c" else {}
        notes = {"boatyard/node": mark.model_dump_json()} if mark else {}
        status = {
            "conditions": [{"type": "Ready", "status": "Unknown" if name in self.dead else "True"}],
            "addresses": [{"type": "InternalIP", "address": name}],
            "nodeInfo": {"bootID": "boot", "kubeletVersion": "v1.34.3"},
        }
        about = {"name": name, "labels": labels, "annotations": notes}
        return {"metadata": about, "spec": {"unschedulable": name in self.cordoned}, "status": status}

    def node(self, name):
        return self.nodes()[name]

    def networked(self):
        return True

    def update(self, seen, mark, unschedulable=False):
        self.marks[seen.name] = mark
        (self.cordoned.add if unschedulable else self.cordoned.discard)(seen.name)

    def evict_pods(self, name, seconds):
        self.done.append(f"drain {name}")

    def delete(self, name):
        self.done.append(f"delete {name}")

    def is_ours(self, machine):
        if machine.name in self.dead:
            raise NotYet("off")
        return machine.name not in self.erased

    is_running = is_ours

    def erase(self, machine, graceful):
        self.erased.add(machine.name)
        self.done.append(f"erase {machine.name}")

    def etcd_healthy(self, address):
        if address in self.dead | self.sick:
            raise NotYet("unhealthy")

    def etcd_members(self, address):
        return [EtcdMember(name, name, name, False) for name in self.members]

    def etcd_remove(self, address, member):
        self.members.remove(member.name)

    def put(self, name, **changes):
        self.marks[name] = self.marks[name].model_copy(update=changes)


@pytest.fixture
def world(monkeypatch):
    def make(names="c1 c2 c3 w1 w2"):
        made = World(names)
        monkeypatch.setattr(safety, "distribution_of", lambda cluster: made)
        monkeypatch.setattr(safety, "Kube", lambda *_: made)
        monkeypatch.setattr(safety, "_ELECTION", 0)
        return made

    monkeypatch.setenv("PULUMI_COMMAND_STDOUT", "")
    return make


@pytest.fixture
def drain(monkeypatch):
    def run(name, edit, protect=False, **more):
        last = drain_step.Drained(node=node(name), shape=SHAPE, token="")
        monkeypatch.setenv("PULUMI_COMMAND_STDOUT", last.model_dump_json())
        shape = SHAPE.model_copy(update=edit)
        drain_step.drain(
            requests.Drain(cluster=CLUSTER, node=node(name, **more), shape=shape, stamp="", protect=protect)
        )

    return run


@pytest.fixture
def roster(monkeypatch):
    def run(names, version="v1.34.3", **generations):
        monkeypatch.setenv("PULUMI_COMMAND_STDOUT", "{}")
        versions = {"kubeletVersion": version}
        nodes = {
            name: requests.Wanted(stamp="old", generation=generations.get(name, 1), versions=versions)
            for name in names.split()
        }
        request = requests.Roster(cluster=CLUSTER, nodes=nodes, protect=False, releases=[], stamp="")
        return json.loads(roster_step.roster(request))["order"]

    return run


@pytest.mark.parametrize(
    ("names", "state", "name", "words"),
    [
        ("c1 c2 c3", {"dead": {"c3"}}, "c1", "while the control plane c3 is dead"),
        ("c1 c2 c3", {"sick": {"c3"}}, "c1", "etcd on c3 is not healthy"),
        ("c1 c2", {}, "c1", "etcd has two members"),
        ("c1 c2 c3", {"api": False}, "c1", "the Kubernetes API"),
        ("c1 w1 w2", {"api": False}, "w1", "the Kubernetes API"),
        ("c1 w1 w2", {"dead": {"w2"}}, "w1", "while w2 of its pool is dead"),
    ],
)
def test_a_node_that_is_needed_stays_up(world, drain, names, state, name, words):
    vars(cluster := world(names)).update(state)
    with pytest.raises(Stop, match=words):
        drain(name, LARGER)
    assert (cluster.done, cluster.cordoned) == ([], set())


@pytest.mark.parametrize("kind", "cw")
def test_one_at_a_time(world, drain, kind):
    cluster = world()
    drain(f"{kind}1", LARGER)
    with pytest.raises(Stop, match=f"{kind}1"):
        drain(f"{kind}2", LARGER)
    assert (cluster.done, cluster.cordoned) == ([f"drain {kind}1"], {f"{kind}1"})


def test_a_node_without_a_mark_is_gated_too(world, drain):
    cluster = world()
    cluster.marks["c1"], cluster.dead = None, {"c3"}
    with pytest.raises(Stop, match="c3 is dead"):
        drain("c1", LARGER)


def test_no_gate_blocks_a_repair(world, drain):
    cluster = world("c1 c2 c3 c4 c5 w1 w2")
    cluster.dead = {"c4", "c5", "w1", "w2"}
    drain("c4", LARGER)
    drain("w1", LARGER)
    assert (cluster.done, cluster.marks["c4"].stale_boot) == ([], "boot")


@pytest.mark.parametrize("api", [True, False])
@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"fixed": {"proxmox.vmId": "2"}}, "Put back proxmox.vmId: 1"),
        ({"disks": {}}, "Put back its d disk"),
        ({"disks": {"d": DISK.model_copy(update={"size": 1024})}}, "Put back its d disk"),
        ({"generation": 0}, "Keep `generation: 1`"),
        ({"generation": 2, "disks": {"d": DISK.model_copy(update={"place": "new"})}}, "its d disk|the Kubernetes API"),
    ],
)
def test_an_edit_that_the_preview_missed_erases_nothing(world, drain, edit, words, api):
    cluster = world()
    cluster.api, cluster.dead = api, {"c1"}
    with pytest.raises(Stop, match=words):
        drain("c1", edit)
    assert not cluster.done


def test_a_rebuild_leaves_first_and_cannot_be_undone(world, drain, roster):
    cluster = world()
    with pytest.raises(Stop, match="protect"):
        drain("c1", {"generation": 2}, protect=True)
    drain("c1", {"generation": 2})
    assert (cluster.done, cluster.members) == (["drain c1", "erase c1", "delete c1"], ["c2", "c3"])
    with pytest.raises(Stop, match="Keep `generation: 2`"):
        roster("c1 c2 c3 w1 w2")


def test_the_only_control_plane_is_never_erased(world, drain):
    cluster = world("c1 w1")
    with pytest.raises(Stop, match="the only control plane"):
        drain("c1", {"generation": 2})
    assert not cluster.done


def test_the_roster_clears_the_way_and_puts_repairs_first(world, roster):
    cluster = world("c1 c2 c3 c4 c5 c6 c7 w1 w2 w3")
    cluster.dead, cluster.sick = {"c5", "c7"}, {"c3"}
    cluster.put("w2", out=True, stale_boot="boot")
    cluster.put("w3", out=True)
    order = roster("c1 c2 c3 c4 c5 c6 c8 w1 w2", c5=2)
    assert order == ["c5", "c3", "c8", "w2", "c1", "c2", "c4", "c6", "w1"]
    assert (cluster.done, cluster.members) == (["delete c7"], ["c1", "c2", "c3", "c4", "c6"])
    assert cluster.marks["w3"].unwanted


@pytest.mark.parametrize(("version", "words"), [("v1.33.9", "Finish the upgrade"), ("v1.36.0", "Go to 1.35 first")])
def test_the_roster_compares_versions_with_the_live_nodes(world, roster, version, words):
    world()
    with pytest.raises(Stop, match=words):
        roster("c1 c2 c3 w1 w2", version)


def test_only_our_own_cordon_is_lifted(world, roster):
    cluster = world()
    cluster.cordoned = {"w1"}
    for name in ("w1", "w2"):
        safety.Live(CLUSTER).note(name, cordon=True)
    roster("c1 c2 c3 w1 w2")
    assert cluster.cordoned == {"w1"}
