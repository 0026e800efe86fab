"""Class names: short, free of clashes, and independent of the order of the input."""

import keyword
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import count

from kubekin._codegen.records import Field, Place, Record
from kubekin._codegen.translation import HANDWRITTEN
from kubekin._codegen.words import class_name
from kubekin._model.kinds import ApiResource

_RESERVED = frozenset({"Annotated", "Any", "Resource", "Struct", "I", "O", *keyword.kwlist})
# Alone, these say nothing, or would clash with what an operator imports anyway.
_VAGUE = frozenset(
    {"Add", "Default", "From", "Item", "Metadata", "Remove", "Set", "Spec", "Status", "To", "Value"}
    | {"Context", "Exception", "Kind", "Operator", "Type", "Warning"}
)


def kind_names(kinds: Mapping[str, ApiResource]) -> dict[str, str]:
    """A class name for each kind's definition: the kind, after its group where that is needed."""
    uses = Counter(class_name(served.kind) for served in kinds.values())
    taken = {*_RESERVED, *(name for name in uses if uses[name] > 1)}
    names = {}
    for key in sorted(kinds, key=lambda key: (class_name(kinds[key].kind) in taken, key)):
        group, _, version = kinds[key].api_version.rpartition("/")
        kind = class_name(kinds[key].kind)
        owner = group.split(".")[-2:][0]
        prefixes = ("", class_name(owner), class_name(group), class_name(f"{group}.{version}"))
        names[key] = _take((prefix + kind for prefix in prefixes), taken)
    return names


def name_records(defined: Mapping[str, Record], inline: Iterable[Record]) -> None:
    """Name the records of one module.

    An inline record is named after its property. Where two want one name, the one nearest to the
    top of its kind keeps it, so a field that a later release adds deeper down renames nothing.
    The others, and all that tie, put their parents' names in front. Those of one shape become
    one class with several names, so the names outlast a release in which the shapes part.
    """
    taken = {*_RESERVED, *(record.name for record in defined.values() if record.served)}
    for key, record in sorted(defined.items()):
        if not record.served:
            package = class_name(".".join(key.split(".")[-3:-1]))
            record.name = _take((record.name, package + record.name), taken)

    taken |= HANDWRITTEN.keys()
    waiting: dict[Record, list[str]] = {}
    shapes: dict[tuple[Field, ...], Record] = {}
    for record in sorted(inline, key=lambda record: min(map(_rank, record.places))):
        if record.name:
            record.name = _take((record.name,), taken)
            continue
        waiting[record] = _candidates(min(record.places, key=_rank))
        if shapes.setdefault(record.fields, record) is not record:
            record.same_as = shapes[record.fields]
    while waiting:
        rivals = defaultdict(list)
        for record, candidates in waiting.items():
            rivals[candidates[0]].append(record)
        for name, records in rivals.items():
            depths = [min(map(_rank, record.places))[0] for record in records]
            clear_winner = name not in taken and depths.count(depths[0]) == 1
            for record in records:
                if (clear_winner and record is records[0]) or len(waiting[record]) == 1:
                    record.name = _take(waiting.pop(record), taken)
                else:
                    del waiting[record][0]


def _rank(place: Place) -> tuple[int, Place]:
    # What is under `spec` is the thing itself, and what is under `status` a report on it.
    return len(place) - (place[1] == "spec"), place


def _candidates(place: Place) -> list[str]:
    top, *path = place
    parts = [top, *map(class_name, path[1:] if path[0] == "spec" and path[1:] else path)]
    names = ("".join(parts[start:]) for start in reversed(range(len(parts))))
    return [name for name in names if name not in _VAGUE] or ["".join(parts)]


def _take(candidates: Iterable[str], taken: set[str]) -> str:
    """The first candidate that is free, or else the last with a number."""
    names = list(candidates)
    free = next((name for name in names if name not in taken), None)
    name = free or next(name for n in count(2) if (name := f"{names[-1]}{n}") not in taken)
    taken.add(name)
    return name
