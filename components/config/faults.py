"""What is wrong with a config, in the user's terms."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True, order=True)
class Fault:
    path: str
    message: str
    warning: bool = False
    unless: tuple[str, ...] = field(default=(), compare=False)
    """Keys whose absence could cause this fault. It is not reported if one of them was there, but unreadable."""

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


class ConfigError(Exception):
    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = sorted(set(faults))
        super().__init__("\n".join(map(str, self.faults)))


def independent(faults: Iterable[Fault], unread: list[str]) -> list[Fault]:
    """The faults that are not mere echoes of the values at the `unread` paths having been set aside."""
    keys = {part.partition("[")[0] for path in unread for part in path.split(".")[-2:]}
    return [
        fault
        for fault in faults
        if keys.isdisjoint(fault.unless) and not any(f"{fault.path}.".startswith(f"{path}.") for path in unread)
    ]
