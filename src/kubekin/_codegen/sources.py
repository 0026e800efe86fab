"""Kinds and their schemas, out of a server's OpenAPI documents or out of CRDs."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from kubekin._errors import KubekinError
from kubekin._model.kinds import ApiResource, Json, Kind
from kubekin._model.schema import GroupVersionKind, Node, read_definitions

_COLLECTION = re.compile(r"/(?:api|apis/[^/]+)/[^/]+/(namespaces/\{namespace\}/)?([a-z0-9-]+)")
_PLURAL = re.compile(r"[a-z][a-z0-9-]*")
_VERSION = re.compile(r"v(\d{1,9})(?:(alpha|beta)(\d{1,9}))?")


class Source(NamedTuple):
    """Kinds by the name of their definition, and the definitions that they reach."""

    kinds: dict[str, ApiResource]
    definitions: dict[str, Node]


class _Operation(msgspec.Struct, rename={"kind": "x-kubernetes-group-version-kind"}):
    kind: GroupVersionKind | None = None


class _Path(msgspec.Struct):
    get: _Operation | None = None
    post: _Operation | None = None


class _Document(msgspec.Struct):
    paths: dict[str, _Path] = {}


def from_documents(documents: Iterable[bytes]) -> Source:
    """Every kind that has a collection of its own in these `/openapi/v3` documents."""
    source = Source({}, {})
    for document in documents:
        served = _served_in(document)
        roots, definitions = read_definitions(document, frozenset(served))
        source.kinds.update({name: served[kind] for kind, name in roots.items()})
        source.definitions.update(definitions)
    return source


def _served_in(document: bytes) -> dict[Kind, ApiResource]:
    try:
        paths = msgspec.json.decode(document, type=_Document).paths
    except msgspec.DecodeError as error:
        raise KubekinError(f"the server's OpenAPI document cannot be read: {error}") from None
    served: dict[Kind, ApiResource] = {}
    for path, methods in paths.items():
        operation = methods.get or methods.post
        if (match := _COLLECTION.fullmatch(path)) and operation and operation.kind:
            kind = Kind(operation.kind.api_version, operation.kind.kind)
            # A namespaced kind is also listed across namespaces, by a path that names none.
            if match[1] or kind not in served:
                has_status = f"{path}/{{name}}/status" in paths
                served[kind] = ApiResource(
                    kind.api_version, kind.kind, match[2], bool(match[1]), has_status
                )
    return served


def custom_name(served: ApiResource) -> str:
    """The name that a server gives to the definition of a custom resource."""
    group, _, version = served.api_version.rpartition("/")
    return ".".join([*reversed(group.split(".")), version, served.kind])


class _Validation(msgspec.Struct, rename={"root": "openAPIV3Schema"}):
    root: Node


class _Version(msgspec.Struct):
    name: str
    schema: _Validation
    served: bool = True
    subresources: Json = {}


class _Names(msgspec.Struct):
    kind: str
    plural: str


class _Spec(msgspec.Struct):
    group: str
    names: _Names
    scope: Literal["Namespaced", "Cluster"]
    versions: list[_Version]


class _Crd(msgspec.Struct):
    spec: _Spec


def from_crds(documents: Iterable[tuple[str, Any]]) -> Source:
    """The preferred version of each CRD among `(file name, document)`; the rest is passed over."""
    source = Source({}, {})
    files: dict[str, str] = {}
    for file, document in documents:
        for crd in _crds_in(document):
            try:
                served, root = _preferred_version(crd)
            except (KubekinError, msgspec.ValidationError, RecursionError) as error:
                raise KubekinError(f"{file}: a CRD cannot be read: {error}") from None
            name = custom_name(served)
            known = source.kinds.setdefault(name, served), source.definitions.setdefault(name, root)
            if known != (served, root):
                raise KubekinError(
                    f"{files[name]} and {file} define {served.kind} ({served.api_version})"
                    " in two ways: leave one out"
                )
            files[name] = file
    return source


def _crds_in(document: Any) -> Iterator[Json]:
    match document:
        case {"kind": "CustomResourceDefinition"}:
            yield _without_nulls(document)
        case {"kind": "List" | "CustomResourceDefinitionList", "items": list(items)}:
            for item in items:
                yield from _crds_in(item)


def _without_nulls(value: Any) -> Any:
    """The server reads a key with no value as absent."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _preferred_version(crd: Json) -> tuple[ApiResource, Node]:
    if crd.get("apiVersion") != "apiextensions.k8s.io/v1":
        raise KubekinError(
            f"its apiVersion is {crd.get('apiVersion')!r}; convert it to apiextensions.k8s.io/v1"
        )
    spec = msgspec.convert(crd, _Crd).spec
    if not spec.versions:
        raise KubekinError("spec.versions is empty")
    if not _PLURAL.fullmatch(spec.names.plural):
        raise KubekinError(f"{spec.names.plural!r} is not a plural, such as 'widgets'")
    version = max(spec.versions, key=lambda version: (version.served, _priority(version.name)))
    kind = Kind(f"{spec.group}/{version.name}", spec.names.kind)
    served = ApiResource(
        kind.api_version,
        kind.kind,
        spec.names.plural,
        spec.scope == "Namespaced",
        "status" in version.subresources,
    )
    return served, version.schema.root


def _priority(version: str) -> tuple[int, ...]:
    """Kubernetes' own order: stable, then beta, then alpha, and the newest of each first."""
    if match := _VERSION.fullmatch(version):
        return ("alpha", "beta", None).index(match[2]), int(match[1]), int(match[3] or 0)
    return (-1,)
