"""`python -m boatyard.steps VERB`, with the verb's request on stdin. The verbs are a stored format."""

import sys
from importlib import import_module
from typing import get_type_hints

from pydantic import ValidationError

from .waiting import Stop

# By name, so that a step loads only what it needs.
_MODULES = {
    "cluster_steps": "anchor found access ready",
    "roster_step": "roster",
    "drain_step": "drain",
    "node_steps": "claim release member leave",
    "image_steps": "schematic download discard",
    "k3s_steps": "channel contact",
    "credential_files": "unsave",
}


def main(verb: str) -> None:
    if not (module := next((name for name, verbs in _MODULES.items() if verb in verbs.split()), None)):
        sys.exit(f"'{verb}' is not a step of this Boatyard. If a newer one wrote the state, upgrade.")
    step = getattr(import_module(f".{module}", __package__), verb)
    try:
        request = get_type_hints(step)["request"].model_validate_json(sys.stdin.buffer.read())
    except ValidationError:
        sys.exit(f"This Boatyard cannot read the request for '{verb}'. If a newer one wrote the state, upgrade.")
    try:
        # Only on success: a failed command's stdout goes into the error, and some steps print keys.
        print(step(request) or "")
    except Stop as stop:
        sys.exit(str(stop))
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run it again to go on.")


main(" ".join(sys.argv[1:]))
