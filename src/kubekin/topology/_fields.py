"""Reads fields by their wire names from models and dicts alike, whatever shape they are in."""

import enum
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple, TypeVar

import msgspec

from kubekin._errors import KubekinError
from kubekin._model.wire import to_wire

T = TypeVar("T")

_NOT_YET_CREATED = datetime.max.replace(tzinfo=UTC)


class Malformed(NamedTuple):
    """Stands where a value would be, had it had the right shape."""

    why: str


def field(value: Any, *path: str) -> Any:
    """The value at a path, or None."""
    for name in path:
        if isinstance(value, msgspec.Struct):
            value = getattr(value, _attributes(type(value)).get(name, ""), None)
        else:
            value = value.get(name) if isinstance(value, Mapping) else None
    if isinstance(value, enum.Enum):
        return value.value
    return None if value is msgspec.UNSET else value


def text(value: Any, *path: str) -> str:
    found = field(value, *path)
    return found if isinstance(found, str) else ""


def items(value: Any, *path: str) -> list[Any]:
    found = field(value, *path)
    return list(found) if isinstance(found, list | tuple) else []


def parsed(value: Any, model: type[T]) -> T | Malformed:
    if type(value) is model:
        return value
    try:
        return msgspec.convert(to_wire(value), model)
    except (msgspec.ValidationError, KubekinError, TypeError, UnicodeError) as error:
        return Malformed(str(error))


def entries(value: Any, model: type[T], *path: str) -> Iterator[tuple[str, T | Malformed]]:
    """Each entry of a list with its place, so that a bad one spoils no other."""
    found, where = field(value, *path), ".".join(path)
    if isinstance(found, list | tuple):
        for position, entry in enumerate(found):
            yield f"{where}[{position}]", parsed(entry, model)
    elif found is not None:
        yield where, Malformed("Expected `array`")


def age_rank(obj: Any) -> tuple[datetime, str]:
    """Sorts the older object first. One that the server has not stamped is the newest."""
    created = parsed(field(obj, "metadata", "creationTimestamp"), datetime)
    if isinstance(created, Malformed):
        created = _NOT_YET_CREATED
    name = f"{text(obj, 'metadata', 'namespace')}/{text(obj, 'metadata', 'name')}"
    return created.replace(tzinfo=created.tzinfo or UTC), name


@cache
def _attributes(model: type[msgspec.Struct]) -> dict[str, str]:
    return dict(zip(model.__struct_encode_fields__, model.__struct_fields__, strict=True))
