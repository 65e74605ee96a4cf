"""The `boatyard` command. It works offline, with no credentials."""

import argparse
import json
import sys
from pathlib import Path

from .config.block import nearest
from .config.faults import ConfigError, Fault
from .config.stackfile import read_stack_file
from .plan.changes import Change, changes
from .plan.model import Node, Plan
from .plan.record import Record
from .plan.recording import record_of
from .review import distribution_setup, review_config
from .steps.waiting import Stop


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="boatyard", description="Look at a stack file, offline.")
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser("check", help="list its nodes or changes, or its faults (exit 1)")
    render = commands.add_parser("render", help="print a node's Talos config or k3s config.yaml, with throwaway keys")
    for command in (check, render):
        command.add_argument("file", type=Path, help="a stack file, like Pulumi.dev.yaml")
    check.add_argument("--against", type=Path, metavar="OLD", help="list what changes from this stack file")
    check.add_argument("--format", choices=list(_FORMATS), default="text")
    render.add_argument("node", help="the node's name")
    args = parser.parse_args(argv)

    against, last = getattr(args, "against", None), None
    try:
        last = _record(against, args.file) if against else None
        result = review_config(read_stack_file(args.file), _project_folder(args.file), last=last)
        plan, faults = None if result.errors else result.plan, result.faults
    except ConfigError as error:
        plan, faults = None, error.faults
    if args.command == "check":
        changed = changes(last, record_of(plan, last)) if plan and last else None
        print(_FORMATS[args.format](list(plan.nodes if plan else ()), changed, faults))
        return 0 if plan else 1
    for fault in faults:
        print(_line(fault), file=sys.stderr)
    return _render(plan, args.node) if plan else 1


def _record(old: Path, new: Path) -> Record:
    """As if `old` had been applied. A copy of it that lies outside any project reads the `@file`s of `new`'s."""
    result = review_config(read_stack_file(old), _project_folder(old, _project_folder(new)))
    if result.errors:
        raise ConfigError(Fault(f"{old}: {fault.path}", fault.message) for fault in result.errors)
    return record_of(result.plan, Record())


def _project_folder(file: Path, otherwise: Path | None = None) -> Path:
    """Where Pulumi would run the program: the nearest folder with a Pulumi.yaml."""
    return next(
        (folder for folder in file.absolute().parents if (folder / "Pulumi.yaml").exists()), otherwise or file.parent
    )


def _render(plan: Plan, name: str) -> int:
    nodes = {node.name: node for node in plan.nodes}
    try:
        if not plan.distribution:
            raise Stop("cannot be rendered while the `talos` or `k3s` block is encrypted. Encrypt only its secrets.")
        if name not in nodes:
            meant = nearest(name, list(nodes))
            raise Stop(
                "is not a node of this stack. " + (f"Did you mean '{meant}'?" if meant else "`check` lists them.")
            )
        print(distribution_setup(plan).throwaway_config(plan, nodes[name]), end="")
    except Stop as stop:
        print(_line(Fault(name, str(stop))), file=sys.stderr)
        return 1
    return 0


def _line(fault: Fault) -> str:
    return f"{'warning' if fault.warning else 'error'}: {fault}"


def _facts(node: Node) -> dict[str, str | int | None]:
    return {
        "name": node.name,
        "pool": node.pool,
        "role": node.role,
        "platform": node.platform,
        "address": node.address,
        "vmId": node.proxmox.vm_id if node.platform == "proxmox" else None,
    }


def _rows(nodes: list[Node]) -> list[list[str]]:
    cells = [(_facts(node) | {"address": node.address or "DHCP"}).values() for node in nodes]
    return [["NODE", "POOL", "ROLE", "PLATFORM", "ADDRESS", "VM ID"], *([str(c or "-") for c in row] for row in cells)]


def _changes(changed: list[Change]) -> list[str]:
    return list(map(str, changed)) or ["No node changes."]


def _text(nodes: list[Node], changed: list[Change] | None, faults: list[Fault]) -> str:
    rows = _rows(nodes) if nodes else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    table = table if changed is None else "\n".join(_changes(changed))
    return "\n\n".join(filter(None, [table, "\n".join(sorted(map(_line, faults)))]))


def _markdown(nodes: list[Node], changed: list[Change] | None, faults: list[Fault]) -> str:
    rows = [[f"`{cell}`" for cell in row] for row in _rows(nodes)[1:]]
    head = _rows([])[0]
    table = (
        [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows)] if nodes and changed is None else []
    )
    lines = [*([] if changed is None else _changes(changed)), *map(_line, faults)]
    # An indented block has no closing fence that a user's text could bring.
    listing = [f"    {line}" for text in lines for line in text.splitlines()]
    return "\n\n".join(filter(None, ["\n".join(table), "\n".join(listing)]))


def _json(nodes: list[Node], changed: list[Change] | None, faults: list[Fault]) -> str:
    def listed(warning: bool) -> list[dict[str, str]]:
        return [{"path": fault.path, "message": fault.message} for fault in faults if fault.warning == warning]

    report = {
        "nodes": list(map(_facts, nodes)),
        "changes": [change._asdict() for change in changed or ()],
        "warnings": listed(True),
        "errors": listed(False),
    }
    return json.dumps(report, indent=2)


_FORMATS = {"text": _text, "markdown": _markdown, "json": _json}
