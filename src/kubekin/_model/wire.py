"""Models to JSON values and back."""

import math
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

import msgspec

from kubekin._errors import KubekinError

T = TypeVar("T")

_READ_AS_EMPTY = frozenset({"metadata", "spec", "status", "labels", "annotations"})
_SCALARS = frozenset({str, int, bool})


def timestamp(utc: datetime) -> str:
    """In whole seconds, as the server stores a time."""
    return utc.strftime("%Y-%m-%dT%H:%M:%SZ")


def to_wire(value: Any) -> Any:
    """A fresh JSON value for a model or dict, without its `None`s.

    `metadata`, `spec`, `status`, labels and annotations are left out when they are empty and
    the model reads them as empty anyway.
    """
    if type(value) in _SCALARS or value is None:
        return value
    if isinstance(value, float):
        if not math.isfinite(value):  # it would be sent as null
            raise KubekinError(f"JSON has no {value}: send a finite number, or None")
        return value
    if isinstance(value, msgspec.Struct):
        wire = {}
        for name, wire_name, unsent in _fields(type(value)):
            item = getattr(value, name)
            if item is None or item is msgspec.UNSET:
                continue
            item = to_wire(item)
            if item != unsent:
                wire[wire_name] = item
        return wire
    if isinstance(value, Mapping):
        return {
            key if type(key) is str else str(msgspec.to_builtins(key)): to_wire(item)
            for key, item in value.items()
            if item is not None
        }
    if isinstance(value, list | tuple):
        return [to_wire(item) for item in value]
    if isinstance(value, set | frozenset):
        # A set's order differs between processes, and would be a write on each restart.
        return sorted((to_wire(item) for item in value), key=canonical)
    plain = msgspec.to_builtins(value)
    return to_wire(plain) if isinstance(plain, dict) else plain


@cache
def _fields(model: type[msgspec.Struct]) -> tuple[tuple[str, str, Any], ...]:
    """Each field's name, its wire name, and the wire value that is not worth sending."""
    omits = model.__struct_config__.omit_defaults
    fields = []
    for field in msgspec.structs.fields(model):
        unsent: Any = None
        if field.default_factory is not msgspec.NODEFAULT:
            if field.encode_name in _READ_AS_EMPTY:
                unsent = {}
            elif omits and not to_wire(empty := field.default_factory()):
                unsent = to_wire(empty)
        elif omits and field.default is not msgspec.NODEFAULT:
            unsent = to_wire(field.default)
        fields.append((field.name, field.encode_name, unsent))
    return tuple(fields)


def from_wire(raw: bytes | msgspec.Raw, model: type[T]) -> T:
    """Decode JSON, reading `null` as absent. Raises `msgspec.ValidationError` on a misfit."""
    try:
        decoded: T = _decoder(model).decode(raw)  # type: ignore[arg-type]
    except msgspec.ValidationError:
        # Go writes an empty list or map as null. That is rare enough to pay for twice.
        plain = _without_nulls(msgspec.json.decode(raw), msgspec.inspect.type_info(model))
        return msgspec.convert(plain, model)
    return decoded


@cache
def _decoder(model: type[Any]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(model)


def _without_nulls(value: Any, expected: msgspec.inspect.Type) -> Any:
    types = msgspec.inspect
    match expected:
        case types.Metadata():
            return _without_nulls(value, expected.type)
        case types.UnionType() if value is not None:
            for member in expected.types:
                value = _without_nulls(value, member)
        case types.CollectionType() if value is None or isinstance(value, list):
            return [_without_nulls(item, expected.item_type) for item in value or ()]
        case types.DictType() if value is None or isinstance(value, dict):
            return {k: _without_nulls(v, expected.value_type) for k, v in (value or {}).items()}
        case types.StructType() if isinstance(value, dict):
            return {
                field.encode_name: _without_nulls(item, field.type)
                for field in expected.fields
                if field.encode_name in value
                and ((item := value[field.encode_name]) is not None or field.required)
            }
    return value


def canonical(value: Any) -> bytes:
    """JSON whose bytes depend on the value alone."""
    return msgspec.json.encode(value, order="sorted")
