"""The base of every model in the stack format."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any, ClassVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, model_validator


def to_camel(name: str) -> str:
    # Pydantic's own would write k3S.
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


class Block(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    may_be_blank: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _blanks(cls, data: Any) -> Any:
        """A key with nothing after it was not set, unless its being there is all that it has to say."""
        if data in (None, ""):
            return {}
        if not isinstance(data, dict):
            return data
        blank = {key for key, value in data.items() if value in (None, "") and key in keys_of(cls)}
        return {key: value for key, value in data.items() if key not in blank} | {
            key: {} for key in blank.intersection(cls.may_be_blank)
        }


def planned(feature: str, **field: Any) -> Any:
    """A key that is accepted, with a warning, because `feature` does not exist yet."""
    return Field(json_schema_extra={"x-planned": feature}, **(field or {"default": None}))


def planned_keys(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    """The path and missing feature of every planned key that is set in `value`."""
    if isinstance(value, Block):
        for name in sorted(value.model_fields_set):
            extra, here = type(value).model_fields[name].json_schema_extra, f"{path}{to_camel(name)}"
            if isinstance(extra, dict):
                yield here, str(extra["x-planned"])
            else:
                yield from planned_keys(getattr(value, name), f"{here}.")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from planned_keys(item, f"{path}{key}.")


def block_in(annotation: Any) -> type[Block] | None:
    """The model inside an annotation such as `X | None` or `dict[str, X]`."""
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Block):
        return annotation
    return next(filter(None, map(block_in, get_args(annotation))), None)


@cache
def keys_of(model: type[Block]) -> dict[str, Any]:
    return {to_camel(name): field.annotation for name, field in model.model_fields.items()}


def nearest(key: str, known: list[str]) -> str | None:
    folded = {name.lower(): name for name in known}
    close = get_close_matches(key.lower().replace("_", "").replace("-", ""), folded, 1, 0.7)
    return folded[close[0]] if close else None


def merge(under: Any, over: Any) -> Any:
    """Blocks and maps merge, deeply. Anything else replaces."""
    if isinstance(under, Block) and isinstance(over, Block):
        names = over.model_fields_set & type(under).model_fields.keys()
        return under.model_copy(update={name: merge(getattr(under, name), getattr(over, name)) for name in names})
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: merge(under.get(key), value) for key, value in over.items()}
    return over
