"""A child as a function declared it, without kubekin's marks."""

import base64
from typing import Any, NamedTuple

import msgspec

from kubekin._cache.entry import SECRET, Key
from kubekin._engine import marks
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind
from kubekin._model.meta import SYSTEM_METADATA
from kubekin._model.wire import canonical

# A child is often built from the metadata of an object that was read.
_NOT_COPIED = (*SYSTEM_METADATA, "generateName")


class ChildClaim(NamedTuple):
    content: bytes  # canonical JSON, so equal claims have equal bytes
    digest: str
    recreate: bool = False
    adopt: bool = False
    outlive: bool = False
    independent: bool = False

    def document(self) -> Json:
        document: Json = msgspec.json.decode(self.content)
        return document

    def __repr__(self) -> str:
        return "KEEP" if self is KEEP else "<child claim>"  # it may be a Secret


KEEP = ChildClaim(b"", "")  # leave the child exactly as it is


def name_of(document: Json, kind: Kind) -> tuple[str, str | None]:
    metadata = document.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    if not name or not isinstance(name, str):
        raise KubekinError(
            f"a {kind.kind} child has no name: set metadata.name "
            "(a generated name could not be found again)"
        )
    return name, document["metadata"].get("namespace")


def is_addressable(key: Key) -> bool:
    return bool(key[1]) and not any(
        not isinstance(part, str) or part in (".", "..") or "/" in part for part in key
    )


def claim_for(
    document: Json, kind: Kind, key: Key, *, has_status: bool, **options: bool
) -> ChildClaim:
    """Takes `document` over."""
    document["apiVersion"], document["kind"] = kind.api_version, kind.kind
    metadata = document["metadata"]
    if metadata.get("uid"):  # another object's owners and finalizers are not this one's
        metadata.pop("ownerReferences", None)
        metadata.pop("finalizers", None)
    for name in _NOT_COPIED:
        metadata.pop(name, None)
    if key[0]:
        metadata["namespace"] = key[0]
    else:
        metadata.pop("namespace", None)
    for field, ours in (("labels", marks.LABELS), ("annotations", marks.ANNOTATIONS)):
        if (given := metadata.pop(field, None)) and (kept := _without(given, ours, field)):
            metadata[field] = kept
    if has_status:
        document.pop("status", None)
    if kind == SECRET and (plain := document.pop("stringData", None)):
        # The server would own these as stringData, and edits to data would go unseen.
        for name, value in _without(plain, (), "stringData").items():
            if not isinstance(value, str):
                raise KubekinError(f"stringData[{name!r}] of Secret {key[1]!r} must be a string")
            document.setdefault("data", {})[name] = base64.b64encode(value.encode()).decode()
    content = canonical(document)
    return ChildClaim(content, marks.digest(content), **options)


def _without(values: Any, names: tuple[str, ...], field: str) -> Json:
    if not isinstance(values, dict):
        raise KubekinError(f"a child's {field} must be a dict, not a {type(values).__name__}")
    return {name: value for name, value in values.items() if name not in names}
