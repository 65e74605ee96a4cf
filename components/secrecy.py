"""Free-form settings on their way to a provider."""

from typing import Any

import pulumi
from pydantic import SecretStr


def as_inputs(value: Any) -> Any:
    """A SecretStr alone does not encrypt state, so each becomes a secret Output."""
    if isinstance(value, SecretStr):
        return pulumi.Output.secret(value.get_secret_value())
    if isinstance(value, dict):
        return {key: as_inputs(item) for key, item in value.items()}
    return list(map(as_inputs, value)) if isinstance(value, list | tuple) else value
