"""One version of one object, decoded into the models that read it."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import msgspec

from kubekin._model.kinds import Json, Kind, Model
from kubekin._model.meta import ObjectMeta
from kubekin._model.struct import Struct
from kubekin._model.wire import from_wire

Key: TypeAlias = tuple[str, str]  # namespace ("" if cluster-scoped) and name
RawObject: TypeAlias = bytes | msgspec.Raw

SECRET = Kind("v1", "Secret")


class Keep(enum.IntEnum):
    """How much of an object's JSON the writer needs beside its models."""

    NOTHING = 0
    STATUS = 1
    WHOLE = 2


class Misfit(NamedTuple):
    """Stands where an object would be, had it fitted the model."""

    reason: str


class Identity(Struct, gc=False):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Head(Struct, gc=False):
    metadata: Identity


class _MetaOnly(Struct):
    metadata: ObjectMeta


class _Managed(Struct):
    managed_fields: msgspec.Raw = msgspec.Raw(b"null")


class _StatusPart(Struct):
    metadata: _Managed
    status: msgspec.Raw = msgspec.Raw(b"null")


_HEAD = msgspec.json.Decoder(_Head)
_STATUS_PART = msgspec.json.Decoder(_StatusPart)


class Entry(msgspec.Struct, gc=False, eq=False):
    resource_version: str
    meta: ObjectMeta
    values: tuple[Any, ...]  # an object or a Misfit for each of the source's models
    body: bytes  # as much JSON as `Keep` asks for

    @property
    def version(self) -> int:
        return version_number(self.resource_version)

    def document(self) -> Json:
        document: Json = msgspec.json.decode(self.body)
        return document


def version_number(resource_version: str) -> int:
    """Versions of one kind are ordered integers. 0 stands for one that cannot be compared."""
    return int(resource_version) if resource_version.isdecimal() else 0


def identify(raw: RawObject) -> Identity:
    return _HEAD.decode(raw).metadata


def metadata_of(raw: RawObject) -> ObjectMeta:
    return from_wire(raw, _MetaOnly).metadata


def decode(raw: RawObject, resource_version: str, models: Sequence[Model], keep: Keep) -> Entry:
    values = tuple([_project(raw, model) for model in models])
    meta = getattr(values[0], "metadata", None) if values else None
    if type(meta) is not ObjectMeta:
        meta = metadata_of(raw)
    if keep is Keep.WHOLE:
        body = bytes(raw)
    elif keep is Keep.STATUS:
        body = msgspec.json.encode(_STATUS_PART.decode(raw))
    else:
        body = b""
    return Entry(resource_version, meta, values, body)


def _project(raw: RawObject, model: Model) -> Any:
    try:
        if not isinstance(model, Kind):
            return from_wire(raw, model)
        document = msgspec.json.decode(raw)
    except Exception as error:  # a model's __post_init__ may raise anything
        return Misfit(str(error))
    # A list's items come without these two, and a watch's with them.
    document["apiVersion"], document["kind"] = model.api_version, model.kind
    document["metadata"].pop("resourceVersion", None)
    document["metadata"].pop("managedFields", None)
    return document
