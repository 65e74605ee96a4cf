"""What is wrong with a config, in the user's terms."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True, order=True)
class Fault:
    path: str
    message: str
    warning: bool = False
    unless: tuple[str, ...] = field(default=(), compare=False)
    """Other paths whose absence could cause this fault. A `*` stands for any one key."""

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


class ConfigError(Exception):
    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = sorted(set(faults))
        super().__init__("\n".join(map(str, self.faults)))


def independent(faults: Iterable[Fault], unread: list[str]) -> list[Fault]:
    """The faults that are not mere echoes of the values at the `unread` paths having been set aside."""
    holes = [re.sub(r"\[\d+]$", "", path).split(".") for path in unread]

    def in_hole(path: str) -> bool:
        keys = path.split(".")
        return any(len(hole) <= len(keys) and all(map(_matches, hole, keys)) for hole in holes)

    return [
        fault
        for fault in faults
        if not any(map(in_hole, fault.unless)) and not any(f"{fault.path}.".startswith(f"{path}.") for path in unread)
    ]


def _matches(key: str, pattern: str) -> bool:
    return pattern in (key, "*")
