import json
from copy import deepcopy

import pytest

from boatyard.cli import main
from boatyard.config.spec import ClusterSpec

BASE = {
    "name": "test",
    "talos": {"version": "v1.12.6", "kubernetesVersion": "v1.34.3"},
    "network": {"cidr": "192.0.2.0/24", "gateway": "192.0.2.1", "vip": "192.0.2.10"},
    "proxmox": {"hosts": ["pve1", "pve2"]},
    "pools": {
        "cp": {"role": "controlplane", "count": 3, "firstAddress": "192.0.2.11", "proxmox": {"firstVmId": 101}},
        "w": {"count": 2, "firstAddress": "192.0.2.21", "proxmox": {"firstVmId": 121}},
    },
    "addons": {"cilium": {"version": "1.18.12"}},
}


def _edited(edits):
    """BASE with a value at each dotted path. `...` removes the key."""
    config = deepcopy(BASE)
    for path, value in edits.items():
        *parents, key = path.split(".")
        block = config
        for parent in parents:
            block = block.setdefault(parent, {})
        if value is ...:
            del block[key]
        else:
            block[key] = deepcopy(value)
    return config


@pytest.fixture
def spec():
    return lambda edits: ClusterSpec.model_validate(_edited(edits))


@pytest.fixture
def stack_file(tmp_path):
    def write(content):
        """From edits of BASE, or from a file's own text or bytes."""
        if isinstance(content, dict):
            content = json.dumps({"config": {f"boatyard:{key}": v for key, v in _edited(content).items()}})
        file = tmp_path / "Pulumi.test.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(file)

    return write


@pytest.fixture
def check(stack_file, capsys):
    def run(content):
        status = main(["check", stack_file(content), "--format", "json"])
        report = json.loads(capsys.readouterr().out)
        assert status == bool(report["errors"])
        return report

    return run


@pytest.fixture
def render(stack_file, capsys):
    def run(content, node):
        assert main(["render", stack_file(content), node]) == 0
        return capsys.readouterr().out

    return run
