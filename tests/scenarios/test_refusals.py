"""Bad input and failed runs: nothing is made, nothing is taken over, and no secret gets out."""

import json

import pytest

CANARIES = ("canary-registry-7f3a91", "canary-helm-value-55c2", "canary-mirror-0d17be", "canary-vm-notes-93e4")
STACK = f"""
config:
  boatyard:name: vault
  boatyard:talos:
    version: v1.12.6
    kubernetesVersion: v1.34.3
    patches:
      - machine:
          registries:
            config:
              registry.example.com: {{auth: {{username: ci, password: {{secure: {CANARIES[0]}}}}}}}
  boatyard:network:
    cidr: 192.0.2.0/24
    gateway: 192.0.2.1
    mirrors: {{docker.io: [{{secure: "https://ci:{CANARIES[2]}@mirror.example.com"}}]}}
  boatyard:proxmox:
    endpoint: https://pve.example.com:8006
    apiToken: {{secure: "v1:the lab puts its own token here"}}
    hosts: [pve]
    vm: {{description: {{secure: {CANARIES[3]}}}}}
  boatyard:pools:
    control: {{role: controlplane, count: 1, firstAddress: 192.0.2.11, proxmox: {{firstVmId: 200}}}}
    worker: {{count: 1, firstAddress: 192.0.2.21}}
  boatyard:addons:
    cilium: {{version: 1.18.12, values: {{bgpToken: {{secure: {CANARIES[1]}}}}}}}
"""


def test_faults_failures_and_secrets(start):
    lab = start(STACK)
    before, shown = lab.inventory(), []
    lab.run("cat >> /run/lab/secrets", "".join(f"{canary}\n" for canary in CANARIES))

    # `check` and preview give the same faults, all at once.
    with lab.trial():
        with lab.edit() as config:
            config["netwrok"] = {}
            config["network"]["podCidr"] = "192.0.0.0/16"
            config["pools"]["worker"] |= {"memory": "4GB", "firstAddress": "192.0.2.11", "labels": {"a b": 1}}
            config["talos"]["patches"].append({"machine": {"sysclts": {"a": "b"}}})
            config["proxmox"]["vm"]["vmId"] = 5
        errors = json.loads(lab.fails("boatyard check --format json Pulumi.lab.yaml"))["errors"]
        assert len(errors) == 7
        shown.append(lab.fails("pulumi preview"))
        for error in errors:
            assert f"{error['path']}: {error['message']}" in shown[-1]
        shown.append(lab.fails("pulumi up --yes --skip-preview"))
        assert not lab.lines("lab steps")

    # talosctl quotes what it refuses.
    with lab.trial():
        with lab.edit() as config:
            auth = config["talos"]["patches"][0]["machine"]["registries"]["config"]["registry.example.com"]
            config["talos"]["patches"] += [{"machine": {"install": {"wipe": auth["auth"]["password"]}, "typo": auth}}]
        shown.append(lab.fails("pulumi preview"))
        assert "talos.patches[1]: talosctl refuses it" in shown[-1]
        assert "canary" not in shown[-1]

    lab.run("mkdir old; cat > old/talosctl; chmod +x old/talosctl", "#!/bin/sh\necho Talos v1.8.4")
    assert "talosctl v1.8.4 is too old. Install talosctl 1.12" in lab.fails("PATH=$PWD/old:$PATH pulumi preview")

    # P9: another cluster's VM is refused before any VM is made, and one that is no cluster's in the preview.
    lab.proxmox("/nodes/pve/qemu", "-dvmid=300", "-dname=vault-control-1", "-dtags=boatyard-0badc0de")
    before.add("vm 300 vault-control-1 on pve")
    assert "did not make them: vault-control-1 (300 on pve)" in lab.fails("pulumi up --yes")
    with lab.trial():
        with lab.edit() as config:
            config["pools"]["control"] |= {"namePrefix": "c", "proxmox": {"firstVmId": 9999}}
        shown.append(lab.fails("pulumi preview"))
        assert "pools.control.proxmox.firstVmId: c1 wants the VM id 9999" in shown[-1]
    assert lab.inventory() == before
    lab.run("pulumi destroy --yes --skip-preview")
    assert lab.inventory() == before
    lab.proxmox("/nodes/pve/qemu/300", "-XDELETE")
    before.remove("vm 300 vault-control-1 on pve")

    # A first build that fails in a step, with the keys and the patches on its stdin.
    with lab.trial():
        with lab.edit() as config:
            config["pools"]["worker"] |= {"bootTimeout": "8s", "talos": {"patches": [_NO_NETWORK]}}
        shown.append(lab.fails("pulumi up --yes --skip-preview"))
        assert "worker-1: gave up waiting for" in shown[-1]
    lab.run("lab erase worker-1")

    # There is no record yet, so only the live cluster can refuse an edit that would erase the control plane.
    with lab.trial():
        with lab.edit() as config:
            config["pools"]["control"]["proxmox"]["firstVmId"] = 201
        assert "Put back proxmox.vmId: 200" in lab.fails("pulumi up --yes --skip-preview")
        lab.run("lab off control-1")
        assert "no API says whether it holds a cluster" in lab.fails("pulumi up --yes --skip-preview")
        lab.run("lab on control-1")
        assert "vm 200 vault-control-1 on pve" in lab.inventory()

    shown.append(lab.up())
    assert lab.ready() == {"control-1", "worker-1"}
    assert CANARIES[0] in lab.run("cat /run/lab/logs/worker-1.yaml")
    assert CANARIES[1] in lab.run("pulumi stack export --show-secrets")
    shown += [lab.run("pulumi stack export"), lab.run("pulumi preview --diff --show-sames --expect-no-changes")]
    assert not [text for text in shown if "canary" in text]
    lab.settled()
    lab.destroy(leaves=before)


_NO_NETWORK = {
    "machine": {"network": {"interfaces": [{"deviceSelector": {"physical": True}, "addresses": ["198.51.100.9/24"]}]}}
}


def test_lab_verify_trips_on_each_rule(start):
    lab = start("""
        config:
          boatyard:name: trip
          boatyard:talos: {version: v1.12.6, kubernetesVersion: v1.34.3}
          boatyard:network: {cidr: 192.0.2.0/24, gateway: 192.0.2.1, endpoint: 192.0.2.11, cni: flannel}
          boatyard:proxmox: {hosts: [pve]}
          boatyard:pools:
            control: {role: controlplane, count: 2, firstAddress: 192.0.2.11, proxmox: {firstVmId: 101}}
            worker: {count: 2, firstAddress: 192.0.2.21, proxmox: {firstVmId: 201}}
        """)
    lab.up()
    lab.run("lab verify")

    lab.proxmox("/nodes/pve/qemu/201/status/stop", "-XPOST")
    assert lab.fails("lab verify") == "P4: worker-1 went down undrained (hypervisor)\n"
    lab.kubectl("drain worker-2")
    lab.proxmox("/nodes/pve/qemu/202/status/stop", "-XPOST")
    assert lab.fails("lab verify").splitlines()[1:] == ["P4: worker-2 went down while worker-1 was down"]

    lab.kubectl("drain control-2")
    lab.proxmox("/nodes/pve/qemu/102/status/stop", "-XPOST")
    assert lab.fails("lab verify").splitlines()[2:] == ["P4: etcd lost its quorum when control-2 went down"]

    lab.run("cp /run/lab/logs/control-1.yaml config.yaml; lab erase control-1")
    lab.run("until talosctl apply-config -i -n 192.0.2.11 -f config.yaml; do sleep 0.5; done")
    lab.talosctl("config info")
    lab.run("until talosctl --talosconfig talosconfig -e 192.0.2.11 -n 192.0.2.11 bootstrap; do sleep 0.5; done")
    assert "P5: the cluster was founded 2 times" in lab.fails("lab verify")

    assert "P8" not in lab.fails("lab verify")
    token = "$(awk '/token:/ {print $2; exit}' config.yaml)"
    for place, leak in {
        "process list": f"kubectl version --client --token {token}",
        "web server": f"curl -s --data-binary @<(echo {token}) https://factory.talos.dev/",
        "output of up": f"echo \"pulumi.warn('{token}')\" >> __main__.py; pulumi up --yes --skip-preview",
        "state file": f"echo \"pulumi.export('a', '{token}')\" >> __main__.py; pulumi up --yes --skip-preview",
    }.items():
        assert f"P8: a secret is in the {place}" not in lab.fails("lab verify")
        lab.run(leak)
        assert f"P8: a secret is in the {place}" in lab.fails("lab verify")


@pytest.mark.parametrize("text", ["config: [\n", "config:\n  boatyard:name: empty\n"])
def test_the_lab_runs_any_file_and_passes_the_status_on(start, text):
    lab = start(text)
    assert "error" in lab.fails("pulumi preview")
    assert lab.run("ip route show default") == ""
