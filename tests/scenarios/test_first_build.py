"""One `pulumi up` goes from nothing to Ready nodes, and one `pulumi destroy` back to nothing."""

import json

import pytest

from scenarios.checks import PLAIN, WORKER, assert_urns, build

CONTROL = {"labels": {"node-role.kubernetes.io/control-plane": ""}, "taints": {"node-role.kubernetes.io/control-plane"}}
STORAGE = {"labels": {"example.com/storage": "true"}, "taints": set()}
GPU = {"labels": {"nvidia.com/gpu.present": "true"}, "taints": {"nvidia.com/gpu"}}
WITH_STORAGE = "88d1f7a5c4f1d3aba7df787c448c1d3d008ed29cfb34af53fa0df4336a56040b"
WITH_NVIDIA = "c35d5bd14fd96abc839f9f44f5effd00c48f654edb8a42648f4b2eb6051d1dd6"


def test_dev_stack(start):
    lab = start("Pulumi.dev.yaml")
    before = build(lab, {"control-1": CONTROL, "worker-1": WORKER, "worker-2": WORKER})
    assert_urns(lab, "dev.urns")
    outputs = json.loads(lab.run("pulumi stack output --json"))
    assert outputs.pop("nodes")["worker-2"] == {"pool": "worker", "role": "worker", "address": "10.77.0.22"}
    assert outputs == {
        "name": "dev",
        "endpoint": "https://10.77.0.10:6443",
        "kubernetesVersion": "v1.34.3",
        "podCidr": "10.244.0.0/16",
        "serviceCidr": "10.96.0.0/12",
        **dict.fromkeys(("kubeconfig", "talosconfig", "record"), "[secret]"),
    }
    assert "Tag:         v1.12.6" in lab.talosctl("-n 10.77.0.21 version").partition("Server")[2]
    assert "10.77.0.22" in lab.run("busybox nslookup -type=a worker-2.dev.test 10.77.0.1")
    network = lab.run("virsh net-dumpxml dev")
    assert "name='worker-1' ip='10.77.0.21'" in network
    assert "<range start='10.77.0.138' end='10.77.0.254'/>" in network
    assert not lab.events("labels refused")
    lab.run("pulumi preview --refresh --expect-no-changes")
    lab.destroy(leaves=before)


@pytest.mark.long
def test_prod_stack(start):
    lab = start("Pulumi.prod.yaml")
    nodes = {f"control-{n}": CONTROL for n in "123"} | {f"worker-{n}": WORKER for n in "123"} | {"gpu-1": GPU}
    before = build(lab, nodes)
    assert_urns(lab, "prod.urns")
    assert lab.etcd_members("198.51.100.12") == {"control-1", "control-2", "control-3"}
    assert {f"vm 101{n} prod-control-{n} on pve{n}" for n in "123"} < lab.inventory()
    booted = {event["machine"]: event["schematic"] for event in lab.events("booted")}
    assert booted == dict.fromkeys(nodes, WITH_STORAGE) | {"gpu-1": WITH_NVIDIA}
    assert {(e["machine"], e["mountpoint"], e["size"]) for e in lab.events("mounted")} == {
        (f"worker-{n}", "/var/mnt/storage", 500 * 1024**3) for n in "123"
    }
    vm = lab.proxmox("/nodes/pve3/qemu/1051/config")
    assert (vm["bios"], vm["machine"], vm["cores"], vm["memory"]) == ("ovmf", "q35", 8, "32768")
    assert {"mapping=gpu", "pcie=1"} < set(vm["hostpci0"].split(","))
    assert "x86-64-v3" in vm["cpu"]

    # P5: asked to found again, with its own node blank and no API to ask, the step sees a peer and founds nothing.
    lab.run("lab off control-3; lab erase control-1")
    lab.run(lab.step("prod-found", "found"))
    assert [event["machine"] for event in lab.events("founded")] == ["control-1"]

    # No node needs to answer for a preview or a destroy.
    for name in nodes:
        lab.run(f"lab off {name}")
    lab.settled()
    lab.destroy(leaves=before)


@pytest.mark.long
def test_shared_libvirt_stack(start):
    lab = start("../shared/stacks/talos-libvirt.yaml")
    before = build(lab, {"control-1": CONTROL, "worker-1": PLAIN})
    assert lab.run("pulumi stack output loadBalancerRange") == "10.17.3.130-10.17.3.230\n"
    assert lab.run("pulumi stack output ingressDomain") == "example.test\n"
    lab.destroy(leaves=before)


@pytest.mark.long
def test_shared_mixed_stack(start):
    lab = start("../shared/stacks/talos-mixed.yaml")
    before = build(lab, {"ash": CONTROL, "birch": CONTROL, "cedar": CONTROL, "nuc": PLAIN})
    assert [(event["machine"], event["disk"]) for event in lab.events("installed")] == [("nuc", "/dev/nvme0n1")]
    assert "vm.nr_hugepages" in lab.talosctl("-n 203.0.113.20 get machineconfig -o yaml")
    lab.destroy(leaves=before)
    assert [event["machine"] for event in lab.events("reset")] == ["nuc"]


@pytest.mark.long
def test_shared_proxmox_stack(start):
    lab = start("../shared/stacks/talos-proxmox.yaml")
    nodes = {f"k8s-m{n}": CONTROL for n in "123"} | {f"k8s-w{n}": STORAGE for n in "123"} | {"k8s-g1": GPU}
    before = build(lab, nodes)
    assert {event["schematic"] for event in lab.events("booted")} == {WITH_STORAGE, WITH_NVIDIA}
    assert "vm 181 prod-k8s-g1 on gpu1" in lab.inventory()
    lab.destroy(leaves=before)


@pytest.mark.long
def test_proxmox_iso_example(start):
    lab = start("examples/proxmox-iso.yaml")
    before = build(lab, {"birch": CONTROL, "worker-1": PLAIN})
    installed = {event["machine"]: event for event in lab.events("installed")}
    assert installed["worker-1"]["links"] == ["/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_drive-scsi0"]
    assert [(event["mountpoint"], event["size"]) for event in lab.events("mounted")] == [("/var/mnt/scratch", 50 << 30)]
    birch, worker = (lab.nodes()[name] for name in ("birch", "worker-1"))
    assert [address["address"] for address in birch["status"]["addresses"]] == ["203.0.113.11", "2001:db8:1::11"]
    assert len(worker["spec"]["podCIDRs"]) == 2
    leased = json.loads(lab.run("pulumi stack output nodes --json"))["worker-1"]["address"]
    assert leased == worker["status"]["addresses"][0]["address"]
    vm = lab.proxmox("/nodes/pve1/qemu/311/config")
    assert (vm["scsihw"], vm["description"], vm["boot"]) == ("virtio-scsi-single", "Talos Linux", "order=scsi0;ide2")
    assert {"ssd=1", "iothread=1", "discard=on"} < set(vm["scsi0"].split(","))
    assert {"bridge=vmbr1", "tag=30", "firewall=1"} < set(vm["net0"].split(","))
    lab.destroy(leaves=before)


@pytest.mark.long
def test_libvirt_bridge_example(start):
    lab = start("examples/libvirt-bridge.yaml")

    # P9: a domain or a volume that has the name of our node is not ours.
    foreign = "<domain type='qemu'><name>solo-one</name><memory>1024</memory><os><type>hvm</type></os></domain>"
    lab.run("virsh define /dev/stdin; virsh vol-create-as vms solo-one.qcow2 1M", foreign)
    assert "it did not make them: solo-one" in lab.fails("pulumi up --yes --skip-preview")
    lab.destroy(leaves={"domain solo-one", "volume solo-one.qcow2", "volume talos-1.11.6.qcow2"})
    lab.run("virsh undefine solo-one; virsh vol-delete --pool vms solo-one.qcow2")

    before = build(lab, {"one": CONTROL | {"taints": set()}})
    assert before == {"volume talos-1.11.6.qcow2"}
    assert [(event["mountpoint"], event["disk"]) for event in lab.events("mounted")] == [("/var/mnt/data", "/dev/vdb")]
    assert "OVMF_CODE_4M.fd" in lab.run("virsh dumpxml solo-one")
    lab.destroy(leaves=before)


@pytest.mark.long
@pytest.mark.parametrize("network", ["", "network: lan"])
def test_libvirt_with_dhcp_and_no_cni(start, network):
    lab = start(f"""
        config:
          boatyard:name: lease
          boatyard:talos: {{version: v1.12.6, kubernetesVersion: v1.34.3}}
          boatyard:libvirt: {{image: "https://images.example.com/talos.qcow2", {network}}}
          boatyard:network: {{cidr: 10.9.0.0/24, gateway: 10.9.0.1, cni: none}}
          boatyard:pools:
            control: {{role: controlplane, count: 1}}
            worker: {{count: 1, firstAddress: 10.9.0.20}}
        """)
    before = lab.inventory()
    assert "Reserve its lease" in lab.up()
    addresses = {name: node["status"]["addresses"][0]["address"] for name, node in lab.nodes().items()}
    assert addresses["worker-1"] == "10.9.0.20"
    assert lab.run("pulumi stack output endpoint") == f"https://{addresses['control-1']}:6443\n"
    assert not lab.events("Ready")
    lab.settled()
    lab.destroy(leaves=before)
