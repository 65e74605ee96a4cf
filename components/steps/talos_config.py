"""talosctl's offline work: keys, machine configs and their validation. Its complaints may quote secrets."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import pairwise

import yaml

from .requests import Anchor, Cluster, TalosSetup
from .tools import run, secret_file
from .waiting import NotYet, Stop

_HIDDEN = "[hidden]"


def anchor_keys(request: Anchor) -> str:
    return request.keys or _new_keys(request.contract)


def _new_keys(contract: str) -> str:
    return run("talosctl", "gen", "secrets", f"--talos-version=v{contract}", "--output-file=-")


@cache
def throwaway_keys() -> str:
    # An old contract's service account key is ECDSA, which takes no time to make. Today's RSA key takes seconds.
    return _new_keys("1.5")


def generate(cluster: Cluster, kind: str, kubernetes_version: str | None = None, *patches: str) -> str:
    """`kind` is a role, or `talosconfig`. Patches append to lists, so this always starts from the stock config."""
    with ExitStack() as files, discreetly(cluster.roots.keys, *patches):
        return run(
            "talosctl",
            *("gen", "config", cluster.name, cluster.endpoint or "https://localhost:6443"),
            *(f"--output-types={kind}", "--output=-", "--with-docs=false", "--with-examples=false"),
            f"--talos-version=v{cluster.roots.contract}",
            *([f"--kubernetes-version={kubernetes_version}"] if kubernetes_version else []),
            f"--with-secrets={files.enter_context(secret_file(cluster.roots.keys))}",
            *(f"--config-patch=@{files.enter_context(secret_file(patch))}" for patch in patches),
        )


def machine_config(cluster: Cluster, role: str, setup: TalosSetup) -> str:
    try:
        config = generate(cluster, role, setup.kubernetes_version, *setup.patches)
        with discreetly(cluster.roots.keys, *setup.patches):
            run("talosctl", "validate", "--config=/dev/stdin", "--mode=metal", stdin=config)
    except NotYet as refusal:
        raise Stop(str(refusal)) from None
    return config


@contextmanager
def discreetly(keys: str, *patches: str) -> Iterator[None]:
    """Take the keys, and the values of the user's patches, out of a failure's message."""
    try:
        yield
    except NotYet as failure:
        # Our own patch, the first, has nothing secret but the logins in mirrors' URLs.
        values = {text for source in (keys, *patches[1:]) for text in _values(source)}
        message = re.sub(r"://[^/\s]*@", f"://{_HIDDEN}@", _without_dumps(str(failure)))
        for value in sorted(values, key=len, reverse=True):
            message = message.replace(value, _HIDDEN).replace(json.dumps(value)[1:-1], _HIDDEN)
        raise NotYet(" ".join(message.split())) from None


def _without_dumps(message: str) -> str:
    message = re.sub(r"generating PKI and tokens|\d+ errors? occurred:|(?s:\ndiff:.*)", "", message)
    head, unknown, dump = message.partition("unknown keys found during decoding:")
    names = re.findall(r"^[ -]*([\w./-]+):(?!\S)", re.sub(r": [|>].*(\n .*)*", ":", dump), re.MULTILINE)
    # The YAML decoder quotes the start of a value of the wrong type.
    return re.sub(r"`[^`]*`", _HIDDEN, head) + (f"unknown keys: {' > '.join(names)}" if unknown else "")


def _values(source: str) -> Iterator[str]:
    try:
        # A document's kind is no secret, and complaints name it.
        tokens = list(yaml.scan(re.sub(r"(?m)^kind: \w+$", "", source), yaml.CSafeLoader))
    except yaml.YAMLError:
        yield from source.split()
        return
    for before, token in pairwise(tokens):
        if isinstance(token, yaml.ScalarToken) and not isinstance(before, yaml.KeyToken):
            yield from (line.strip() for line in token.value.splitlines() if len(line.strip()) > 3)
