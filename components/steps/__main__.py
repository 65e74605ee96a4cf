"""`python -m boatyard.steps VERB`, with the verb's request on stdin. The verbs are a stored format."""

import sys
from collections.abc import Callable
from typing import Any, get_type_hints

from pydantic import ValidationError

from .cluster_steps import access, anchor, found, ready, roster
from .image_steps import discard, download, schematic
from .node_steps import claim, drain, leave, member, release
from .waiting import Stop

_STEPS: list[Callable[[Any], str | None]]
_STEPS = [anchor, roster, found, access, ready, schematic, download, discard, drain, claim, release, member, leave]


def main(verb: str) -> None:
    steps = {step.__name__: step for step in _STEPS}
    if verb not in steps:
        sys.exit(f"'{verb}' is not a step of this Boatyard. If a newer one wrote the state, upgrade.")
    try:
        request = get_type_hints(steps[verb])["request"].model_validate_json(sys.stdin.buffer.read())
    except ValidationError:
        sys.exit(f"This Boatyard cannot read the request for '{verb}'. If a newer one wrote the state, upgrade.")
    try:
        # Only on success: a failed command's stdout goes into the error, and some steps print keys.
        print(steps[verb](request) or "")
    except Stop as stop:
        sys.exit(str(stop))
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run it again to go on.")


main(" ".join(sys.argv[1:]))
