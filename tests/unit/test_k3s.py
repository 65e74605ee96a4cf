"""What is written for k3s, offline."""

import json
import subprocess
from pathlib import Path

import pytest
import toolchain
import yaml

from boatyard.config import k3s_keys
from boatyard.steps import ssh

ROOT = Path(__file__).parents[2]
K3S = {"talos": ..., "k3s": {"version": "v1.34.3+k3s1"}, "proxmox.template": "debian"}
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGqvMQGLDMv17/SctdSrIM5oBci1HmswVrNhQKLyi990 a b"


def test_a_server_and_an_agent(render):
    edits = K3S | {
        "network.apiSans": "api.example.com",
        "pools.w.labels": {"node-role.kubernetes.io/worker": "", "a": 1},
        "pools.w.taints": "b=c:NoExecute",
        "k3s.config": {"kubelet-arg": ["max-pods=50"], "v": 2},
        "k3s.serverConfig": {"etcd-snapshot-name": "1e3", "etcd-s3-region": "no"},
        "pools.w.k3s.config": {"v": 4},
    }
    text = render(edits, "cp-1")
    server, agent = yaml.safe_load(text), yaml.safe_load(render(edits, "w-2"))
    assert '"1e3"' in text
    assert ("::server:" in server.pop("token"), "::node:" in agent.pop("token")) == (True, True)
    assert len(server.pop("agent-token")) == 64
    shared = {"server": "https://192.0.2.10:6443", "kubelet-arg": ["max-pods=50"]}
    assert agent == shared | {
        "node-name": "w-2",
        "node-ip": "192.0.2.22",
        "node-label": ["a=1"],
        "node-taint": ["b=c:NoExecute"],
        "v": 4,
    }
    assert server == shared | {
        "node-name": "cp-1",
        "node-ip": "192.0.2.11",
        "node-taint": ["node-role.kubernetes.io/control-plane:NoSchedule"],
        "tls-san": ["192.0.2.10", "api.example.com"],
        "cluster-cidr": "10.244.0.0/16",
        "service-cidr": "10.96.0.0/12",
        "cluster-domain": "cluster.local",
        "secrets-encryption": True,
        "flannel-backend": "none",
        "disable-network-policy": True,
        "disable-kube-proxy": True,
        "etcd-snapshot-name": "1e3",
        "etcd-s3-region": "no",
        "v": 2,
    }


def test_dual_stack_follows_the_order_of_the_ranges(render):
    edits = K3S | {
        "addons": ...,
        "network.cni": "flannel",
        "network.cidr": ["192.0.2.0/24", "2001:db8::/64"],
        "network.podCidr": ["fd00:1::/56", "10.244.0.0/16"],
        "network.serviceCidr": ["fd00:2::/112", "10.96.0.0/12"],
        "pools.cp.firstAddress": ["192.0.2.11", "2001:db8::11"],
        "pools.w.firstAddress": ...,
    }
    server = yaml.safe_load(render(edits, "cp-2"))
    assert (server["node-ip"], server["cluster-cidr"]) == ("2001:db8::12,192.0.2.12", "fd00:1::/56,10.244.0.0/16")
    assert server["flannel-ipv6-masq"] is True
    assert not server.keys() & {"flannel-backend", "disable-kube-proxy"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("1.34.3+k3s1", "v1.34.3+k3s1"), (" V1.34.3-K3S1", "v1.34.3+k3s1"), ("Stable", "stable"), (1.34, "v1.34")],
)
def test_versions_as_typed(spec, typed, meant):
    assert spec(K3S | {"k3s.version": typed}).k3s.version == meant


@pytest.mark.parametrize("mode", [0o400, 0o440, 0o444, 0o600, 0o640, 0o644, 0o660, 0o664, 0o666])
def test_modes_as_typed(spec, mode):
    assert {spec({"kubeconfigMode": typed}).kubeconfig_mode for typed in (mode, f"{mode:o}", f"0{mode:o}")} == {
        f"0{mode:o}"
    }


def test_keys_as_pasted(spec, check):
    assert spec({"ssh.authorizedKeys": f"{KEY}\r\n\r\n  {KEY}\n"}).ssh.authorized_keys == (KEY, KEY)
    pasted = "\ufeff" + ssh.new_key().replace("\n", " \r\n  ")
    assert not check(K3S | {"ssh.privateKey": pasted})["errors"]
    assert "PRIVATE" not in json.dumps(check(K3S | {"ssh.authorizedKeys": pasted}))


def test_the_known_keys_are_those_of_k3s():
    if not (file := ROOT.parent / "shared/data/nodes/k3s-flags.json").exists():
        pytest.skip("../shared is not beside this checkout")
    flags = json.loads(file.read_text())["keys"]
    named = {
        column: {flag["key"] for flag in flags if flag[column]}
        for column in ("server", "agent", "must_match_on_servers")
    }
    assert (named["server"], named["agent"]) == (k3s_keys.SERVER, k3s_keys.AGENT)
    assert named["must_match_on_servers"] - k3s_keys.OWNED.keys() == k3s_keys.CRITICAL


def test_the_shell_scripts_pass_shellcheck():
    scripts = [
        *ROOT.glob("components/**/*.sh"),
        *ROOT.glob("tests/lab/bin/*"),
        ROOT / "tests/lab/run",
        ROOT / ".ci/run",
    ]
    done = subprocess.run([toolchain.conda("shellcheck=0.10") / "shellcheck", *scripts], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
