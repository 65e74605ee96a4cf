"""`make docs`: write the config reference and the editors' JSON Schema from the models."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from boatyard.config.block import Block, block_in, to_camel
from boatyard.config.spec import ClusterSpec, NodeSpec, Pool, Settings

DOCS = Path(__file__).resolve().parents[1] / "docs"
Schema = dict[str, Any]

_SECURE = {"type": "object", "required": ["secure"], "maxProperties": 1}
_HEAD = """# Config reference

<!-- `make docs` writes this page from the models in components/config. -->

[Stack files](stacks.md) has the rules behind these keys. Wherever a list is expected, one value will do.
A key marked *not yet* is accepted with a warning, and has no effect.
"""


class _AsTyped(GenerateJsonSchema):
    """What users may write, which is more than the types that it becomes."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tuple_schema(self, schema: Any) -> Schema:
        many = super().tuple_schema(schema)
        return {"anyOf": [many, many["items"]]}

    def model_schema(self, schema: Any) -> Schema:
        block = super().model_schema(schema)
        model: type[Block] = schema["cls"]
        for name, field in model.model_fields.items():
            key = block["properties"][to_camel(name)]
            key.pop("default", None)
            if not field.is_required() and not isinstance(field.default, Block | None | dict) and field.default != ():
                key["default"] = TypeAdapter(field.rebuild_annotation()).dump_python(field.default, mode="json")
        plain = ["string"] if model.__name__ == "InstallDisk" else []
        return block | {"type": ["object", "null", *plain]}


def _with_secrets(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_with_secrets, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("format") == "password" or schema.get("title") == "URL":
        return {"anyOf": [schema, _SECURE]}
    return {key: _with_secrets(value) for key, value in schema.items()}


def _stack_schema(spec: Schema) -> Schema:
    config = {
        "type": "object",
        "properties": {f"boatyard:{key}": value for key, value in spec["properties"].items()},
        "required": [f"boatyard:{key}" for key in spec["required"]],
        # Other namespaces' keys are none of our business.
        "patternProperties": {"^(?!boatyard:)": {}},
        "additionalProperties": False,
    }
    head = {"$schema": _AsTyped.schema_dialect, "title": "A Boatyard stack file", "type": "object"}
    stack: Schema = _with_secrets(head | {"properties": {"config": config}, "$defs": spec["$defs"]})
    return stack


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return _type(schema["anyOf"][0])
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if schema.get("type") == "array":
        return f"list of {_type(schema['items'])}"
    if schema.get("type") == "object":
        values = schema.get("additionalProperties")
        return f"map of {_type(values)}" if isinstance(values, dict) else "map"
    if isinstance(schema.get("type"), list) and "title" not in schema:
        return "text"
    return "secret" if schema.get("format") == "password" else str(schema.get("title") or schema.get("type", "any"))


def _section(model: type[Block], schema: Schema) -> str:
    shared = issubclass(model, Settings) and model is not Settings
    lines = [
        f"## {model.__name__}",
        "",
        f"{model.__doc__}{' It also takes all of [Settings](#settings).' * shared}",
        "",
    ]
    lines += ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    for name in model.model_fields:
        if shared and name in Settings.model_fields:
            continue
        key = schema["properties"][to_camel(name)]
        shown = key.get("default")
        shown = shown[0] if isinstance(shown, list) else shown
        default = "required" if to_camel(name) in schema.get("required", ()) else ""
        default = default if shown is None else f"`{shown if isinstance(shown, str) else json.dumps(shown)}`"
        meaning = ("*Not yet.* " if "x-planned" in key else "") + key["description"]
        lines.append(f"| `{to_camel(name)}` | {_type(key)} | {default} | {meaning} |")
    return "\n".join(lines)


def _models() -> list[type[Block]]:
    found: list[type[Block]] = [ClusterSpec, Pool, NodeSpec, Settings]
    for model in found:
        inner = (block_in(field.annotation) for field in model.model_fields.values())
        found += [block for block in dict.fromkeys(inner) if block and block not in found]
    return found


def pages() -> dict[str, str]:
    sections = [_section(model, model.model_json_schema(schema_generator=_AsTyped)) for model in _models()]
    schema = _stack_schema(ClusterSpec.model_json_schema(schema_generator=_AsTyped))
    return {
        "config.md": _HEAD + "".join(f"\n{section}\n" for section in sections),
        "stack.schema.json": json.dumps(schema, indent=1) + "\n",
    }


if __name__ == "__main__":
    for page, text in pages().items():
        (DOCS / page).write_text(text)
