"""How a step waits, reports and fails."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import tenacity

T = TypeVar("T")

_REMINDER = 30


class Stop(Exception):
    """Ends the step with a message for the user."""


class NotYet(Stop):
    """An observation that may pass. Inside `wait` it is retried."""


class Refused(NotYet):
    """An observation that waiting will not change. It may still be no obstacle, as when a node is only leaving."""


def last_output() -> str:
    """What a step that `remembers` printed when it last succeeded."""
    return os.environ.get("PULUMI_COMMAND_STDOUT", "")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def wait(who: str, what: str, seconds: float, attempt: Callable[[], T], hint: str = "") -> T:
    """Call `attempt` until it no longer raises NotYet. The user sees who waits for what, and why."""
    said = (0.0, "")

    def report(state: tenacity.RetryCallState) -> None:
        nonlocal said
        seen = str(state.outcome and state.outcome.exception())
        if time.monotonic() - said[0] > (_REMINDER if seen == said[1] else _REMINDER / 6):
            said = (time.monotonic(), seen)
            say(f"{who}: waiting for {what} ({state.seconds_since_start or 0:.0f}s): {seen}")

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(NotYet) & tenacity.retry_if_not_exception_type(Refused),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_incrementing(0.5, 0.1, 5),
        before_sleep=report,
        reraise=True,
    )
    try:
        return retrying(attempt)
    except Refused as refusal:
        raise Stop(f"{who}: {refusal}") from None
    except NotYet as last:
        raise Stop(
            f"{who}: gave up waiting for {what} after {seconds:.0f}s. Last seen: {last}\n{hint}".strip()
        ) from None


def glance(attempt: Callable[[], T]) -> T | None:
    """One try, for when no answer is an answer too."""
    with suppress(NotYet):
        return attempt()
    return None
