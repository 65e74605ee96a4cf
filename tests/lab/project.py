"""The user's side of the lab: a copy of the project with a fresh stack, and the tools on PATH."""

import os
import secrets
import shlex
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import yaml

from . import HERE, PROJECT, ROOT, RUN, keep_secret, sh
from .site import listed

_PLUGINS = ("command", "kubernetes", "libvirt", "proxmoxve")
STACK = "lab"
STACK_FILE = PROJECT / f"Pulumi.{STACK}.yaml"


def link_programs():
    """`real` has the programs themselves. `bin` comes before it on the user's PATH, with wrappers that take notes."""
    real, front = RUN / "real", RUN / "bin"
    real.mkdir()
    front.mkdir()
    for program in map(Path, os.environ["LAB_PROGRAMS"].split(":")):
        plugin = program.name.removeprefix("pulumi-resource-")
        (_plugin(plugin) if plugin in _PLUGINS else real / program.name).symlink_to(program)
    for name in ("pulumi", "talosctl", "kubectl"):
        (front / name).symlink_to(HERE / "bin" / ("pulumi" if name == "pulumi" else "noted"))
    (front / "boatyard").symlink_to(ROOT / ".venv/bin/boatyard")
    for script, module in {front / "lab": "cli", _plugin("command"): "command_plugin"}.items():
        if not script.exists():
            # Not through PYTHONPATH: the steps inherit the plugin's environment, and must not find the lab.
            start = f"import sys; sys.path.append({str(HERE.parent)!r}); from lab.{module} import main; main()"
            script.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-Pc", start])} "$@"\n')
            script.chmod(0o755)
    os.environ["PATH"] = f"{real}:{os.environ['PATH']}"
    os.environ["SSL_CERT_FILE"] = str(RUN / "pki/ca.crt")


def _plugin(name):
    """Where Pulumi looks for the plugin that the installed SDK asks for."""
    folder = RUN / f"home/.pulumi/plugins/resource-{name}-v{version(f'pulumi-{name}')}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"pulumi-resource-{name}"


def environment():
    """The caller's own logins and proxies stay outside."""
    theirs = (
        "PULUMI_",
        "PROXMOX_",
        "LIBVIRT_",
        "KUBECONFIG",
        "TALOSCONFIG",
        "PYTHONPATH",
        "XDG_",
        "HELM_",
        "MAKE",
        "SSH_",
    )
    kept = {key: v for key, v in os.environ.items() if not key.startswith(theirs) and "_proxy" not in key.lower()}
    (RUN / "state").mkdir()
    return kept | {
        "PATH": f"{RUN / 'bin'}:{os.environ['PATH']}",
        "HOME": str(RUN / "home"),
        "PULUMI_HOME": str(RUN / "home/.pulumi"),
        "TMPDIR": str(RUN / "tmp"),
        "CURL_CA_BUNDLE": os.environ["SSL_CERT_FILE"],
        "PULUMI_BACKEND_URL": f"file://{RUN / 'state'}",
        "PULUMI_CONFIG_PASSPHRASE": "lab",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }


def create(stack_file, source, site, env, given):
    skipped = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "Pulumi.*.yaml")
    shutil.copytree(ROOT, PROJECT, ignore=skipped)
    (PROJECT / ".venv").symlink_to(ROOT / ".venv")
    for patch in {p for n in site.nodes for layer in n.layers for p in _patch_files(layer)}:
        if (stack_file.parent / patch).is_file() and (PROJECT / patch).resolve().is_relative_to(PROJECT):
            (PROJECT / patch).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(stack_file.parent / patch, PROJECT / patch)

    # The stack is made before its file is in place, so that a file which Pulumi cannot read still gets one.
    sh("pulumi", "stack", "init", STACK, cwd=PROJECT, env=env)
    if site.nodes and (b"secure" in source or b"encrypt" in source or b"secretsprovider" in source):
        source = _rekeyed(source, env, given)
    STACK_FILE.write_bytes(source)


def _patch_files(layer):
    patches = listed(layer["talos"].get("patches")) if isinstance(layer.get("talos"), dict) else []
    return [patch.strip()[1:] for patch in patches if isinstance(patch, str) and patch.strip().startswith("@")]


def _rekeyed(source, env, given):
    """Encrypt each `secure:` value with the lab's key: its own text. Another key's cipher becomes what the lab
    has `given` for that key, or a canary."""

    def visit(node, key):
        if isinstance(node, yaml.SequenceNode):
            for item in node.value:
                visit(item, key)
        elif isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                if name.value != "secure" or len(node.value) > 1:
                    visit(value, name.value)
                    continue
                foreign = value.value.startswith("v1:") or key == "apiToken"
                text = given.get(key) or f"canary-{secrets.token_hex(8)}" if foreign else value.value
                keep_secret(None if "\n" in text else text)
                sh("pulumi", "config", "set", "--secret", "scratch", input=text, cwd=PROJECT, env=env)
                value.value = yaml.safe_load(STACK_FILE.read_text())["config"]["boatyard:scratch"]["secure"]

    root = yaml.compose(source)
    root.value = [pair for pair in root.value if pair[0].value == "config"]
    visit(root, None)
    return (
        f"encryptionsalt: {yaml.safe_load(STACK_FILE.read_text())['encryptionsalt']}\n{yaml.serialize(root)}".encode()
    )
