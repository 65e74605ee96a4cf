import json
import re
from pathlib import Path

import jsonschema
import pytest
import reference
import yaml

from boatyard.cli import main
from lab.pve import PRIVILEGES

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
SCHEMA = json.loads((ROOT / "docs/stack.schema.json").read_text())


def test_the_generated_pages_are_current():
    for name, text in reference.pages().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


@pytest.mark.parametrize(
    "stack",
    [*ROOT.glob("Pulumi.*.yaml"), *ROOT.glob("examples/*.yaml"), *ROOT.parent.glob("shared/stacks/*.yaml")],
    ids=lambda path: path.name,
)
def test_the_schema_accepts_the_stacks(stack):
    jsonschema.validate(yaml.safe_load(stack.read_text()), SCHEMA)


def test_the_schema_takes_secrets_and_catches_typos():
    def valid(**config):
        stack = {"config": {"other:key": 1} | {f"boatyard:{key}": v for key, v in ({"name": "a"} | config).items()}}
        return jsonschema.Draft202012Validator(SCHEMA).is_valid(stack)

    assert valid(proxmox={"apiToken": {"secure": "v1:x"}, "hosts": "pve"}, libvirt=None)
    assert not valid(netwrok={})
    assert not valid(pools={"a": {"cuont": 1}})
    assert not valid(pools={"a": {"count": "many"}})


def test_the_readme_asks_for_the_privileges_that_the_lab_grants():
    assert set(re.findall(r"\b(?:Datastore|Mapping|Pool|SDN|Sys|VM)(?:\.[A-Z]\w+)+", README)) == set(PRIVILEGES.split())


def test_the_readme_shows_real_output(capsys):
    main(["check", str(ROOT / "Pulumi.dev.yaml")])
    assert capsys.readouterr().out in README
