"""Kinds: typed models, untyped stand-ins, and what discovery says of them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import msgspec

from kubekin._errors import KubekinError
from kubekin._model.meta import ObjectMeta
from kubekin._model.struct import Struct

Json: TypeAlias = dict[str, Any]

_API_VERSION = re.compile(r"([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[a-z][a-z0-9-]*")
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]*")


class Resource(Struct):
    """The base of a kind's model. Decorate the subclass with `@resource`."""

    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)


@dataclass(frozen=True, slots=True)
class Kind:
    """A kind without a model: its objects are plain dicts, and discovery tells the rest."""

    api_version: str
    kind: str

    def __post_init__(self) -> None:
        if not _API_VERSION.fullmatch(self.api_version):
            raise KubekinError(
                f"{self.api_version!r} is not an API version: write it as 'v1' or 'example.com/v1'"
            )
        if not _KIND.fullmatch(self.kind):
            raise KubekinError(f"{self.kind!r} is not the name of a kind, such as 'ConfigMap'")

    def __hash__(self) -> int:
        return hash(self.kind)  # kinds are looked up on every read, and rarely share a name

    @property
    def group(self) -> str:
        """The API group; empty for the core group."""
        return self.api_version.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.kind} ({self.api_version})"


@dataclass(frozen=True, slots=True)
class Column:
    """A column of `kubectl get`, such as `Column("Address", ".status.address")`."""

    name: str
    json_path: str
    _: KW_ONLY
    type: Literal["string", "integer", "number", "boolean", "date"] = "string"
    wide: bool = False


class ModelInfo(NamedTuple):
    """What `@resource` was told."""

    kind: Kind
    plural: str
    namespaced: bool
    define: bool
    short_names: tuple[str, ...]
    columns: tuple[Column, ...]
    status_subresource: bool


class ApiResource(NamedTuple):
    """How a server serves a kind."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool
    has_status: bool


Model: TypeAlias = type[Resource] | Kind
R = TypeVar("R", bound=Resource)


def resource(
    api_version: str,
    *,
    kind: str | None = None,
    plural: str | None = None,
    scope: Literal["Namespaced", "Cluster"] = "Namespaced",
    define: bool = False,
    short_names: Sequence[str] = (),
    columns: Sequence[Column] = (),
    status_subresource: bool = True,
) -> Callable[[type[R]], type[R]]:
    """Tie a `Resource` subclass to a kind, named after the class unless `kind` is given.

    `define=True` says that this operator ships the kind's CRD; `short_names`, `columns` and
    `status_subresource` shape that CRD. On a cluster, discovery decides the plural and scope.
    """
    if not isinstance(api_version, str):
        raise KubekinError('@resource needs an API version: @resource("example.com/v1")')
    if scope not in ("Namespaced", "Cluster"):
        raise KubekinError(f"scope must be 'Namespaced' or 'Cluster', not {scope!r}")

    def decorate(model: type[R]) -> type[R]:
        if not (isinstance(model, type) and issubclass(model, Resource)):
            raise KubekinError(f"@resource needs a subclass of kubekin.Resource, not {model!r}")
        named = Kind(api_version, kind or model.__name__)
        info = ModelInfo(
            named,
            plural or plural_of(named.kind),
            scope == "Namespaced",
            define,
            tuple(short_names),
            tuple(columns),
            status_subresource,
        )
        model.__kubekin__ = info  # type: ignore[attr-defined]
        return model

    return decorate


def plural_of(kind: str) -> str:
    word = kind.lower()
    if word.endswith(("s", "x", "z", "ch", "sh")):
        return word + "es"
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return word[:-1] + "ies"
    return word + "s"


def info_of(model: type[Resource]) -> ModelInfo:
    info: ModelInfo | None = getattr(model, "__kubekin__", None)
    if info is None or not isinstance(model, type):
        if isinstance(model, type) and issubclass(model, Resource):
            raise KubekinError(
                f'{model.__name__} has no kind: decorate it with @resource("group/version")'
            )
        name = model.__name__ if isinstance(model, type) else f"a {type(model).__name__}"
        raise KubekinError(f"{name} is not a kind: give a @resource class or a kubekin.Kind")
    return info


def kind_of(model: Model) -> Kind:
    return model if isinstance(model, Kind) else info_of(model).kind
