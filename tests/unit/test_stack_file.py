"""A file as users save it is read as Pulumi reads it."""

import json
from pathlib import Path

import pytest
import yaml

from boatyard.cli import main
from boatyard.config.stackfile import read_stack_file

DEV = (Path(__file__).parents[2] / "Pulumi.dev.yaml").read_text()


@pytest.mark.parametrize(
    "saved",
    [
        DEV.replace("\n", "\r\n"),
        "\ufeff" + DEV,
        DEV.encode("utf-16"),
        f"---\n{DEV}...\n",
        DEV.replace("controlplane", "Control-Plane").replace("v1.12.6", "V1.12.6").replace("2GiB", "2 gib"),
        DEV.replace("10.77.0.21", "' 10.77.0.21 '").replace("count: 2", 'count: "2"').replace("v1.34.3", "1.34.3"),
        DEV.replace("boatyard:name", "name"),
        DEV.replace("    uri: qemu:///system\n", ""),
        DEV.replace("  boatyard:addons:\n    cilium:", '  boatyard:addons: \'{"cilium": {"version": "1.18.12"}}\' #'),
        DEV.replace("      count: 2\n", "      <<: {count: 2}\n      taints:\n      talos:\n      installDisk:\n"),
        f"encryptionsalt: v1:abc\n{DEV}  other:key: {{any: thing}}\n  other:token: {{secure: 'v1:x'}}\n",
    ],
)
def test_other_spellings_give_the_same_result(check, saved):
    assert check(saved) == check(DEV)


def test_scalars_arrive_as_pulumi_hands_them_over(stack_file):
    """The expected values are what Pulumi 3.125 gave a program for this file."""
    text = """config:
      bare: 1.30
      boatyard:blank:
      boatyard:map: {mac: 52:54:00:11:22:33, a: off, b: TRUE, c: 1.0, d: 0600, e: 089, f: 1_000, g: 1e3, 1.50: z,
                     h: ~, i: 2024-01-02}
    """
    config = read_stack_file(Path(stack_file(text)))
    assert (config["boatyard:bare"], config["boatyard:blank"]) == ("1.3", "")
    assert json.loads(config["boatyard:map"]) == {
        "mac": "52:54:00:11:22:33",
        "a": "off",
        "b": True,
        "c": 1,
        "d": 384,
        "e": 89,
        "f": 1000,
        "g": 1000,
        "1.5": "z",
        "h": None,
        "i": "2024-01-02 00:00:00 +0000 UTC",
    }


def test_numbers_and_booleans_are_label_values(render):
    config = render(DEV.replace('{node-role.kubernetes.io/worker: ""}', "{a: 1, b: true, c: off, d: }"), "worker-1")
    assert next(yaml.safe_load_all(config))["machine"]["nodeLabels"] == {"a": "1", "b": "true", "c": "off", "d": ""}


def test_encrypted_values_are_no_faults(check):
    secure = {"secure": "v1:abc"}
    edits = {"proxmox.apiToken": secure, "proxmox.endpoint": secure, "talos.secrets": secure, "network.vip": secure}
    report = check(edits | {"talos.patches": [secure, {"machine": {"env": {"KEY": secure}}}]})
    assert (len(report["nodes"]), report["errors"]) == (5, [])
    assert {warning["path"] for warning in report["warnings"]} == {
        "proxmox.endpoint",
        "network.vip",
        "talos.patches[0]",
    }


def test_a_misspelt_namespace(check):
    (error,) = check(f"{DEV}  Boatyard:protect: true\n")["errors"]
    assert "Did you mean 'boatyard:protect'?" in error["message"]


def test_a_patch_file_may_be_saved_on_windows(render, tmp_path):
    (tmp_path / "patch.yaml").write_bytes(
        "\ufeffmachine:\r\n  env:\r\n    NAME: off\r\n    PIN: 0123\r\n    V: 1.30\r\n---\r\n".encode()
    )
    config = render({"talos.patches": "@patch.yaml"}, "w-1")
    assert next(yaml.safe_load_all(config))["machine"]["env"] == {"NAME": "off", "PIN": "0123", "V": "1.30"}


BOMB = "a0: &a0 [xxxxxxxx]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        ("", "has no `config:` block"),
        ("- a list", "has no `config:` block"),
        (DEV.replace("  boatyard:addons:\n  ", "boatyard:addons:\n"), "outside `config:`"),
        (DEV.replace("    vip:", "\tvip:"), "is not valid YAML at line 12"),
        (DEV.replace("    vip:", "    cidr: x\n    vip:"), "repeats the key 'cidr' at line 12"),
        (f"{DEV}---\nconfig: {{}}", "several YAML documents"),
        (DEV.encode() + b"# caf\xe9 au lait\n", "Save it as UTF-8"),
        (DEV + "#" * 4 * 1024**2, "larger than 4 MiB"),
        (BOMB + DEV, "larger than 4 MiB"),
        ("config: &a {b: *a}", "contains itself"),
        ("config: " + "[" * 500, "levels deep"),
        (f"{DEV}protect: true", "outside `config:`"),
        (f"{DEV}  network: {{}}", "has both network and boatyard:network"),
        (DEV.replace("count: 2", "count: !!int two"), "at line 21: found a !! type tag"),
        (DEV.replace("    vip:", "\u00a0   vip:"), "no-break spaces"),
        (DEV + "  other:a: [" + "1," * 300_000 + "]", "1,000 nodes"),
    ],
    ids=lambda value: value[-20:] if len(value) < 60 else "file",
)
def test_an_unreadable_file_names_the_cause(check, saved, words):
    (error,) = check(saved)["errors"]
    assert error["path"].endswith("Pulumi.test.yaml")
    assert words in error["message"]


def test_a_missing_file(capsys):
    assert main(["check", "nowhere.yaml"]) == 1
    assert capsys.readouterr().out.startswith("error: nowhere.yaml: cannot be read: No such file")
