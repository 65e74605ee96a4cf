import subprocess
import sys

from boatyard.cli import main


def test_json(check):
    report = check({"pools.w.firstAddress": ..., "pools.w.proxmox": ...})
    assert list(report) == ["nodes", "changes", "warnings", "errors"]
    assert report["nodes"][2:4] == [
        {
            "name": "cp-3",
            "pool": "cp",
            "role": "controlplane",
            "platform": "proxmox",
            "address": "192.0.2.13",
            "vmId": 103,
        },
        {"name": "w-1", "pool": "w", "role": "worker", "platform": "proxmox", "address": None, "vmId": None},
    ]


def test_text(stack_file, capsys):
    assert main(["check", stack_file({"pools.cp.count": 1, "pools.w": {"count": 1}, "restoreFrom": "a"})]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "NODE  POOL  ROLE          PLATFORM  ADDRESS     VM ID",
        "cp-1  cp    controlplane  proxmox   192.0.2.11  101",
        "w-1   w     worker        proxmox   DHCP        -",
        "",
        "warning: restoreFrom: has no effect yet: restoring backups is not part of this version of Boatyard.",
    ]


def test_markdown_keeps_users_text_in_a_code_block(stack_file, capsys):
    assert main(["check", stack_file({}), "--format", "markdown"]) == 0
    assert "| `w-2` | `w` | `worker` | `proxmox` | `192.0.2.22` | `122` |" in capsys.readouterr().out
    assert main(["check", stack_file({"name": "```\n# @all\r<img>"}), "--format", "markdown"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert "@all" in "".join(lines)
    assert all(line.startswith("    ") for line in lines)


def test_check_and_the_steps_start_without_pulumi(stack_file):
    for arguments in (
        ["-c", "from boatyard.cli import main; main()", "check", stack_file({})],
        ["-m", "boatyard.steps"],
    ):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=False
        )
        assert "boatyard.steps.waiting" in done.stderr
        assert "pulumi" not in done.stderr
