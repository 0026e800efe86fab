"""Two versions of an object, compared field by field, with no Secret value in the result."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from kubekin._engine.redaction import MASK
from kubekin._model.kinds import Json
from kubekin._model.wire import canonical

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_PLAIN = re.compile(r"[\w/-]+")
_ENTRY_NAMES = ("type", "name", "uid")


class Field(msgspec.Struct, frozen=True):
    """`None` stands for absent."""

    path: str
    before: Any
    after: Any


def differences(
    before: Json, after: Json, mask: Callable[[str], str], *, is_secret: bool
) -> list[Field]:
    fields = []
    for path, old, new in _compare(before, after, ""):
        shown = _masked(old, mask), _masked(new, mask)
        hidden = is_secret and (path.startswith(("data", "stringData")) or _LAST_APPLIED in path)
        # What now holds a Secret's value most likely held its last one.
        if hidden or (old is not None and shown[1] != new):
            shown = (None if old is None else MASK), (None if new is None else MASK)
        fields.append(Field(mask(path), *shown))
    return fields


def _compare(before: Any, after: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if canonical(before) == canonical(after):
        return
    parts = _parts(before, after, path)
    if parts is None:
        yield path, before, after
        return
    old, new = parts
    for step in new | old:
        if not (step == ".lastTransitionTime" and ".conditions[" in path):  # it follows the status
            yield from _compare(old.get(step), new.get(step), (path + step).removeprefix("."))


def _parts(before: Any, after: Any, path: str) -> tuple[Json, Json] | None:
    """Each side's parts by the step that leads to them; None if they are compared whole."""
    sides = [side for side in (before, after) if side is not None]
    if not any(sides):
        return None
    if all(isinstance(side, dict) for side in sides):
        return _fields(before or {}), _fields(after or {})
    if not all(isinstance(s, list) and all(isinstance(e, dict) for e in s) for s in sides):
        return None
    before, after = before or [], after or []
    for name in _ENTRY_NAMES:
        old, new = _entries(before, name), _entries(after, name)
        in_order = [step for step in old if step in new] == [step for step in new if step in old]
        named = (len(old), len(new)) == (len(before), len(after))
        if named and (in_order or path.endswith("conditions")):
            return old, new
    return tuple({f"[{at}]": e for at, e in enumerate(side)} for side in (before, after))  # type: ignore[return-value]


def _fields(value: Json) -> Json:
    return {
        f".{name}" if _PLAIN.fullmatch(name) else f"[{json.dumps(name, ensure_ascii=False)}]": item
        for name, item in value.items()
    }


def _entries(entries: list[Json], name: str) -> Json:
    return {
        f"[{name}={entry[name]}]": {key: item for key, item in entry.items() if key != name}
        for entry in entries
        if isinstance(entry.get(name), str)
    }


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {mask(key): _masked(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    if isinstance(value, str):
        return mask(value)
    return MASK if type(value) is int and mask(str(value)) == MASK else value
