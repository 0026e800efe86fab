"""Reads `managedFields`: which manager owns which part of an object.

A field set is a tree of steps: `f:name` into a field, `k:{...}` into a list's entry by its keys,
`v:...` to a value of a set. `.` stands for the node itself, and a leaf is owned whole.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import msgspec

from kubekin._model.kinds import Json

Path: TypeAlias = tuple[str, ...]


class Managed(NamedTuple):
    manager: str
    applied: bool
    subresource: str
    time: str
    fields: Json


def managers_of(document: Json) -> list[Managed]:
    return [
        Managed(
            entry.get("manager", ""),
            entry.get("operation") == "Apply",
            entry.get("subresource", ""),
            entry.get("time", ""),
            entry.get("fieldsV1") or {},
        )
        for entry in document["metadata"].get("managedFields") or ()
    ]


@lru_cache(maxsize=4096)
def step_value(step: str) -> Any:
    """The keys of a `k:` step, or the value of a `v:` step. Shared: do not change it."""
    return msgspec.json.decode(step[2:])


def position(items: list[Any], step: str) -> int | None:
    wanted = step_value(step)
    for place, item in enumerate(items):
        if step[0] == "v":
            if item == wanted:
                return place
        elif isinstance(item, dict) and all(item.get(k) == v for k, v in wanted.items()):
            return place
    return None


def descend(fields: Json | None, step: str) -> Json | None:
    if not fields:
        return None
    found: Json | None = fields.get(step)
    if found is None and step[0] in "kv":
        # The server escapes JSON as Go does, so the same step can be spelt two ways.
        wanted = step_value(step)
        return next(
            (n for s, n in fields.items() if s[0] == step[0] and step_value(s) == wanted), None
        )
    return found


def owns(fields: Json | None, path: Path) -> bool:
    for step in path:
        fields = descend(fields, step)
    return fields is not None


def leaves(fields: Json, path: Path = ()) -> Iterator[Path]:
    for step, node in fields.items():
        if step != ".":
            yield from leaves(node, (*path, step)) if node.keys() - {"."} else [(*path, step)]


def owned_values(value: Any, fields: Json) -> Any:
    """The part of a value that a field set owns, with list entries in their live order."""
    steps = [step for step in fields if step != "."]
    if not steps:
        return value
    if isinstance(value, dict):
        return {step: owned_values(value.get(step[2:]), fields[step]) for step in steps}
    if isinstance(value, list):
        places = sorted((p, step) for step in steps if (p := position(value, step)) is not None)
        return [owned_values(value[place], fields[step]) for place, step in places]
    return value


def show(path: Path) -> str:
    text = ""
    for step in path:
        if step[0] == "f":
            text += f".{step[2:]}"
        elif isinstance(keys := step_value(step), dict):
            text += f"[{','.join(f'{name}={value}' for name, value in keys.items())}]"
        else:
            text += f"[{keys}]"
    return text.removeprefix(".")
