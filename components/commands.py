"""Steps as Pulumi resources."""

from typing import Any

import pulumi
from pulumi_command import local

from .steps.requests import Request

# State freezes this text, so it names no absolute path. Pulumi runs it in the project's folder.
_PYTHON = '"$(PATH=".venv/bin:venv/bin:$PATH" command -v python3)" -P -m boatyard.steps'
_INPUTS = ["create", "update", "delete", "stdin", "environment", "interpreter", "logging", "addPreviousOutputInEnv"]


def step(
    name: str,
    verb: str | None,
    request: pulumi.Input[Request],
    opts: pulumi.ResourceOptions,
    *,
    delete: str | None = None,
    remembers: bool = False,
) -> local.Command:
    """Runs again whenever its request changes. A step that `remembers` is told what it printed last."""
    return _command(
        name,
        request,
        # A replacement would otherwise run the old delete last, and undo the new create.
        opts.merge(pulumi.ResourceOptions(delete_before_replace=True)),
        create=_script(verb),
        update=_script(verb),
        delete=delete and _script(delete),
        add_previous_output_in_env=remembers,
    )


def once(name: str, verb: str, request: pulumi.Input[Request], opts: pulumi.ResourceOptions) -> local.Command:
    """Runs once in the life of the cluster. Its output is a secret."""
    return _command(
        name,
        request,
        opts.merge(pulumi.ResourceOptions(ignore_changes=_INPUTS, additional_secret_outputs=["stdout"])),
        create=_script(verb),
        # Should an update ever happen, it must neither run `create` again nor blank the keys in stdout.
        update='printf %s "$PULUMI_COMMAND_STDOUT"',
    )


def _script(verb: str | None) -> str:
    return f"exec {_PYTHON} {verb}" if verb else "true"


def _command(name: str, request: pulumi.Input[Request], opts: pulumi.ResourceOptions, **args: Any) -> local.Command:
    stdin = pulumi.Output.secret(request).apply(lambda known: known.model_dump_json())
    # Progress goes to stderr, and results to stdout.
    return local.Command(name, stdin=stdin, logging=local.Logging.STDERR, opts=opts, **args)
