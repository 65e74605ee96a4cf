"""A handle on one running lab. Start-up dominates, so each test tells a whole story on one cluster."""

import json
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

pytest.register_assert_rewrite("scenarios.checks", "scenarios.day_two")
ROOT = Path(__file__).resolve().parents[2]

# Runs inside the lab: a shell command and its input per line, answered by its status and output.
_RELAY = """
import json, subprocess, sys
for line in sys.stdin:
    command, stdin = json.loads(line)
    bounded = ["timeout", "-k5", "400", "bash", "-ec", command]
    done = subprocess.run(bounded, input=stdin, capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""


class Lab:
    def __init__(self, process):
        self.process = process

    def attempt(self, command, stdin=""):
        print(json.dumps([command, stdin]), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, "the lab has ended"
        return json.loads(answer)

    def run(self, command, stdin=""):
        status, stdout, stderr = self.attempt(command, stdin)
        assert status == 0, f"{command}\n{stdout[-6000:]}{stderr}\n{self.attempt('lab events | tail -30')[1]}"
        return stdout

    def fails(self, command):
        status, stdout, stderr = self.attempt(command)
        assert status not in (0, 124), f"{command} did not fail in time\n{stdout[-6000:]}{stderr}"
        # When a step fails, Pulumi's SDK may print a traceback of its own as the engine shuts down under it.
        traceback = "/components/" if "update failed" in stdout + stderr else "Traceback"
        assert traceback not in stdout + stderr, stdout + stderr
        return stdout + stderr

    def lines(self, command):
        return [json.loads(line) for line in self.run(command).splitlines()]

    def up(self):
        shown = self.run("pulumi up --yes --skip-preview")
        self.run("pulumi stack output kubeconfig --show-secrets > kubeconfig")
        return shown

    def settled(self):
        self.run("pulumi preview --diff --expect-no-changes")
        self.run("lab verify")

    def kubectl(self, arguments):
        return self.run(f"kubectl --kubeconfig kubeconfig {arguments}")

    def talosctl(self, arguments):
        self.run("pulumi stack output talosconfig --show-secrets > talosconfig")
        return self.run(f"talosctl --talosconfig talosconfig {arguments}")

    def nodes(self):
        return {node["metadata"]["name"]: node for node in json.loads(self.kubectl("get nodes -o json"))["items"]}

    def ready(self, cordoned=()):
        """The names of the nodes, all of which must be Ready and in service."""
        nodes = self.nodes()
        for name, node in nodes.items():
            assert {"type": "Ready", "status": "True"}.items() <= _ready_condition(node).items(), name
            assert node["spec"].get("unschedulable", False) == (name in cordoned), name
        return set(nodes)

    def on(self, node, script):
        """Runs it as root on a Linux host."""
        return self.run(f"lab exec {node} sh -ec {shlex.quote(script)}")

    def etcd_members(self, address):
        """As the real etcd there lists them."""
        return set(self.run(f"lab members {address}").split())

    def events(self, kind=None):
        return [event for event in self.lines("lab events") if kind in (None, event["event"])]

    def inventory(self):
        return set(filter(None, self.run("lab inventory").splitlines()))

    def proxmox(self, path, *arguments):
        login = '<(echo "Authorization: PVEAPIToken=$PROXMOX_VE_API_TOKEN")'  # Not in the process list.
        call = f'curl -sS --fail-with-body -H @{login} "$PROXMOX_VE_ENDPOINT/api2/json{path}" {shlex.join(arguments)}'
        return json.loads(self.run(call))["data"]

    @contextmanager
    def edit(self):
        """The stack's config without its prefix. It is saved when the block ends."""
        stack = yaml.safe_load(self.run("cat Pulumi.lab.yaml"))
        config = {key.removeprefix("boatyard:"): value for key, value in stack["config"].items()}
        yield config
        stack["config"] = {f"boatyard:{key}": value for key, value in config.items()}
        self.run("cat > Pulumi.lab.yaml", yaml.safe_dump(stack))

    @contextmanager
    def trial(self):
        """An edit that is taken back when the block ends."""
        saved = self.run("cat Pulumi.lab.yaml")
        yield
        self.run("cat > Pulumi.lab.yaml", saved)

    @contextmanager
    def watching(self):
        """A list that ends up with the machines' events of the block."""
        seen, found = len(self.events()), []
        yield found
        found += self.events()[seen:]

    def step(self, resource, verb, **changes):
        """The command that runs a step by hand, on the request in the state. `changes` go to the request's node."""
        resources = json.loads(self.run("pulumi stack export --show-secrets"))["deployment"]["resources"]
        stdin = next(found for found in resources if found["urn"].endswith(f"::{resource}"))["inputs"]["stdin"]
        request = json.loads(json.loads(stdin["plaintext"]))
        request.get("node", {}).update(changes)
        self.run("cat > request.json", json.dumps(request))
        return f".venv/bin/python -m boatyard.steps {verb} < request.json"

    def destroy(self, leaves):
        self.run("pulumi destroy --yes --skip-preview")
        assert self.inventory() == leaves
        assert not json.loads(self.run("pulumi stack export"))["deployment"].get("resources")
        self.run("test ! -e .images")
        self.run("lab verify")


def _ready_condition(node):
    return next(condition for condition in node["status"]["conditions"] if condition["type"] == "Ready")


@pytest.fixture
def start(tmp_path):
    """Starts a lab for a stack file, named from the checkout, or for the text of one."""
    processes = []

    def begin(stack):
        file = ROOT / stack if "\n" not in stack else tmp_path / "stack.yaml"
        if "\n" in stack:
            file.write_text(stack)
        elif not file.exists() and stack.startswith("../shared"):
            pytest.skip(f"{stack} is not beside this checkout")
        command = [ROOT / "tests/lab/run", file, sys.executable, "-c", _RELAY]
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return Lab(processes[-1])

    yield begin
    for process in processes:
        process.communicate(timeout=60)
