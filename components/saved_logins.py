"""`kubeconfigPath` and `talosconfigPath`."""

import os
from typing import Any, Literal

import pulumi

from .commands import step
from .platforms import short_hash
from .steps.credential_files import save
from .steps.requests import SavedLogin
from .steps.waiting import Stop


def save_login(
    prefix: str,
    kind: Literal["kubeconfig", "talosconfig"],
    cluster: str,
    path: str,
    mode: str,
    ca: pulumi.Output[str],
    text: pulumi.Output[str],
    opts: pulumi.ResourceOptions,
) -> None:
    """Every `up` writes the file, so that any checkout has it. The resource is only there to take it away again."""
    file = os.path.normpath(f"{path}{cluster}.{kind}" if path.endswith("/") else path)
    request = ca.apply(lambda known: SavedLogin(kind=kind, name=cluster, ca=known, path=file))
    step(f"{prefix}-{kind}-{short_hash(file)}", None, request, opts, delete="unsave")

    def write(known: list[Any]) -> None:
        try:
            save(known[0], known[1], int(mode, 8))
        except Stop as stop:
            raise pulumi.RunError(str(stop)) from None

    if not pulumi.runtime.is_dry_run():
        pulumi.Output.all(request, text).apply(write)
