"""What an author says that a controller may touch."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar, overload

from kubekin._cache.entry import Keep
from kubekin._cache.view import Change
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Model, R, Resource, kind_of
from kubekin._model.selectors import (
    EVERYTHING,
    Labels,
    Selector,
    field_tests,
    require_valid,
    selector_of,
)

if TYPE_CHECKING:
    from kubekin._engine.subject import Subject

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
_Namespaces: TypeAlias = Iterable[str] | Callable[[Any], Iterable[str]]

_DNS_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


class Marker(NamedTuple):
    """Our entries in a status list are those whose `field` has one of `values`."""

    field: str
    values: frozenset[str]


class Watch(Generic[T_co]):
    """A kind in a declaration, with options.

    `namespaces`, `labels` and `fields` narrow what is watched. An `optional` kind reads as empty
    while the server does not serve it. In `status`, `entries` tells our entries in lists that are
    shared with other controllers: `{"parents.controllerName": "example.com/mine"}`.

    `namespaces` may be a function of the operator's settings, which is called once at start-up.
    """

    @overload
    def __init__(
        self: "Watch[R]",
        kind: type[R],
        *,
        namespaces: _Namespaces | None = None,
        labels: Labels | None = None,
        fields: str = "",
        optional: bool = False,
        entries: Mapping[str, str | Sequence[str]] | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self: "Watch[Json]",
        kind: Kind,
        *,
        namespaces: _Namespaces | None = None,
        labels: Labels | None = None,
        fields: str = "",
        optional: bool = False,
        entries: Mapping[str, str | Sequence[str]] | None = None,
    ) -> None: ...
    def __init__(
        self,
        kind: Model,
        *,
        namespaces: _Namespaces | None = None,
        labels: Labels | None = None,
        fields: str = "",
        optional: bool = False,
        entries: Mapping[str, str | Sequence[str]] | None = None,
    ) -> None:
        named = kind_of(kind)
        field_tests(fields)
        fixed = None if callable(namespaces) else namespaces
        self._declared = Declared(
            kind,
            () if fixed is None else namespace_names(fixed, f"Watch({named.kind})"),
            require_valid(selector_of(labels)),
            fields,
            optional,
            {} if entries is None else dict(_marker(*entry) for entry in entries.items()),
            namespaces_from=namespaces if callable(namespaces) else None,
        )


class Declared(NamedTuple):
    model: Model
    namespaces: tuple[str, ...] = ()
    labels: Selector = EVERYTHING
    fields: str = ""
    optional: bool = False
    entries: Mapping[tuple[str, ...], Marker] = {}
    keep: Keep = Keep.NOTHING  # at least this much of each object's JSON
    namespaces_from: Callable[[Any], Iterable[str]] | None = None  # until `with_settings`
    at_home: bool = False  # its objects are all in the replicas' own namespace

    @property
    def kind(self) -> Kind:
        return kind_of(self.model)

    def with_settings(self, settings: object) -> "Declared":
        if self.namespaces_from is None:
            return self
        where = f"Watch({self.kind.kind})"
        if settings is None:
            raise KubekinError(f"{where} needs settings: add settings=... to Operator(...)")
        names = namespace_names(self.namespaces_from(settings), where)
        return self._replace(namespaces=names, namespaces_from=None)


def declared(item: "Model | Watch[Any]") -> Declared:
    if isinstance(item, Watch):
        return item._declared
    kind_of(item)
    return Declared(item)


def namespace_names(names: Iterable[str], where: str) -> tuple[str, ...]:
    ordered = tuple(sorted({names} if isinstance(names, str) else set(names)))
    if not ordered:
        raise KubekinError(f"{where} names no namespace: leave namespaces out to watch them all")
    for name in ordered:
        if not _DNS_LABEL.fullmatch(name):
            raise KubekinError(f"{where}: {name!r} is not the name of a namespace")
    return ordered


def _marker(path: str, values: str | Sequence[str]) -> tuple[tuple[str, ...], Marker]:
    *names, field = path.removeprefix("status.").split(".")
    if not names:
        raise KubekinError(
            f"entries needs a list and a field of its entries, such as 'conditions.type', "
            f"not {path!r}"
        )
    return tuple(names), Marker(field, frozenset([values] if isinstance(values, str) else values))


class Index(Generic[T]):
    """Objects of one kind, grouped by keys. Make one with `@index`."""

    def __init__(self, model: Model, function: Callable[[T], Iterable[str] | None]) -> None:
        self._model = model
        self._function = function
        self._name: str = getattr(function, "__name__", "index")
        self.__doc__ = function.__doc__

    def __repr__(self) -> str:
        return f"<index {self._name} of {kind_of(self._model).kind}>"


@overload
def index(kind: type[R]) -> Callable[[Callable[[R], Iterable[str] | None]], Index[R]]: ...
@overload
def index(kind: Kind) -> Callable[[Callable[[Json], Iterable[str] | None]], Index[Json]]: ...
def index(kind: Model) -> Callable[[Callable[[Any], Iterable[str] | None]], Index[Any]]:
    """Turn a function from an object to its keys into an index.

    Read it with `ctx.lookup`, or give it to `@operator.controller` to make each key a subject.
    The function must depend on the object alone.
    """
    kind_of(kind)
    return lambda function: Index(kind, function)


@dataclass(frozen=True, slots=True, kw_only=True)
class LoadOptions:
    """What makes an effect run on every replica."""

    status_model: type[Resource]
    unload: Callable[..., Any] | None = None


class Routine(NamedTuple):
    """An effect that is a front of kubekin's own, and keeps its finalizers itself.

    Its function is awaited with the `Evaluation` and the connection, also for a terminating
    subject. `queued` and `forget` are told of a subject that waits to run, and of one that is gone.
    """

    concerns: Callable[[Change], bool] | None = None  # which changes to its subject it runs for
    queued: Callable[["Subject"], None] = lambda subject: None
    forget: Callable[["Subject"], None] = lambda subject: None


@dataclass(frozen=True, slots=True, kw_only=True)
class EffectOptions:
    every: float | None = None
    timeout: float | None = None
    daemon: bool = False
    concurrency: int = 16
    cleanup: Callable[..., Any] | None = None
    routine: Routine | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ControllerSpec:
    name: str
    function: Callable[..., Any]
    subject: Declared | None  # with `index`, the kind that it groups; None for a single key
    index: Index[Any] | None = None
    reads: tuple[Declared, ...] = ()
    owns: tuple[Declared, ...] = ()
    status: tuple[Declared, ...] = ()
    effect: EffectOptions | None = None
    retry: tuple[float, float] = (0.25, 300.0)  # the first and the longest wait after a failure
    failure_reason: str = "RunFailed"  # of the Event
    dynamic: Keep | None = None  # how much to keep of kinds that it reads without declaring
    operation: str | None = None  # only replicas that have it run this
    load: LoadOptions | None = None

    @property
    def keyed(self) -> bool:
        return self.subject is None or self.index is not None

    @property
    def cleans_up(self) -> bool:
        """And so keeps a finalizer on its subjects."""
        return self.effect is not None and self.effect.cleanup is not None

    @property
    def declarations(self) -> tuple[Declared, ...]:
        subject = () if self.subject is None else (self.subject,)
        return (*subject, *self.reads, *self.owns, *self.status)

    def at(self, home: str) -> "ControllerSpec":
        """The same, for replicas whose own namespace is `home`."""
        reads = (item._replace(namespaces=(home,)) if item.at_home else item for item in self.reads)
        return replace(self, reads=tuple(reads))

    def with_settings(self, settings: object) -> "ControllerSpec":
        """The same, with the namespaces that depend on the settings filled in."""
        return replace(
            self,
            subject=None if self.subject is None else self.subject.with_settings(settings),
            reads=tuple(item.with_settings(settings) for item in self.reads),
            owns=tuple(item.with_settings(settings) for item in self.owns),
            status=tuple(item.with_settings(settings) for item in self.status),
        )


class Need(NamedTuple):
    """A permission that no declaration implies."""

    declared: Declared
    verbs: tuple[str, ...]
    subresource: str
    operation: str | None


class Limits(NamedTuple):
    """The part of the cluster that one instance serves."""

    namespaces: tuple[str, ...] = ()
    selector: Selector = EVERYTHING

    def __bool__(self) -> bool:
        return bool(self.namespaces or self.selector.requirements)

    def __str__(self) -> str:
        return f"{','.join(self.namespaces)};{self.selector}"
