"""The `lab` command, inside the lab."""

import argparse
import gzip
import json
import os
import re
import sys

from . import RUN, ask, events, verify
from .kube import etcd_members


def breaches():
    secrets = set((RUN / "secrets").read_text().splitlines()) if (RUN / "secrets").exists() else set()
    places = {file.name: file.read_text(errors="replace") for file in (RUN / "seen").iterdir()}
    for file in (RUN / "state").rglob("*.json*"):
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        places[f"state file {file.name}"] = data.decode(errors="replace")
    return [*verify.one_at_a_time(events()), *verify.founded_once(events()), *verify.secrets_kept(secrets, places)]


def main():
    parser = argparse.ArgumentParser(prog="lab")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("events", help="what happened to each machine, as JSON lines")
    commands.add_parser("steps", help="the commands that Pulumi ran, as JSON lines")
    commands.add_parser("inventory", help="every VM, volume and network on the hypervisors")
    commands.add_parser("verify", help="fail if the product broke P4, P5 or P8")
    commands.add_parser("libvirt").add_argument("phase")  # libvirtd's hook.
    commands.add_parser("members", help="the nodes in the etcd at an address").add_argument("address")
    inside = commands.add_parser("exec", help="run a command on a Linux host, as root")
    inside.add_argument("node")
    inside.add_argument("words", nargs=argparse.REMAINDER)
    for name, what in {
        "off": "cut a machine's power",
        "on": "switch it on",
        "doom": "keep it from coming back from its next restart, until `on`",
        "erase": "wipe its config and cluster data",
        "delete": "remove its VM",
        "console": "print its log",
    }.items():
        commands.add_parser(name, help=what).add_argument("node")
    args = parser.parse_args()
    try:
        if args.command in ("events", "steps"):
            wanted = [e for e in events() if (e["machine"] if args.command == "events" else e["event"] == "step")]
            print(*map(json.dumps, wanted), sep="\n", end="\n" * bool(wanted))
        elif args.command == "inventory":
            print(*ask("inventory"), sep="\n")
        elif args.command == "console":
            print((RUN / "logs" / args.node).read_text(), end="")
        elif args.command == "verify":
            if found := breaches():
                sys.exit("\n".join(found))
            print("P4, P5 and P8 held.")
        elif args.command == "members":
            for member in etcd_members(args.address):
                print(re.sub(r"-[0-9a-f]{8}$", "", member.get("name", "unstarted")))
        elif args.command == "exec":
            enter = ["nsenter", "--all", "--root", "--wd", f"--target={ask('first_process', args.node)}"]
            os.execvp("nsenter", [*enter, "env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", *args.words])
        elif args.command == "libvirt":
            ask("libvirt", args.phase, sys.stdin.read())
        else:
            ask(args.command, args.node)
    except OSError as error:
        sys.exit(f"lab: {error}")
