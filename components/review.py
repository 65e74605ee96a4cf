"""Every fault that can be seen offline. `boatyard check` and the program both ask here, so they agree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from .config.faults import Fault, independent
from .config.parse import parse
from .config.spec import ClusterSpec
from .config.stackfile import decode, misspelt_namespaces
from .passthrough import passthrough_faults
from .plan import make_plan
from .plan.model import Plan
from .plan.record import Record


@dataclass(frozen=True)
class Review:
    plan: Plan
    """Only fit to build if there are no errors."""
    faults: list[Fault]

    @property
    def errors(self) -> list[Fault]:
        return [fault for fault in self.faults if not fault.warning]

    @property
    def warnings(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.warning]


def review(spec: ClusterSpec, last: Record) -> Review:
    plan, faults = make_plan(spec, last)
    faults += distribution_setup(plan).faults(plan) if plan.distribution else ()
    return Review(plan, sorted({*faults, *passthrough_faults(plan)}))


def distribution_setup(plan: Plan) -> ModuleType:
    """talos_setup or k3s_setup: each has `faults` and `throwaway_config`. Only the one in use is loaded."""
    return import_module(f".{plan.distribution}_setup", __package__)


def review_config(
    config: Mapping[str, str], folder: Path, secret_keys: Iterable[str] = (), last: Record | None = None
) -> Review:
    """`config` is a stack's config as Pulumi hands it to a program. `@file` paths start at `folder`."""
    parsed = parse(decode(config, set(secret_keys)), folder)
    result = review(parsed.spec, last if last and not parsed.unread else Record())
    return Review(
        result.plan, sorted({*misspelt_namespaces(config), *parsed.faults, *independent(result.faults, parsed.unread)})
    )
