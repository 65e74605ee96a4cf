"""What nodes are given, as the real talosctl judges it."""

import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from boatyard.cli import main
from boatyard.config.block import merge
from boatyard.plan import make_plan
from boatyard.plan.record import Record
from boatyard.render import cilium, factory, libvirt
from boatyard.steps import tools

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
STACKS = [
    *sorted(ROOT.glob("Pulumi.*.yaml")),
    *sorted({*ROOT.glob("examples/*.yaml")} - {*ROOT.glob("examples/k3s-*")}),
]
STACKS += [SHARED / f"stacks/talos-{name}.yaml" for name in ("libvirt", "mixed", "proxmox")]


def documents(config):
    main_document, *others = yaml.safe_load_all(config)
    return main_document["machine"], main_document["cluster"], {other["kind"]: other for other in others}


@pytest.mark.parametrize("version", ["v1.9.3", "v1.10.6", "v1.11.6", "v1.12.6"])
@pytest.mark.parametrize("stack", STACKS, ids=lambda path: path.name)
def test_strict_validation_accepts_every_node(check, render, stack, version):
    if not stack.exists():
        pytest.skip("../shared is not beside this checkout")
    content = yaml.safe_load(stack.read_text())
    content["config"]["boatyard:talos"] |= {"version": version, "kubernetesVersion": "v1.32.1"}
    nodes = check(yaml.safe_dump(content))["nodes"]
    assert nodes
    for node in nodes:
        config = render(yaml.safe_dump(content), node["name"])
        command = [tools.find("talosctl"), "validate", "--strict", "--mode=metal", "--config=/dev/stdin"]
        assert "is valid" in subprocess.run(command, input=config, capture_output=True, text=True, check=True).stdout
        machine, _, extra = documents(config)
        named = extra["HostnameConfig"] if version == "v1.12.6" else machine["network"]
        assert named["hostname"].partition(".")[0] == node["name"]
        # Validation passes any document for any version, but a node does not.
        assert version == "v1.12.6" or extra.keys() <= ({"UserVolumeConfig"} if version != "v1.9.3" else set())


def test_a_control_plane(render):
    edits = {
        "network.endpoint": "k8s.example.com",
        "network.apiSans": ["API.example.com"],
        "network.domain": "example.com",
        "network.nameservers": ["192.0.2.53"],
        "network.ntpServers": ["ntp.example.com"],
        "network.podCidr": "10.11.0.0/16",
        "network.serviceCidr": "10.12.0.0/16",
        "network.clusterDomain": "k8s.internal",
        "network.mirrors": {"docker.io": "https://mirror.example.com"},
        "pools.cp.nodes.cp-2.mac": "52-54-00-AA-BB-CC",
        "talos.patches": [{"machine": {"sysctls": {"a": "1", "b": "1"}}}],
        "pools.cp.talos.patches": ["machine: {sysctls: {b: '2'}}"],
    }
    machine, cluster, extra = documents(render(edits, "cp-2"))
    assert machine["network"] == {
        "interfaces": [
            {
                "deviceSelector": {"hardwareAddr": "52:54:00:aa:bb:cc"},
                "addresses": ["192.0.2.12/24"],
                "routes": [{"network": "0.0.0.0/0", "gateway": "192.0.2.1"}],
                "dhcp": False,
                "vip": {"ip": "192.0.2.10"},
            }
        ],
        "nameservers": ["192.0.2.53"],
    }
    assert extra["HostnameConfig"]["hostname"] == "cp-2.example.com"
    assert (machine["time"], machine["sysctls"]) == ({"servers": ["ntp.example.com"]}, {"a": "1", "b": "2"})
    assert machine["registries"] == {"mirrors": {"docker.io": {"endpoints": ["https://mirror.example.com"]}}}
    assert machine["kubelet"]["image"].endswith(":v1.34.3")
    assert cluster["controlPlane"]["endpoint"] == "https://k8s.example.com:6443"
    assert set(cluster["apiServer"]["certSANs"]) == {"192.0.2.10", "k8s.example.com", "api.example.com"}
    assert cluster["network"] == {
        "cni": {"name": "none"},
        "dnsDomain": "k8s.internal",
        "podSubnets": ["10.11.0.0/16"],
        "serviceSubnets": ["10.12.0.0/16"],
    }
    assert (cluster["proxy"]["disabled"], cluster["allowSchedulingOnControlPlanes"]) == (True, False)


def test_a_worker_on_dhcp(render):
    labels = {"node-role.kubernetes.io/worker": "", "example.com/a": "b"}
    edits = {"pools.w.firstAddress": ..., "pools.w.labels": labels, "pools.w.taints": ["a=b:noschedule"]}
    machine, _, _ = documents(render(edits | {"pools.w.gpu": "nvidia", "pools.w.proxmox.pciMappings": "gpu"}, "w-1"))
    assert machine["network"]["interfaces"] == [{"deviceSelector": {"physical": True}, "dhcp": True}]
    assert machine["nodeLabels"] == {"example.com/a": "b", "nvidia.com/gpu.present": "true"}
    assert machine["kubelet"]["extraConfig"]["registerWithTaints"] == [
        {"key": "a", "value": "b", "effect": "NoSchedule"}
    ]
    assert {"name": "nvidia_uvm"} in machine["kernel"]["modules"]


def test_a_selector_leaves_no_default_disk(render):
    pool = {"platform": "existing", "nodes": {"nuc": {"address": "192.0.2.50", "installDisk": {"serial": "1234"}}}}
    install = documents(render({"pools.m": pool}, "nuc"))[0]["install"]
    assert (install.get("disk"), install["diskSelector"]) == (None, {"serial": "1234"})
    assert install["image"].startswith("factory.talos.dev/metal-installer/376567988a")


def test_talos_1_9_is_told_what_later_versions_find_themselves(render):
    edits = {"talos.version": "1.9.6", "talos.kubernetesVersion": "1.32.1", "talos.kernelArgs": ["noapic"]}
    machine, _, _ = documents(render(edits | {"proxmox.iso": "factory", "pools.w.dataDisks.d.size": "5GiB"}, "w-1"))
    assert machine["install"]["extraKernelArgs"] == ["noapic"]
    assert machine["disks"][0]["device"] == "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_drive-scsi1"
    assert [mount["source"] for mount in machine["kubelet"]["extraMounts"]] == ["/var/mnt/d"]


def test_users_text_stays_text(render):
    texts = {"A": "$(reboot) `x` {{y}}", "B": "é\n\"'", "C": "1e3", "D": "0o17", "E": "off", "F": "null"}
    assert documents(render({"talos.patches": [{"machine": {"env": texts}}]}, "w-1"))[0]["env"] == texts
    path = "/pools/<a> & {b}/\"c'.qcow2"
    stylesheet = ElementTree.fromstring(libvirt.domain_stylesheet({"system": path}))
    assert stylesheet.find(".//source/*").text == path


def test_an_unknown_node(stack_file, capsys):
    assert main(["render", stack_file({}), "w1"]) == 1
    assert capsys.readouterr().err == "error: w1: is not a node of this stack. Did you mean 'w-1'?\n"


METAL = {"pools.w": {"platform": "existing", "count": 1, "firstAddress": "192.0.2.21", "installDisk": "/dev/sda"}}
STORAGE = {"talos.extensions": ["util-linux-tools", "siderolabs/iscsi-tools", "ISCSI-tools"]}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (METAL, "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"),
        (STORAGE, "88d1f7a5c4f1d3aba7df787c448c1d3d008ed29cfb34af53fa0df4336a56040b"),
        (STORAGE | {"pools.w.gpu": "nvidia"}, "c35d5bd14fd96abc839f9f44f5effd00c48f654edb8a42648f4b2eb6051d1dd6"),
        (
            METAL | {"talos.kernelArgs": ["noapic", "nolapic"]},
            "9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c",
        ),
    ],
)
def test_schematic_ids_are_the_factorys(spec, edits, expected):
    node = make_plan(spec(edits), Record())[0].nodes[-1]
    assert factory.schematic_id(node) == expected
    assert factory.installer(node).endswith(f"-installer/{expected}:v1.12.6")
    assert factory.image_url(node, "iso") == f"https://factory.talos.dev/image/{expected}/v1.12.6/nocloud-amd64.iso"


@pytest.mark.parametrize("version", ["1.17.0", "1.17.18", "1.18.12", "1.19.6"])
def test_cilium_knows_our_values(spec, version):
    file = SHARED / f"data/addons/cilium/values.schema.{version}.json"
    if not file.exists():
        pytest.skip("../shared is not beside this checkout")

    def known(values, schema):
        # The schema checks types only, so a misspelt key would pass it.
        for key, value in values.items():
            inner = schema["properties"][key]
            if isinstance(value, dict):
                known(value, inner)

    values = merge(merge(cilium.DEFAULTS, cilium.ON_TALOS), cilium.cluster_values(make_plan(spec({}), Record())[0]))
    jsonschema.validate(values, json.loads(file.read_text()))
    if version.startswith("1.17"):
        del values["kubeProxyReplacement"]  # Its templates read it, but its values.yaml has it commented out.
    known(values, json.loads(file.read_text()))
