"""From a stack file to the config that Pulumi would hand to the program, and from that to plain data."""

import json
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from .block import keys_of
from .documents import LIMIT, documents
from .faults import ConfigError, Fault
from .spec import ClusterSpec
from .values import text

PREFIX = "boatyard:"
ENCRYPTED = "[secret]"
"""Stands for a `secure:` value, which only Pulumi can read."""
_FREE_FORM = ("values", "vm", "diskOptions", "nicOptions")


def read_stack_file(file: Path) -> dict[str, str]:
    try:
        with file.open("rb") as stream:
            found = documents(stream.read(LIMIT + 1), stack=True)
        config = found[0].get("config") if found and isinstance(found[0], dict) else None
        if not isinstance(config, dict) or list(config) == ["secure"]:
            raise ValueError("has no `config:` block. Put the `boatyard:` keys under one, indented.")
        if stray := [key for key in found[0] if str(key).startswith(PREFIX) or key in keys_of(ClusterSpec)]:
            raise ValueError(f"has {stray[0]} outside `config:`, where Pulumi does not see it. Indent it.")
        if twice := [key for key in config if f"{PREFIX}{key}" in config]:
            raise ValueError(f"has both {twice[0]} and {PREFIX}{twice[0]}, which are one key. Keep the second.")
        if len(found) > 1:
            raise ValueError("holds several YAML documents, and Pulumi reads only the first. Remove the `---`.")
    except OSError as error:
        raise ConfigError([Fault(str(file), f"cannot be read: {error.strerror}. Name a stack file.")]) from None
    except ValueError as error:
        raise ConfigError([Fault(str(file), str(error))]) from None
    plain = {key if ":" in key else PREFIX + key: value for key, value in _as_json(config).items()}
    return {
        key: json.dumps(value, sort_keys=True) if isinstance(value, dict | list) else text(value)
        for key, value in plain.items()
    }


def decode(config: Mapping[str, str], secret_keys: Collection[str] = ()) -> dict[str, Any]:
    """Boatyard's keys, without their prefix and with their JSON decoded."""
    raw = {}
    for key, value in config.items():
        if key.startswith(PREFIX):
            try:
                decoded = json.loads(value) if value.startswith(("{", "[")) else value
            except (ValueError, RecursionError):
                decoded = value
            raw[key.removeprefix(PREFIX)] = _conceal(decoded) if key in secret_keys else decoded
    return raw


def misspelt_namespaces(config: Mapping[str, str]) -> list[Fault]:
    """Other namespaces' keys are none of our business, unless they were meant to be ours."""
    return [
        Fault(key, f"is not read, as its namespace is not boatyard. Did you mean '{PREFIX}{key.partition(':')[2]}'?")
        for key in config
        if not key.startswith(PREFIX) and get_close_matches(key.partition(":")[0].lower(), ["boatyard"], cutoff=0.85)
    ]


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return ENCRYPTED if list(value) == ["secure"] else {text(_as_json(k)): _as_json(v) for k, v in value.items()}
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def _conceal(value: Any, free: bool = False) -> Any:
    """Pulumi only says that some value under a top-level key is secret, so any text passed on to a provider may be."""
    if isinstance(value, dict):
        return {
            key: item if key == "patches" and not free else _conceal(item, free or key in _FREE_FORM)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_conceal(item, free) for item in value]
    return SecretStr(value) if free and isinstance(value, str) else value
