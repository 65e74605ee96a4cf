"""The steps that get boot images ready."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from . import requests
from .waiting import NotYet, Stop, say, wait

_PATIENCE = 30
_BUILD = 900
"""Seconds. The factory builds an image when it is first asked for, and says nothing until it is done."""


def schematic(request: requests.Schematic) -> None:
    """A factory serves a schematic's images only once someone has posted it there."""
    post = Request(f"{request.factory}/schematics", request.text.encode(), {"Content-Type": "application/yaml"})

    def attempt() -> str:
        with _open(post, _PATIENCE, "Check talos.factory.") as response:
            return str(json.load(response)["id"])

    hint = "Set talos.factory to one that this machine can reach, or talos.schematic to an id that it has."
    if (theirs := wait("schematic", request.factory, _PATIENCE, attempt, hint)) != request.id:
        raise Stop(f"{request.factory} calls this schematic {theirs}, not {request.id}. Set talos.schematic to that.")


def download(request: requests.Download) -> None:
    file = Path(request.file)
    partial = file.with_suffix(".partial")

    def attempt() -> None:
        fix = "Check the Talos version, the extensions' names and any image URL."
        with _open(Request(request.url), _BUILD, fix) as response, partial.open("wb") as sink:
            shutil.copyfileobj(response, sink)
            if response.length:
                raise NotYet("the download was cut short")
        partial.replace(file)

    if file.exists():
        return
    say(f"image: downloading {request.url}")
    file.parent.mkdir(exist_ok=True)
    wait("image", request.url, _PATIENCE, attempt)


def discard(request: requests.Download) -> None:
    """The delete of `download`."""
    Path(request.file).unlink(missing_ok=True)
    with suppress(OSError):
        Path(request.file).parent.rmdir()


@contextmanager
def _open(request: Request, timeout: int, fix: str) -> Iterator[HTTPResponse]:
    request.add_header("User-Agent", "boatyard")
    try:
        with urlopen(request, timeout=timeout) as response:
            yield response
    except (OSError, HTTPException, ValueError, KeyError) as error:
        if isinstance(error, HTTPError) and error.code < 500 and error.code != 429:
            said = error.read(300).decode(errors="replace").strip()
            raise Stop(f"{request.full_url} answers {error.code}: {said}. {fix}") from None
        raise NotYet(str(error)) from None
