"""Objects in a form that is equal between rounds, and what differs between two such states."""

import copy
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

from kubekin._engine import marks
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json
from kubekin.testing._convergence.slate import Place

State: TypeAlias = dict[Place, Json]

_BY_CHANCE = re.compile(
    r"(?P<time>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))"
    r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|\d+\.\d+\.\d+\.\d+"
)
_HISTORY = ("resourceVersion", "generation", "managedFields")
_HIDDEN = (".data", ".metadata.annotations")  # kubectl keeps a copy of the data in the latter
_MOST_LINES = 20
_LONGEST_VALUE = 200
_ABSENT: Any = object()


@dataclass(frozen=True, eq=False)
class _Observed:
    """A child's generation counts the writes that it took, and a status may cite another's."""

    number: int
    own: int | None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Observed) and (
            self.number == other.number or (self.number, other.number) == (self.own, other.own)
        )


def comparable(objects: State, uids: set[str], mask: Callable[[Json], object] | None) -> State:
    """`uids` are those of every object that there has been."""
    aliases = dict.fromkeys(uids, "<a deleted object>")
    for place, obj in objects.items():
        aliases[obj["metadata"]["uid"]] = f"<{place}>"
        if place[:2] == ("", "services"):
            aliases |= dict.fromkeys(obj["spec"].get("clusterIPs", ()), f"<the IP of {place}>")
    state = {}
    for place, stored in objects.items():
        obj = copy.deepcopy(stored)
        if mask is not None:
            _apply_mask(mask, obj)
        _forget_history(place, obj)
        obj = _aliased(obj, aliases)
        metadata = obj.setdefault("metadata", {})
        for unordered in ("ownerReferences", "finalizers"):
            metadata.get(unordered, []).sort(key=_text)
        obj["status"] = _tidy(obj.get("status"), stored["metadata"].get("generation"))
        state[place] = obj
    return state


def differences(expected: State, found: State) -> str:
    """One line for each, or nothing. A Secret's values are not shown."""

    def lines() -> Iterator[str]:
        for place in sorted(expected.keys() | found.keys()):
            if place not in found or place not in expected:
                yield f"{place} is {'missing' if place in expected else 'extra'}"
                continue
            for path, was, now in _unequal(expected[place], found[place], ""):
                hidden = place.resource == "secrets" and path.startswith(_HIDDEN)
                yield f"{place} {path}: expected {_shown(was, hidden)}, found {_shown(now, hidden)}"

    shown = list(islice(lines(), _MOST_LINES + 1))
    shown[_MOST_LINES:] = ["and more"] * (len(shown) > _MOST_LINES)
    return "\n".join(f"  {line}" for line in shown)


def _apply_mask(mask: Callable[[Json], object], obj: Json) -> None:
    result = mask(obj)
    # Any other result is let pass, so that `lambda obj: obj.pop("data", None)` is a mask.
    if isinstance(result, dict) and result is not obj and result.keys() >= {"metadata", "kind"}:
        raise KubekinError(
            "mask returned another object, which would be ignored: "
            "edit its argument in place, and return None"
        )


def _forget_history(place: Place, obj: Json) -> None:
    metadata = obj.get("metadata", {})
    for field in _HISTORY:
        metadata.pop(field, None)
    annotations = metadata.get("annotations", {})
    annotations.pop(marks.DIGEST, None)  # the content itself is compared
    if marks.SHARED in annotations:  # any of its claimants may be the holder
        annotations.pop(marks.OWNER, None)
        metadata.get("labels", {}).pop(marks.OWNER_LABEL, None)
    if place[:2] == ("", "services"):
        spec = obj.get("spec", {})
        for holder in (spec, *spec.get("ports", ())):
            for field in holder.keys() & {"nodePort", "healthCheckNodePort"}:
                holder[field] = "<a node port>"


def _aliased(value: Any, aliases: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _aliased(item, aliases) for key, item in value.items()}
    if isinstance(value, list):
        return [_aliased(item, aliases) for item in value]
    if isinstance(value, str):
        return _BY_CHANCE.sub(lambda m: "<a time>" if m["time"] else aliases.get(m[0], m[0]), value)
    return value


def _tidy(status: Any, generation: int | None) -> Any:
    """In a status, empty equals absent, and entries are in the order that they came in."""
    if isinstance(status, list):
        items = [_tidy(item, generation) for item in status]
        return sorted(items, key=_rank) if all(isinstance(i, dict) for i in items) else items
    if not isinstance(status, dict):
        return status
    tidied = {key: _tidy(item, generation) for key, item in status.items()}
    if "observedGeneration" in tidied:
        tidied["observedGeneration"] = _Observed(tidied["observedGeneration"], generation)
    return {key: item for key, item in tidied.items() if item not in (None, [], {})} or None


def _rank(entry: Json) -> tuple[str, str]:
    return str(entry.get("type", entry.get("name"))), _text(entry)


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=lambda o: o.number)


def _unequal(was: Any, now: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(was, dict) and isinstance(now, dict):
        for key in sorted(was.keys() | now.keys()):
            yield from _unequal(was.get(key, _ABSENT), now.get(key, _ABSENT), f"{path}.{key}")
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for index, pair in enumerate(zip(was, now, strict=True)):
            yield from _unequal(*pair, f"{path}[{index}]")
    elif was != now:
        yield path, was, now


def _shown(value: Any, hidden: bool) -> str:
    if value is _ABSENT or value is None:
        return "nothing"
    text = "[secret]" if hidden else _text(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
