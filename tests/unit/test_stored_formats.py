"""What earlier releases left in state and on Nodes. Never edit the files in stored/: add new ones."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from boatyard.plan import make_plan
from boatyard.plan.record import Record
from boatyard.plan.recording import record_of
from boatyard.steps import requests
from boatyard.steps.drain_step import Drained
from boatyard.steps.k3s_config import Keys
from boatyard.steps.kube import Mark

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("leave", requests.Seat),
        ("release", requests.Claim),
        ("discard", requests.Download),
        ("unsave", requests.SavedLogin),
        ("mark", Mark),
        ("drained", Drained),
        ("keys", Keys),
    ],
)
def test_it_opens_whole(name, model):
    stored = json.loads((STORED / f"{name}-1.json").read_text())
    assert model.model_validate(stored).model_dump(exclude_unset=True) == stored


def test_an_unchanged_config_matches_its_record(spec):
    last = Record.model_validate_json((STORED / "record-1.json").read_text())
    pools = {
        "v": {"platform": "libvirt", "libvirt": {"bridge": "br0"}, "count": 1, "firstAddress": "192.0.2.31"},
        "m": {"platform": "existing", "nodes": {"nuc": {"address": "192.0.2.41", "installDisk": "/dev/sda"}}},
    }
    edits = {"pools.cp.count": 1, "pools.w.count": 1, "pools.w.dataDisks.d.size": "5GiB"}
    plan, faults = make_plan(spec(edits | {f"pools.{name}": pool for name, pool in pools.items()}), last)
    assert not faults
    assert record_of(plan, last) == last


def test_an_unchanged_k3s_config_matches_its_record(spec):
    last = Record.model_validate_json((STORED / "record-k3s-1.json").read_text())
    k3s = {"version": "stable", "serverConfig": {"cluster-dns": "10.96.0.53"}}
    edits = {"talos": ..., "k3s": k3s, "proxmox.template": "debian", "pools.cp.count": 1, "pools.w.count": 1}
    assert record_of(make_plan(spec(edits), last)[0], last) == last


@pytest.mark.parametrize(("verb", "text"), [("leave", '{"format": 2, "keys": "CANARY"}'), ("teleport", "{}")])
def test_a_newer_request_is_refused(verb, text):
    command = [sys.executable, "-m", "boatyard.steps", verb]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.endswith("If a newer one wrote the state, upgrade.\n")
    assert "CANARY" not in done.stderr
