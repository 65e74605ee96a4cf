"""What a program reads from its stack: the config, and the record of the last run."""

from pathlib import Path

import pulumi
from pulumi.runtime import config

from .config.faults import Fault
from .config.spec import ClusterSpec
from .review import Review, review_config


def stack_spec() -> ClusterSpec:
    """The selected stack's `boatyard:` keys. With any error in them, the program ends here."""
    values = config.get_config_env() | config.CONFIG.get()
    secret = {*config.get_config_secret_keys_env(), *filter(config.is_config_secret, values)}
    return accept(review_config(values, Path.cwd(), secret)).plan.spec


async def last_record(output: str = "record") -> str | None:
    """What the stack last exported as `output`, for a cluster's `record` argument."""
    stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    details = await pulumi.StackReference(f"boatyard-{output}", stack).get_output_details(output)
    found: str | None = details.secret_value or details.value
    return found


_warned: set[Fault] = set()


def accept(review: Review) -> Review:
    """Show the warnings, each once, and stop at errors. Pulumi prints a RunError without a traceback."""
    for fault in review.warnings:
        if fault not in _warned:
            _warned.add(fault)
            pulumi.warn(str(fault))
    if review.errors:
        raise pulumi.RunError("\n".join(["the config has faults, so nothing was changed:", *map(str, review.errors)]))
    return review
