"""Machines that Boatyard did not make: it only ever erases what it was told to."""

import json

import pytest


@pytest.mark.long
def test_life_of_existing_machines(start):
    lab = start("examples/existing-machines.yaml")

    with lab.trial():
        with lab.edit() as config:
            config["pools"]["control"]["nodes"]["oak"]["installDisk"] = "/dev/sda"
        assert "oak has no disk /dev/sda. Pick one of its disks: /dev/sdz" in lab.fails("pulumi up --yes")
    with lab.trial():
        lab.run("lab off oak")
        with lab.edit() as config:
            config["pools"]["control"]["bootTimeout"] = "2s"
        assert "oak: gave up waiting for the Talos API after 2s. Last seen: 192.0.2.11" in lab.fails("pulumi up --yes")
        lab.run("lab on oak")
    with lab.trial():
        with lab.edit() as config:
            config["pools"]["control"]["nodes"]["oak"] |= {"mac": "02:00:00:00:00:99", "bootTimeout": "3s"}
        assert "192.0.2.11 is another machine" in lab.fails("pulumi up --yes --skip-preview")
    assert not lab.events("configured")

    # Talos boots without a data disk that it cannot use, so only reading it back tells.
    with lab.trial():
        with lab.edit() as config:
            volume = {"apiVersion": "v1alpha1", "kind": "UserVolumeConfig", "name": "media"}
            volume["provisioning"] = {"diskSelector": {"match": "disk.dev_path == '/dev/sdq'"}, "minSize": "1GiB"}
            config["pools"]["worker"] |= {"bootTimeout": "12s", "talos": {"patches": [volume]}}
        assert "its data disk media is not ready: no disks matched" in lab.fails("pulumi up --yes --skip-preview")
    lab.run("lab erase elm")

    lab.up()
    assert lab.ready() == {"oak", "elm"}
    assert lab.nodes()["elm"]["metadata"]["labels"]["example.net/media"] == "true"
    assert {e["machine"]: e["disk"] for e in lab.events("installed")} == {"oak": "/dev/nvme0n1", "elm": "/dev/sdy"}
    assert [event["mountpoint"] for event in lab.events("mounted")] == ["/var/mnt/media"]
    lab.settled()

    # Another stack that names the same machines gets no further than looking, and its destroy leaves them alone.
    other = "cp -a . ../other; cd ../other"
    with lab.watching() as events:
        lab.run(f"{other}; grep -v encryptionsalt Pulumi.lab.yaml > Pulumi.other.yaml; pulumi stack init other")
        for pool in ("control", "worker"):
            lab.run(f"cd ../other; pulumi config set --path pools.{pool}.bootTimeout 2s")
        assert "does not take this cluster's keys" in lab.fails("cd ../other; pulumi up --yes --skip-preview")
        lab.run("cd ../other; pulumi destroy --yes --skip-preview")
    assert not events

    # Nor is a node of our own erased because it now has the address of one that leaves.
    assert "192.0.2.11 answers as oak" in lab.run(
        f"{lab.step('shelf-elm-machine', 'release', address='192.0.2.11', boot_timeout=2)} 2>&1"
    )
    assert not lab.events("reset")

    # A machine that is off does not block a destroy. The other goes back to maintenance mode.
    lab.run("lab off elm")
    assert "elm may still hold the cluster's data" in lab.run("pulumi destroy --yes --skip-preview")
    assert [(e["machine"], e["wiped"]) for e in lab.events("reset")] == [("oak", ["STATE", "EPHEMERAL"])]
    status = lab.run("until talosctl get machinestatus -i -n 192.0.2.11 -o json; do sleep 0.5; done")
    assert json.loads(status)["spec"]["stage"] == "maintenance"
    lab.run("lab verify")


@pytest.mark.long
def test_a_machine_that_has_talos_installs_nothing(start):
    """What it runs is read back, and upgraded if it can be."""
    lab = start("examples/existing-machines.yaml")
    with lab.edit() as config:
        del config["pools"]["worker"]
    lab.up()
    lab.run("pulumi destroy --yes --skip-preview")
    with lab.edit() as config:
        config["talos"] = {"version": "v1.9.6", "kubernetesVersion": "v1.32.1"}
    assert "it runs Talos v1.10.6, but the stack says v1.9.6" in lab.fails("pulumi up --yes --skip-preview")
    lab.run("pulumi destroy --yes --skip-preview")
    with lab.edit() as config:
        config["talos"] |= {"version": "v1.10.9", "extensions": ["iscsi-tools"]}
    lab.up()
    booted = lab.events("booted")[-1]
    assert (booted["version"], booted["extensions"]) == ("v1.10.9", ["siderolabs/iscsi-tools"])
    lab.settled()
