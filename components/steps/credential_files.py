"""A cluster's entries in a kubeconfig or talosconfig file. The file may also hold others', which stay."""

import os
import tempfile
from pathlib import Path
from typing import Any

import yaml

from .requests import SavedLogin
from .waiting import Stop, say

_LISTS = ("clusters", "users", "contexts")


def save(request: SavedLogin, text: str, mode: int) -> None:
    theirs, ours = _others(request), yaml.safe_load(text)
    for key in filter(theirs.get, _LISTS):
        ours[key] = ours[key] + theirs[key] if isinstance(ours[key], list) else ours[key] | theirs[key]
    _write(request, ours | {key: value for key, value in theirs.items() if value and key not in _LISTS}, mode)


def unsave(request: SavedLogin) -> None:
    """The delete of a saved file. One that is not ours to change must not block a destroy."""
    try:
        theirs, file = _others(request), _file(request)
    except Stop as stop:
        say(f"warning: {stop}")
        return
    if any(map(theirs.get, _LISTS)):
        _write(request, theirs, file.stat().st_mode & 0o777)
    else:
        file.unlink(missing_ok=True)


def _file(request: SavedLogin) -> Path:
    return Path(request.path).expanduser().resolve()


def _others(request: SavedLogin) -> dict[str, Any]:
    """What the file holds without this cluster."""
    talos = request.kind == "talosconfig"
    names = {key: request.name if talos or key == "clusters" else f"admin@{request.name}" for key in _LISTS}
    try:
        found = yaml.safe_load(_file(request).read_bytes())
        if found is None:
            return {}
        kept: dict[str, Any]
        if talos:
            kept = {"contexts": {name: entry for name, entry in found["contexts"].items() if name != request.name}}
            ca = found["contexts"].get(request.name, {}).get("ca")
        elif found["kind"] == "Config":
            kept = {key: [entry for entry in found.get(key) or () if entry["name"] != names[key]] for key in _LISTS}
            same = [entry["cluster"] for entry in found.get("clusters") or () if entry["name"] == request.name]
            ca = same[0].get("certificate-authority-data", "") if same else None
        else:
            raise TypeError
    except FileNotFoundError:
        return {}
    except OSError as error:
        fix = "End it with / for a folder." if isinstance(error, IsADirectoryError) else "Pick another path."
        raise Stop(f"{request.kind}Path: {request.path} cannot be read: {error.strerror}. {fix}") from None
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        raise Stop(f"{request.kind}Path: {request.path} is no {request.kind}, and was left alone. Move it.") from None
    if ca not in (None, request.ca):
        raise Stop(
            f"{request.kind}Path: {request.path} has another cluster called {request.name}, and was left alone. "
            "Delete that entry or the file if it is an old one, or pick another path."
        )
    current = "context" if talos else "current-context"
    return dict(found) | kept | ({current: ""} if found.get(current) == names["contexts"] else {})


def _write(request: SavedLogin, config: dict[str, Any], mode: int) -> None:
    file = _file(request)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=file.parent, delete=False) as draft:
            yaml.safe_dump(config, draft)
            os.fchmod(draft.fileno(), mode)
        Path(draft.name).replace(file)
    except OSError as error:
        raise Stop(f"{request.kind}Path: {request.path} cannot be written: {error.strerror}. Pick another.") from None
