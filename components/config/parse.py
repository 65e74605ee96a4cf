"""From plain data to a ClusterSpec. A faulty value is set aside, so that the rest can still be checked."""

import re
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from .block import Block, block_in, keys_of, nearest
from .faults import Fault
from .spec import ClusterSpec
from .stackfile import ENCRYPTED

Location = tuple[int | str, ...]

_MESSAGES = {
    "missing": "is required. Add it.",
    "dict_type": "is not a map. Write `key: value` lines under it, with no dashes.",
    "model_type": "is not a map. Write `key: value` lines under it, with no dashes.",
    "string_type": "is not text. Put it in quotes.",
    "bool_type": "is not a boolean. Write true or false.",
    "bool_parsing": "is not a boolean. Write true or false.",
    "int_type": "is not a whole number. Write one, like 3.",
    "int_parsing": "is not a whole number. Write one, like 3.",
    "int_from_float": "is not a whole number. Write one, like 3.",
    "greater_than_equal": "is too small. Use {ge} or more.",
    "less_than_equal": "is too large. Use {le} or less.",
    "too_short": "is empty. Give a value, or remove the key.",
    "too_long": "is too long. Keep it to a length of {max_length}.",
    "literal_error": "is not one of the choices. Write {expected}.",
    "value_error": "{error}",
}

_STAND_INS = {"name": "unnamed", "version": "1.12.0", "kubernetesVersion": "1.32.0", "bridge": "none"}
"""For each required key, a value that lets the rest of its block be checked."""


@dataclass(frozen=True)
class Parsed:
    spec: ClusterSpec
    faults: list[Fault]
    unread: list[str]
    """The paths of the values that were set aside."""


def parse(raw: dict[str, Any], folder: Path) -> Parsed:
    data, faults, unread = deepcopy(raw), _decimal_labels(raw), list[str]()
    first = True
    while True:
        try:
            return Parsed(ClusterSpec.model_validate(data, by_name=False, context={"folder": folder}), faults, unread)
        except ValidationError as error:
            problems = error.errors(include_url=False)
        # Later rounds only find what setting a value aside has left missing.
        if first:
            faults += [_fault(problem, data) for problem in problems]
        first = False
        # From the back, so that removing a list's item or a block moves nothing that is still to be removed.
        for place, missing in sorted({_site(problem, data) for problem in problems}, reverse=True):
            if missing and isinstance(block := _at(data, place), dict):
                block[missing] = "stable" if place == ("k3s",) else _STAND_INS[missing]
            elif place[-2:-1] == ("patches",):
                _at(data, place[:-1])[place[-1]] = {}  # Later faults name the other patches by their index.
            else:
                del _at(data, place[:-1])[place[-1]]
            unread.append(_path((*place, missing) if missing else place))
        meant = [_meant(problem["loc"]) for problem in problems if problem["type"] == "extra_forbidden"]
        unread += map(_path, filter(None, meant))


def _site(problem: ErrorDetails, data: dict[str, Any]) -> tuple[Location, str]:
    """The place in `data` that is at fault, and the key that it lacks, if that is the fault."""
    if problem["type"] == "missing":
        return _present(problem["loc"][:-1], data), str(problem["loc"][-1])
    return _present(problem["loc"], data), ""


def _fault(problem: ErrorDetails, data: dict[str, Any]) -> Fault:
    location = problem["loc"]
    if problem["type"] == "extra_forbidden":
        key, colon, _ = str(location[-1]).partition(":")
        if colon:  # What follows is a value, and may be a secret.
            return Fault(_path((*location[:-1], key)), "runs into its value. Put a space after the colon.")
        meant = _meant(location)
        fix = f"Did you mean '{meant[-1]}'?" if meant else f"Remove it, or use one of: {', '.join(_known(location))}."
        return Fault(_path(location), f"is not a known key. {fix}")
    place, missing = _site(problem, data)
    path = _path((*place, missing) if missing else place)
    if problem["input"] == ENCRYPTED:
        return Fault(path, "is encrypted, so it is left out here. Only `pulumi preview` sees it.", warning=True)
    template = _MESSAGES.get(problem["type"])
    message = template.format(**problem.get("ctx", {})) if template else f"{problem['msg']}."
    return Fault(path, re.sub(r"[^\s'/]*:[^\s'/]*@", "[hidden]@", message))


def _decimal_labels(data: object, place: Location = ()) -> list[Fault]:
    if isinstance(data, float) and place[:1] == ("pools",) and place[-2] == "labels":
        return [Fault(_path(place), f"is read as the number {data}, without any final zeros. Quote it.", warning=True)]
    items = data.items() if isinstance(data, dict) else ()
    return [fault for key, item in items for fault in _decimal_labels(item, (*place, key))]


def _known(location: Location) -> list[str]:
    """The keys that are allowed beside the last one of `location`."""
    model: type[Block] = ClusterSpec
    parts = iter(location[:-1])
    for part in parts:
        if isinstance(part, str):
            kind = keys_of(model)[part]
            model = block_in(kind) or model
            if get_origin(kind) is dict:
                next(parts)
    return sorted(keys_of(model))


def _meant(location: Location) -> Location:
    key = nearest(str(location[-1]).partition(":")[0], _known(location))
    return (*location[:-1], key) if key else ()


def _present(location: Location, data: Any) -> Location:
    """As much of `location` as the user wrote: a missing key, or the list around a single value, is not there."""
    place: list[int | str] = []
    for part in location:
        if isinstance(data, list) if isinstance(part, int) else isinstance(data, dict) and part in data:
            place.append(part)
            data = data[part]
        elif isinstance(part, str):
            break
    return tuple(place)


def _at(data: Any, place: Location) -> Any:
    for part in place:
        data = data[part]
    return data


def _path(place: Location) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).removeprefix(".")
