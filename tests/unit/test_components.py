"""The wiring of programs that use the components themselves, under mocks. The lab checks behaviour."""

import json

import pulumi
import pulumi_kubernetes as kubernetes
import pytest

from boatyard import CiliumAddon, K3sCluster, TalosCluster
from boatyard.config.addons import Addon

STDOUT = {
    "anchor": {"id": "0123abcd", "keys": "", "contract": "1.12"},
    "roster": {"order": ["cp-1", "cp-2", "cp-3", "w-1", "w-2"], "members": []},
    "access": {kind: {"ca": "", "crt": "", "key": ""} for kind in ("kubernetes", "distribution")},
}


class Mocks(pulumi.runtime.Mocks):
    def __init__(self):
        self.made = []

    def new_resource(self, args):
        self.made.append(args)
        return args.name, args.inputs | {"stdout": json.dumps(STDOUT.get(args.name.rpartition("-")[2]))}

    def call(self, args):
        return {"vms": []}


def run(program):
    mocks = Mocks()

    def with_mocks():
        pulumi.runtime.set_mocks(mocks)
        program()

    pulumi.runtime.test(with_mocks)()
    return mocks.made


def test_two_clusters_live_in_one_program(spec):
    clusters = []
    login = {"proxmox.endpoint": "https://pve.example.com", "proxmox.apiToken": "token"}
    made = run(lambda: clusters.extend(TalosCluster(name, spec(login | {"name": name})) for name in ("east", "west")))
    names = [(resource.typ, resource.name) for resource in made if not resource.typ.endswith("Stack")]
    assert len(set(names)) == len(names)
    assert {name.partition("-")[0] for _, name in names} == {"east", "west"}
    assert (list(clusters[0].pools["w"].members), list(clusters[0].addons)) == (["w-1", "w-2"], ["cilium"])


def test_a_cluster_takes_only_its_own_distribution(spec):
    with pytest.raises(pulumi.RunError, match="A K3sCluster needs a spec with a `k3s` block"):
        run(lambda: K3sCluster("a", spec({})))


def test_a_spec_from_python_is_checked_too(spec):
    with pytest.raises(pulumi.RunError, match=r"network\.podCidr: .* overlaps"):
        run(lambda: TalosCluster("a", spec({"network.podCidr": "192.0.0.0/16"})))


@pytest.mark.parametrize(
    ("repository", "chart", "index"),
    [
        (None, "cilium", "https://helm.cilium.io"),
        ("https://charts.example.com", "cilium", "https://charts.example.com"),
        ("oci://registry.example.com/charts/", "oci://registry.example.com/charts/cilium", None),
        ("./cilium", "./cilium", None),
    ],
)
def test_cilium_works_alone(repository, chart, index):
    def program():
        addon = Addon(version="v1.18.12", repository=repository, values={"operator": {"replicas": 1}})
        provider = kubernetes.Provider("mine", kubeconfig="{}")
        CiliumAddon("net", addon, {"k8sServiceHost": "api"}, pulumi.ResourceOptions(provider=provider))

    (release,) = (resource for resource in run(program) if resource.typ.endswith("Release"))
    assert "::mine::" in release.provider
    assert (release.inputs["chart"], release.inputs.get("repositoryOpts", {}).get("repo")) == (chart, index)
    assert release.inputs["version"] == "1.18.12"
    assert release.inputs["values"]["operator"] == {"replicas": 1, "rollOutPods": True}
    assert release.inputs["values"]["k8sServiceHost"] == "api"
