"""The steps that only a k3s cluster has."""

import json
import re
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import unquote
from urllib.request import HTTPRedirectHandler, build_opener

from . import requests, ssh
from .k3s import K3s
from .waiting import NotYet, Stop, last_output, wait

_CHANNELS = "https://update.k3s.io/v1-release/channels"


class _Unfollowed(HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        return None


def channel(request: requests.Channel) -> str:
    """Print the release that the channel leads to today."""
    url = f"{_CHANNELS}/{request.name}"

    def attempt() -> str:
        try:
            build_opener(_Unfollowed).open(url, timeout=15).close()
        except (OSError, HTTPException) as error:
            if not isinstance(error, HTTPError) or error.code >= 500:
                raise NotYet(str(error)) from None
            if found := re.search(r"v1\.\d+\.\d+[\w.-]*\+k3s\d+$", unquote(error.headers.get("Location", ""))):
                return found[0]
        raise Stop(f"k3s.version: there is no channel {request.name}. Use stable, or a release like v1.34.3+k3s1.")

    return wait("k3s.version", url, 30, attempt, "Without a way there, give a release, like v1.34.3+k3s1.")


def contact(request: requests.Contact) -> str:
    """Print the host key to trust. It only changes with a rebuild, or for a new machine that is blank."""
    pinned, now = json.loads(last_output() or "{}"), {"machine": request.machine, "generation": request.generation}
    if not now.items() <= pinned.items():
        seen = K3s(request.cluster).greet(request.node)
        if seen["owner"] and pinned.get("generation") == request.generation and pinned["key"] != seen["host-key"]:
            raise Stop(f"{request.node.name}: {ssh.changed_key(request.node)}")
        pinned = now | {"key": seen["host-key"]}
    return json.dumps(pinned)
