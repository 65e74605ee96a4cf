"""What `make up` runs, seen by a `pulumi` that only takes notes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import up

ROOT = Path(__file__).parents[2]


@pytest.fixture
def home(tmp_path, monkeypatch):
    pulumi = tmp_path / "pulumi"
    pulumi.write_text('#!/bin/sh\n[ "$1" = version ] && echo "$SAYS" || echo "ran $* in ${PULUMI_BACKEND_URL:-login}"')
    pulumi.chmod(0o755)
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path), "HOME": str(tmp_path), "SAYS": "v3.131.0"})
    return tmp_path


def run(stack):
    command = [sys.executable, "scripts/up.py", stack]
    return subprocess.run(command, cwd=ROOT, env=os.environ, capture_output=True, text=True, check=False)


def test_without_a_login_the_state_goes_outside_the_checkout(home):
    said = run("dev").stdout
    assert "Back up that folder" in said
    assert said.endswith(f"ran up in file://{home}/.local/share/boatyard\n")


def test_a_login_is_kept(home):
    (home / ".pulumi").mkdir()
    (home / ".pulumi/credentials.json").write_text('{"current": "https://api.pulumi.com"}')
    assert run("prod").stdout == "ran stack select --create prod in login\nran up in login\n"


def test_a_stack_needs_a_file(home):
    assert "There is no Pulumi.nope.yaml" in run("nope").stderr


@pytest.mark.parametrize(("version", "will_do"), [("v3.130.9", False), ("v3.131.0", True), ("v4.0.0", True)])
def test_which_pulumi_will_do(tmp_path, monkeypatch, version, will_do):
    (tmp_path / "pulumi").write_text(f"#!/bin/sh\necho {version}")
    (tmp_path / "pulumi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert up.own_pulumi_will_do() == will_do
