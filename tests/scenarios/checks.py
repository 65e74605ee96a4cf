"""What every first build must do."""

import json
from pathlib import Path

PLAIN = {"labels": {}, "taints": set()}
WORKER = {"labels": {"node-role.kubernetes.io/worker": ""}, "taints": set()}


def build(lab, expected):
    """Checks all that every first build must do. Returns what was on the hypervisors before it."""
    before = lab.inventory()
    shown = lab.run("pulumi up --yes")
    assert any(f"{name}: waiting for" in shown for name in expected)

    steps = lab.lines("lab steps")
    lab.up()
    assert lab.lines("lab steps") == steps
    assert lab.ready() == set(expected)
    for name, node in lab.nodes().items():
        assert expected[name]["labels"].items() <= node["metadata"]["labels"].items()
        taints = {taint["key"] for taint in node["spec"].get("taints", ())} - {"node.kubernetes.io/not-ready"}
        assert taints == expected[name]["taints"]

    # Side by side: no machine waited for another node to join.
    events = [(event["event"], event["machine"]) for event in lab.events()]
    last_on = max(events.index(("on", name)) for name in expected)
    assert last_on < min(index for index, (kind, _) in enumerate(events) if kind.endswith("Ready"))

    lab.settled()
    lab.run("cp -a . ../second; cd ../second; rm -rf .images; pulumi preview --stack lab --expect-no-changes")
    assert "/run/lab/project" not in _inputs(lab)
    return before


def _inputs(lab):
    resources = json.loads(lab.run("pulumi stack export --show-secrets"))["deployment"]["resources"]
    return json.dumps([resource.get("inputs") for resource in resources])


def assert_urns(lab, golden):
    """A changed name would delete the machine that it names in every user's stack."""
    resources = json.loads(lab.run("pulumi stack export"))["deployment"]["resources"]
    urns = {r["urn"].split("::", 2)[2] for r in resources if "::default" not in r["urn"]}
    assert urns == set(Path(__file__).with_name(golden).read_text().split())
