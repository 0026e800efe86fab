"""Whether a live child still holds what we declared, without knowing its schema.

An edit takes a field out of our field set, whatever the server made of our value. So a child is
as declared if its digest matches and we still own every declared path.
"""

from collections.abc import Iterator
from typing import Any

from kubekin._engine import marks
from kubekin._engine.fieldset import position, step_value
from kubekin._model.kinds import Json

_IDENTITY = ("apiVersion", "kind", "name", "namespace")  # the server gives these no owner
_MARKS = {
    "f:labels": (*marks.LABELS, marks.MANAGED_BY_LABEL),
    "f:annotations": marks.ANNOTATIONS,
}


def still_declared(declared: Json, live: Json, fields: Json) -> bool:
    declared = _without_identity(declared)
    declared["metadata"] = _without_identity(declared["metadata"])
    return _covers(declared, live, fields)


def same_by_value(declared: Json, live: Json, fields: Json) -> bool:
    """For a child that may carry no digest: equal values, and we own nothing more."""
    content = _without_identity(declared)
    return (
        _within(content, live)
        and still_declared(declared, live, fields)
        and not _owns_more(content, _without_marks(fields))
    )


def differing(declared: Any, live: Any, path: str = "") -> Iterator[str]:
    """Where a declared value is not the live one, for a message. No value is shown."""
    if isinstance(declared, dict) and isinstance(live, dict):
        for name, value in (declared if path else _without_identity(declared)).items():
            yield from differing(value, live.get(name), f"{path}.{name}" if path else name)
    elif isinstance(declared, list) and isinstance(live, list) and len(declared) == len(live):
        for at, pair in enumerate(zip(declared, live, strict=True)):
            yield from differing(*pair, f"{path}[{at}]")
    elif declared != live and (live is not None or not _within(declared, live)):
        yield path


def _without_identity(document: Json) -> Json:
    return {name: value for name, value in document.items() if name not in _IDENTITY}


def _covers(declared: Any, live: Any, fields: Json | None) -> bool:
    if fields is None:
        return _hollow(declared)
    if not fields.keys() - {"."}:
        # Owned whole, or a map that lost its last key to another manager: both look like this.
        return not isinstance(declared, dict) or _within(declared, live, nested=False)
    if isinstance(declared, dict):
        live = live if isinstance(live, dict) else {}
        return all(_covers(v, live.get(k), fields.get(f"f:{k}")) for k, v in declared.items())
    if isinstance(declared, list):
        return _covers_entries(declared, live if isinstance(live, list) else [], fields)
    return True


def _covers_entries(declared: list[Any], live: list[Any], fields: Json) -> bool:
    """Match entries to keys one to one. Keys hold defaults, so the most specific go first."""
    free = [step for step in fields if step != "."]
    names = {name for step in free if step[0] == "k" for name in step_value(step)}
    places: dict[int, int] = {}
    for at, entry in sorted(enumerate(declared), key=lambda pair: -_stated(pair[1], names)):
        step = next((step for step in free if _could_be(entry, step)), None)
        place = None if step is None else position(live, step)
        if step is None or place is None or not _covers(entry, live[place], fields[step]):
            return False
        free.remove(step)
        places[at] = place
    order = [places[at] for at in range(len(declared))]
    return order == sorted(order)


def _stated(entry: Any, names: set[str]) -> int:
    return len(names & entry.keys()) if isinstance(entry, dict) else 0


def _could_be(entry: Any, step: str) -> bool:
    key = step_value(step)
    if step[0] == "v":
        return bool(entry == key)
    return isinstance(entry, dict) and all(entry.get(k, v) == v for k, v in key.items())


def _hollow(value: Any) -> bool:
    """Containers with nothing in them, which need no owner."""
    return value == [] or (isinstance(value, dict) and all(map(_hollow, value.values())))


def _within(declared: Any, live: Any, *, nested: bool = True) -> bool:
    """Whether `live` has every declared value. The server drops zero values from its own kinds."""
    if live is None:
        return not declared or _hollow(declared)
    if isinstance(declared, dict):
        return isinstance(live, dict) and all(
            _within(value, live.get(name), nested=nested) for name, value in declared.items()
        )
    if isinstance(declared, list) and isinstance(live, list):
        return not nested or all(any(_within(entry, other) for other in live) for entry in declared)
    return bool(declared == live)


def _without_marks(fields: Json) -> Json:
    metadata = dict(fields.get("f:metadata", {}))
    metadata.pop("f:ownerReferences", None)
    for step, names in _MARKS.items():
        rest = {s: n for s, n in metadata.pop(step, {}).items() if s[2:] not in names and s != "."}
        if rest:
            metadata[step] = rest
    return {**fields, "f:metadata": metadata}


def _owns_more(declared: Any, fields: Json) -> bool:
    for step, node in fields.items():
        if step == ".":
            continue
        if isinstance(declared, list):
            if not any(_could_be(entry, step) for entry in declared):
                return True
        elif step[2:] not in declared or _owns_more(declared[step[2:]], node):
            return True
    return False
