"""Which revision of a parent each child is on, and the one child that moves next. No I/O."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from kubekin._errors import KubekinError
from kubekin._metacontroller.golang import marshal
from kubekin._metacontroller.models import ConditionCheck
from kubekin._model.kinds import Json

Claim: TypeAlias = tuple[str, str, str]  # a child's group, kind and name

_LONGEST_PREFIX = 212  # a dash and 40 digits make 253


class Standing(NamedTuple):
    """A rolling child that the latest revision wants."""

    current: bool  # it exists, and is as the latest revision wants it
    obstacle: str | None  # why no other child may move while this one is on the latest


class Step(NamedTuple):
    latest: list[Claim]
    older: list[list[Claim]]
    condition: Json


def revision_name(plural: str, group: str, uid: str, patch: Json) -> str:
    digest = hashlib.sha1((uid + marshal(patch)).encode(), usedforsecurity=False).hexdigest()
    # The core group is empty, and no part of a name may begin with a dash.
    return f"{f'{plural}.{group}'[:_LONGEST_PREFIX].rstrip('.')}-{digest}"


def overlaid(base: Json, source: Json, paths: Iterable[str]) -> Json:
    """`base` with the value that `source` has at each path, where it has one."""
    for path in paths:
        base = _overlaid(base, source, path.split("."))
    return base


def _overlaid(base: Any, source: Any, names: list[str]) -> Any:
    if not names:
        return source
    if not isinstance(source, dict) or names[0] not in source:
        return base
    holder = base if isinstance(base, dict) else {}
    absent = object()
    inner = _overlaid(holder.get(names[0], absent), source[names[0]], names[1:])
    return base if inner is absent else holder | {names[0]: inner}


def advance(
    name: str,
    wanted: Mapping[Claim, Standing],
    latest: Iterable[Claim],
    older: Sequence[Iterable[Claim]],
) -> Step:
    """`name` is the latest revision's, and `wanted` is in the order of its answer."""
    on_latest = set(latest)
    behind: dict[Claim, int] = {}
    for place, claims in enumerate(older):
        for claim in claims:
            if claim in wanted and claim not in on_latest and not wanted[claim].current:
                behind.setdefault(claim, place)
    first = next((claim for claim in wanted if claim in behind), None)
    obstacles = (each.obstacle for claim, each in wanted.items() if claim not in behind)
    if first is None:
        condition = _updated("True", "OnLatestRevision", f"latest ControllerRevision: {name}")
    elif obstacle := next(filter(None, obstacles), None):
        condition = _updated("False", "RolloutWaiting", obstacle)
    else:
        del behind[first]
        condition = _updated("False", "RolloutProgressing", f"updating {first[1]} {first[2]}")
    return Step(
        [claim for claim in wanted if claim not in behind],
        [[c for c in wanted if behind.get(c) == place] for place in range(len(older))],
        condition,
    )


def _updated(status: str, reason: str, message: str) -> Json:
    return {"type": "Updated", "status": status, "reason": reason, "message": message}


def standing_of(
    claim: Claim,
    live: Json | None,
    checks: Iterable[ConditionCheck],
    *,
    current: bool,
    in_place: bool,
) -> Standing:
    what = f"child {claim[1]} {claim[2]}"
    if live is None:
        return Standing(False, f"missing {what}")
    if not current:
        return Standing(False, f"{what} is not updated yet")
    if live["metadata"].get("deletionTimestamp"):
        return Standing(True, f"{what} is being deleted")
    status = live["status"] if isinstance(live.get("status"), dict) else {}
    seen = status.get("observedGeneration")
    if in_place and type(seen) is int and 0 < seen < live["metadata"].get("generation", 0):
        return Standing(True, f"{what} has not observed its latest generation")
    failure = next(filter(None, (_failure(status, check) for check in checks)), None)
    return Standing(True, failure and f"{what} failed its status check: {failure}")


def _failure(status: Json, check: ConditionCheck) -> str | None:
    conditions = status["conditions"] if isinstance(status.get("conditions"), list) else []
    found = next((c for c in conditions if _is_of_type(c, check.type)), None)
    if found is None:
        return f"it has no condition {check.type}"
    for field, wanted in (("status", check.status), ("reason", check.reason)):
        if wanted is not None and found.get(field) != wanted:
            return f"the {field} of {check.type} is {found.get(field)!r}, not {wanted!r}"
    return None


def with_condition(status: Json | None, condition: Json) -> Json:
    conditions = (status or {}).get("conditions")
    if not isinstance(conditions, list | None):
        raise KubekinError("the hook's status.conditions must be a list, to hold Updated")
    merged = [condition if _is_of_type(c, condition["type"]) else c for c in conditions or ()]
    return (status or {}) | {"conditions": merged if condition in merged else [*merged, condition]}


def _is_of_type(condition: Any, type: str) -> bool:
    return isinstance(condition, dict) and condition.get("type") == type
