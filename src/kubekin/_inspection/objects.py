"""The objects that a person gives: in files, as models or as dicts."""

from collections.abc import Iterable, Iterator
from typing import Any

from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Resource, kind_of
from kubekin._model.wire import to_wire
from kubekin._yaml.files import read_documents

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
NAMESPACE = Kind("v1", "Namespace")


def read_objects(paths: Iterable[str]) -> list[Json]:
    """Every object under these paths, with `List`s flattened."""
    objects: list[Json] = []
    for file, document in read_documents(paths):
        try:
            objects += flattened(document)
        except KubekinError as error:
            raise KubekinError(f"{file}: {error}") from None
    return objects


def flattened(document: Any) -> Iterator[Json]:
    match document:
        case {"kind": str(kind), "items": list() | None as items} if kind.endswith("List"):
            # The server's own lists leave these two out of their items.
            implied = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
            for item in items or ():
                yield from flattened(implied | item if isinstance(item, dict) else item)
        case _:
            yield document_of(document)


def document_of(obj: Any) -> Json:
    """A fresh JSON form of a model or dict, which has a kind and a name."""
    if isinstance(obj, Resource):
        named = kind_of(type(obj))
        obj = {"apiVersion": named.api_version, "kind": named.kind} | to_wire(obj)
    if not isinstance(obj, dict):
        raise KubekinError(f"expected an object with apiVersion and kind, not a {_type_of(obj)}")
    document: Json = to_wire(obj)
    for field in ("apiVersion", "kind"):
        if not document.get(field) or not isinstance(document[field], str):
            raise KubekinError(f"an object has no {field}: add it")
    kind = kind_in(document).kind
    metadata = document.get("metadata")
    if not isinstance(metadata, dict) or not metadata.get("name"):
        raise KubekinError(f"a {kind} has no metadata.name: add it")
    for field in ("name", "namespace"):
        if not isinstance(value := metadata.get(field, ""), str):
            raise KubekinError(f"metadata.{field} of a {kind} reads as {value!r}: quote it")
    return document


def kind_in(document: Json) -> Kind:
    return Kind(document["apiVersion"], document["kind"])


def _type_of(obj: Any) -> str:
    return "class" if isinstance(obj, type) else type(obj).__name__
