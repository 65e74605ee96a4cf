"""One cluster of either distribution, and the moves that the day-two stories share."""

import json
import re
from contextlib import contextmanager

import yaml

UP = "pulumi up --yes --skip-preview"
# Each distribution's versions, a minor apart.
VERSIONS = {
    "talos": [
        {"version": "v1.11.6", "kubernetesVersion": "v1.29.9"},  # Talos 1.12 cannot run this Kubernetes,
        {"version": "v1.11.6", "kubernetesVersion": "v1.34.3"},  # and Talos 1.11 not the one after this.
    ],
    "k3s": [{"version": "v1.29.9+k3s1"}, {"version": "v1.34.3+k3s1"}],
}
_WRITER = """
trap 'exit' TERM
for n in $(seq 100000); do
  kubectl --kubeconfig writer --request-timeout=2s create configmap w$BASHPID-$n -o name >> acknowledged || true
  sleep 1
done
"""


def stack(distribution, platform, control, workers, old=False):
    source = {"proxmox": {"hosts": ["pve1", "pve2"]}, "libvirt": {}, "existing": None}[platform]
    if distribution == "k3s" and source is not None:
        source |= {"template": "debian"} if platform == "proxmox" else {"image": "https://example.com/debian.qcow2"}
    pool = {"platform": platform} | ({"installDisk": "/dev/sda"} if (distribution, source) == ("talos", None) else {})
    config = {
        "name": "live",
        distribution: VERSIONS[distribution][0 if old else 1],
        "network": {"cidr": "192.0.2.0/24", "gateway": "192.0.2.1", "vip": "192.0.2.10"},
        **({} if source is None else {platform: source}),
        "pools": {
            "control": pool | {"role": "controlplane", "count": control, "firstAddress": "192.0.2.11"},
            "worker": pool | {"count": workers, "firstAddress": "192.0.2.21"},
        },
        "addons": {"cilium": {"version": "1.18.12"}},
    }
    return yaml.safe_dump({"config": {f"boatyard:{key}": value for key, value in config.items()}})


def raise_minor(config):
    """Talos and Kubernetes in one edit, or k3s. Returns the new Kubernetes version."""
    if "talos" in config:
        minor = int(config["talos"]["kubernetesVersion"].split(".")[1])
        config["talos"] |= {"version": "v1.12.6", "kubernetesVersion": f"v1.{minor + 1}.1"}
        return config["talos"]["kubernetesVersion"]
    config["k3s"]["version"] = f"v1.{int(config['k3s']['version'].split('.')[1]) + 1}.1+k3s1"
    return config["k3s"]["version"]


def needs_restart(config, pool, value):
    """A setting that neither distribution can take live."""
    if "talos" in config:
        config["pools"][pool]["talos"] = {"patches": [{"machine": {"env": {"NEEDS": value}}}]}
    else:
        config["pools"][pool]["k3s"] = {"config": {"pause-image": value}}


def node(config, name):
    return config["pools"][name.rpartition("-")[0]].setdefault("nodes", {}).setdefault(name, {})


def stopped(events):
    """The machines whose nodes the product took down, in order."""
    names = [event["machine"] for event in events if event["event"] == "off" and event["cause"] != "lab"]
    return [name for index, name in enumerate(names) if names[index - 1 : index] != [name]]


def erased(events):
    """The machines that booted with nothing on them."""
    return {event["machine"] for event in events if event["event"] == "maintenance" or event.get("new")}


class Cluster:
    def __init__(self, lab, first=lambda cluster: None):
        """`first` may have its own tries at the first build."""
        self.lab, self.before, self.cordoned = lab, lab.inventory(), set()
        first(self)
        lab.up()
        lab.kubectl("create secret generic old --from-literal=a=b")
        self.uid = self._uid()
        lab.run("cp Pulumi.lab.yaml applied.yaml; touch acknowledged; cp kubeconfig writer")
        lab.run("cat > writer.sh; bash writer.sh >/dev/null 2>&1 & echo $! > writer.pid", _WRITER)

    def _uid(self):
        return self.lab.kubectl("get namespace kube-system -o jsonpath={.metadata.uid}")

    @contextmanager
    def step(self, expected=None):
        """An edit, then `up` and every check. `events` has what the machines did, and `expected` is each action."""
        with self.lab.edit() as config:
            yield config
        self.apply(expected)

    def apply(self, expected=None, flags=""):
        lab = self.lab
        with lab.watching() as self.events:
            shown = lab.run(f"{UP} {flags}")
        if expected is not None:
            report = json.loads(lab.run("boatyard check --format json --against applied.yaml Pulumi.lab.yaml"))
            assert {change["node"]: change["action"] for change in report["changes"]} == expected
            lines = {f"{c['node'] or 'cluster'}: {c['action']} ({c['reason']})" for c in report["changes"]}
            assert set(re.findall(r"(?m)^    (\S+: \w+ \(.*\))$", shown)) == lines
        lab.run("cp Pulumi.lab.yaml applied.yaml")
        self.check()

    def check(self):
        """The cluster is the declared one, and still the same one."""
        lab = self.lab
        declared = json.loads(lab.run("boatyard check --format json Pulumi.lab.yaml"))["nodes"]
        control = {found["name"]: found["address"] for found in declared if found["role"] == "controlplane"}
        # The VIP may still be moving.
        lab.run("until kubectl --kubeconfig kubeconfig --request-timeout=2s get --raw=/readyz; do sleep 1; done")
        assert lab.ready(self.cordoned) == {found["name"] for found in declared}
        assert lab.etcd_members(next(iter(control.values()))) == set(control)
        assert self._uid() == self.uid
        assert lab.kubectl("get secret old -o jsonpath={.data.a}") == "Yg=="
        acknowledged = set(lab.run("cat acknowledged").split())
        assert acknowledged <= set(lab.kubectl("get configmaps -o name").split())
        self.writes = len(acknowledged)
        lab.settled()

    @contextmanager
    def refused(self, words, command=UP):
        """An edit that fails with `words`, disturbs no machine, and is taken back."""
        with self.lab.trial(), self.lab.watching() as events:
            with self.lab.edit() as config:
                yield config
            assert words in self.lab.fails(command)
        assert not stopped(events)

    def kill(self, name):
        """Cut its power, and wait until Kubernetes has noticed."""
        self.lab.run(f"lab off {name}")
        self.await_condition(name, "Unknown")

    def interrupt(self, when, signal="KILL"):
        """Start `up`, and end it once the shell condition `when` holds. KILL takes its plugins and steps too."""
        lab = self.lab
        lab.run(f"rm -f ended; set -m; ({UP} || true; touch ended) > up.log 2>&1 &")
        lab.run(f"until {when} || test -e ended; do sleep 0.1; done")
        # The lab has a process namespace of its own, so these are ours.
        victims = "[/]pulumi|[b]oatyard[.]steps|[c]ommand_plugin" if signal == "KILL" else "real[/]pulumi up"
        landed = lab.attempt(f"pkill -{signal} -f '{victims}'")[0] == 0
        lab.run("until test -e ended; do sleep 0.2; done")
        lab.run("pulumi cancel --yes")
        return landed

    def await_condition(self, name, status):
        wait = f"wait --for=condition=Ready={status} node/{name} --request-timeout=3s --timeout=3s"
        self.lab.run(f"until kubectl --kubeconfig kubeconfig {wait}; do sleep 1; done")

    def versions(self):
        return {name: found["status"]["nodeInfo"]["kubeletVersion"] for name, found in self.lab.nodes().items()}

    def end(self):
        assert self.writes > 10
        self.lab.run("kill $(cat writer.pid)")
        self.lab.destroy(leaves=self.before)
