"""YAML as Pulumi and Talos read it. PyYAML alone would make `off` a boolean and some MAC addresses numbers."""

import re
from contextlib import suppress
from datetime import date
from typing import Any, ClassVar

import yaml

LIMIT = 4 * 1024**2
TOO_LARGE = "is larger than 4 MiB, with its aliases expanded. Use `count` for nodes, and fewer aliases."
_TAG = "tag:yaml.org,2002:"
_IMPLICIT = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|[0-9][0-9_]{0,99})",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar = {}  # type: ignore[misc]


class _StackLoader(_Loader):
    pass


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _integer(loader: _Loader, node: yaml.ScalarNode) -> int:
    digits = node.value.replace("_", "")
    return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 10 if digits.lstrip("+-").isdigit() else 0)


def _date(loader: _Loader, node: yaml.ScalarNode) -> str:
    with suppress(ValueError):
        return f"{date(*map(int, node.value.split('-')))} 00:00:00 +0000 UTC"
    return str(node.value)


for _name, _pattern in _IMPLICIT.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_TAG + _name, re.compile(f"({_pattern})$"), None)
_Loader.add_constructor(_TAG + "int", _integer)
# Pulumi hands an unquoted date to the program in Go's own spelling.
_StackLoader.add_implicit_resolver(_TAG + "timestamp", re.compile(r"\d{4}-\d\d?-\d\d?$"), None)
_StackLoader.add_constructor(_TAG + "timestamp", _date)


def documents(source: str | bytes, *, stack: bool = False) -> list[Any]:
    """Every document in `source` that is not empty. A ValueError says what is wrong, and quotes no value."""
    if len(source) > LIMIT:
        raise ValueError(TOO_LARGE)
    loader, found = (_StackLoader if stack else _Loader)(source), []
    try:
        _check_bulk(source)
        while loader.check_node():
            if (node := loader.get_node()) and _size(node, {}) > LIMIT:
                raise ValueError(TOO_LARGE)
            found.append(loader.construct_document(node))
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = re.sub(r" for the tag .*", " for a value that starts with !", error.problem or "", flags=re.DOTALL)
        fix = "Check quotes and indentation, which takes plain spaces: no tabs or no-break spaces."
        raise ValueError(f"is not valid YAML{line}: {problem}. {fix}") from None
    except yaml.YAMLError:
        raise ValueError("holds bytes that are not text. Save it as UTF-8.") from None
    except RecursionError:
        raise ValueError("has an alias that contains itself. Remove that alias.") from None
    return [document for document in found if document is not None]


def verbatim(source: str | bytes) -> str:
    """`source` as text, with every scalar as it was typed. Loading and dumping it would turn 1.30 into 1.3."""
    return str(yaml.emit(yaml.parse(source, _Loader), Dumper=_Dumper))


def dump(*found: object) -> str:
    """YAML whose strings stay strings for readers of YAML 1.1 and 1.2 alike."""
    return yaml.dump_all(found, Dumper=_Dumper, sort_keys=False)


def _check_bulk(source: str | bytes) -> None:
    """Streams, so that it can refuse what would take long to load, or would crash libyaml's recursion."""
    depth = 0
    for count, event in enumerate(yaml.parse(source, _Loader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > 100:
            raise ValueError("nests more than 100 levels deep. Flatten it.")
        if count > 200_000:
            raise ValueError("has more entries than 1,000 nodes need, and a stack holds no more. Split the cluster.")
        if (getattr(event, "tag", None) or "").removeprefix(_TAG) in (*_IMPLICIT, "timestamp"):
            raise yaml.MarkedYAMLError(problem="found a !! type tag", problem_mark=event.start_mark)  # type: ignore[arg-type]


def _size(node: yaml.Node, known: dict[int, int]) -> int:
    """The length of `node` with aliases expanded, without expanding them. Refuses repeated keys on the way."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 2
    if id(node) not in known:
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children, seen = [part for pair in node.value for part in pair], set()
            for key in children[::2]:
                if (name := key.value if isinstance(key, yaml.ScalarNode) else id(key)) in seen:
                    raise ValueError(f"repeats the key '{name}' at line {key.start_mark.line + 1}. Keep one of them.")
                seen.add(name)
        known[id(node)] = 2 + sum(_size(child, known) for child in children)
    return known[id(node)]
