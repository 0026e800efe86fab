"""The children in a hook's answer, checked whole before anything is written."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from kubekin._client.client import Client
from kubekin._client.paths import object_path
from kubekin._engine.reports import Ref
from kubekin._errors import KubekinError
from kubekin._metacontroller.definition import ANYWHERE, CHILD_NAMESPACES, Definition
from kubekin._metacontroller.merge import LAST_APPLIED
from kubekin._metacontroller.ownership import Ownership
from kubekin._model.kinds import ApiResource, Json, Kind
from kubekin._model.struct import Struct


class _Metadata(Struct):
    name: str
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str | None] | None = None
    owner_references: list[dict[str, Any]] | None = None


class Head(Struct):
    """The part of an object that kubekin itself reads."""

    api_version: str
    kind: str
    metadata: _Metadata


class Desired(NamedTuple):
    resource: ApiResource
    document: Json
    distant: bool  # it bears kubekin's marks, since it cannot bear an owner reference


def head_of(document: Json) -> Head:
    try:
        return msgspec.convert(document, Head)
    except msgspec.ValidationError as error:
        raise KubekinError(str(error)) from None


async def desired_children(
    entries: Iterable[Json], definition: Definition, ownership: Ownership, client: Client
) -> dict[Ref, Desired]:
    desired = {}
    for place, entry in enumerate(entries):
        try:
            ref, child = await _desired(entry, definition, ownership, client)
        except KubekinError as error:
            raise KubekinError(f"the hook's {definition.children_key}[{place}]: {error}") from None
        desired[ref] = child
    return desired


async def _desired(
    entry: Json, definition: Definition, ownership: Ownership, client: Client
) -> tuple[Ref, Desired]:
    head = head_of(entry)
    kind, given = Kind(head.api_version, head.kind), head.metadata
    declared = definition.children.get(kind)
    resource = declared.resource if declared else await client.resolve(kind)
    home = ownership.parent.meta.namespace
    ref = Ref(kind, (given.namespace or home) if resource.namespaced else "", given.name)
    object_path(resource, ref.namespace, ref.name)  # refuses what cannot be a name

    metadata = {key: value for key, value in entry["metadata"].items() if key != "namespace"}
    if ref.namespace:
        metadata["namespace"] = ref.namespace
    labels = ownership.labels | (given.labels or {})
    if ownership.labels:
        metadata["labels"] = labels
    if given.annotations or ownership.annotations:
        metadata["annotations"] = (given.annotations or {}) | ownership.annotations
        metadata["annotations"].pop(LAST_APPLIED, None)
    if not ownership.selector.matches(labels):
        raise KubekinError(f"the labels of {ref} do not match the selector {ownership.selector}")

    allowed = definition.child_namespaces
    distant = bool(allowed and home) and ref.namespace != home
    if distant and ANYWHERE not in allowed and ref.namespace not in allowed:
        raise KubekinError(f"{ref} is outside the parent's namespace and {CHILD_NAMESPACES}")
    if distant and declared is None:
        raise KubekinError(f"{ref} is outside the parent's namespace, so its kind must be declared")
    return ref, Desired(resource, entry | {"metadata": metadata}, distant)
