"""An operator: named controllers and effects, with settings and a lifespan."""

import dataclasses
import inspect
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, overload

from kubekin._cache.entry import Keep
from kubekin._effects.by_pod import aggregator_for
from kubekin._effects.context import EffectContext
from kubekin._effects.lifespan import Lifespan
from kubekin._effects.loading import LoadContext
from kubekin._engine.context import Context
from kubekin._engine.declarations import (
    ControllerSpec,
    Declared,
    EffectOptions,
    Index,
    LoadOptions,
    Need,
    Watch,
    declared,
)
from kubekin._engine.operations import STATUS
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Model, R, Resource, info_of
from kubekin._model.replicas import status_model_for
from kubekin._model.struct import Struct

if TYPE_CHECKING:
    from kubekin._model.selectors import Labels

T = TypeVar("T")
Kinds: TypeAlias = Sequence[Model | Watch[Any]]
_Control: TypeAlias = Callable[[T, Context], None]
_Decorator: TypeAlias = Callable[[T], T]
_EffectFunction: TypeAlias = Callable[[T, EffectContext], Awaitable[None] | None]
_LoadFunction: TypeAlias = Callable[[T, LoadContext], Awaitable[None] | None]
_UnloadFunction: TypeAlias = Callable[[T, Lifespan], Awaitable[None] | None]
_LifespanFunction: TypeAlias = Callable[[Lifespan], AsyncIterator[None]]

_OPERATOR_NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?")
_CONTROLLER_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?")


class Effect(Generic[T]):
    """A function for the outside world. Make one with `@operator.effect`."""

    def __init__(self, operator: "Operator", name: str, function: _EffectFunction[T]) -> None:
        self._operator = operator
        self._name = name
        self._function = function
        self.__doc__ = function.__doc__

    def __call__(self, subject: T, ctx: EffectContext) -> Any:
        return self._function(subject, ctx)

    def cleanup(self, function: _EffectFunction[T]) -> _EffectFunction[T]:
        """Run this when a subject is deleted. A finalizer holds the subject until it succeeds."""
        spec = self._operator._specs[self._name]
        assert spec.effect is not None and spec.subject is not None
        if spec.effect.cleanup is not None:
            raise KubekinError(f"the effect {self._name!r} already has a cleanup")
        if spec.subject.fields:
            raise KubekinError(
                f"the effect {self._name!r} has a cleanup, so its Watch cannot select by fields: "
                "an object that stopped matching would keep its finalizer for ever"
            )
        _check_signature(function, self._name, "subject, ctx")
        options = dataclasses.replace(spec.effect, cleanup=function)
        self._operator._specs[self._name] = dataclasses.replace(spec, effect=options)
        return function

    def wake(self, name: str, *, namespace: str = "") -> None:
        """Run the effect again for one subject. Any thread may call it; no subject is no error."""
        for wake in list(self._operator._wakers):
            wake(self._name, (namespace, name))


class Load(Generic[T]):
    """A function that every replica runs. Make one with `@operator.load`."""

    def __init__(self, operator: "Operator", name: str, function: _LoadFunction[T]) -> None:
        self._operator = operator
        self._name = name
        self._function = function
        self.__doc__ = function.__doc__

    def __call__(self, subject: T, ctx: LoadContext) -> Any:
        return self._function(subject, ctx)

    def unload(self, function: _UnloadFunction[T]) -> _UnloadFunction[T]:
        """Run `function(obj, app)` once when an object is gone or terminating. Nothing waits."""
        spec = self._operator._specs[self._name]
        assert spec.load is not None
        if spec.load.unload is not None:
            raise KubekinError(f"the load handler {self._name!r} already has an unload")
        _check_signature(function, self._name, "subject, app")
        options = dataclasses.replace(spec.load, unload=function)
        self._operator._specs[self._name] = dataclasses.replace(spec, load=options)
        return function


class Operator:
    """A set of controllers and effects that run together.

    The names of the operator and of its controllers are stored on what they write, so renaming
    one disowns its children. `settings` is a Struct whose fields become flags of `kubekin run`.
    """

    def __init__(self, name: str, *, settings: type[Struct] | None = None) -> None:
        if not isinstance(name, str) or not _OPERATOR_NAME.fullmatch(name):
            raise KubekinError(
                f"{name!r} cannot name an operator: use lower-case letters, digits and dashes"
            )
        if settings is not None and not (
            isinstance(settings, type) and issubclass(settings, Struct)
        ):
            raise KubekinError(f"settings must be a subclass of kubekin.Struct, not {settings!r}")
        self.name = name
        self._settings = settings
        self._specs: dict[str, ControllerSpec] = {}
        self._needs: list[Need] = []
        self._lifespans: list[_LifespanFunction] = []
        self._wakers: list[Callable[[str, tuple[str, str]], None]] = []

    @overload
    def controller(
        self,
        subject: type[R] | Watch[R],
        *,
        name: str | None = None,
        reads: Kinds = (),
        owns: Kinds = (),
        status: Kinds = (),
        dynamic: bool = False,
        operation: str | None = None,
    ) -> _Decorator[_Control[R]]: ...
    @overload
    def controller(
        self,
        subject: Kind | Watch[Json],
        *,
        name: str | None = None,
        reads: Kinds = (),
        owns: Kinds = (),
        status: Kinds = (),
        dynamic: bool = False,
        operation: str | None = None,
    ) -> _Decorator[_Control[Json]]: ...
    @overload
    def controller(
        self,
        subject: Index[Any],
        *,
        name: str | None = None,
        reads: Kinds = (),
        owns: Kinds = (),
        status: Kinds = (),
        dynamic: bool = False,
        operation: str | None = None,
    ) -> _Decorator[_Control[str]]: ...
    @overload
    def controller(
        self,
        *,
        name: str | None = None,
        reads: Kinds = (),
        owns: Kinds = (),
        status: Kinds = (),
        dynamic: bool = False,
        operation: str | None = None,
    ) -> _Decorator[Callable[[Context], None]]: ...
    def controller(
        self,
        subject: Any = None,
        *,
        name: str | None = None,
        reads: Kinds = (),
        owns: Kinds = (),
        status: Kinds = (),
        dynamic: bool = False,
        operation: str | None = None,
    ) -> _Decorator[Any]:
        """Register a function from what is to what should be. It must do no I/O.

        It is called as `function(obj, ctx)` for each object of a kind, as `function(key, ctx)` for
        each key of an index, or, with no subject, as `function(ctx)` for the whole cluster.
        `reads`, `owns` and `status` are all the kinds that it may read, make, and report on.
        With `dynamic` it may read any other kind too, which is watched while some run reads it.
        With an `operation`, only the replicas that have that operation run it.
        """
        index = subject if isinstance(subject, Index) else None
        source = None if subject is None else _subject(index._model if index else subject)

        def register(function: Callable[..., Any]) -> Callable[..., Any]:
            spec = _spec(function, name, source, reads, owns, status, dynamic, operation)
            if inspect.iscoroutinefunction(function):
                raise KubekinError(
                    f"the controller {spec.name!r} must be a plain def: "
                    "use @operator.effect for work that waits"
                )
            self._add(dataclasses.replace(spec, index=index))
            return function

        return register

    @overload
    def effect(
        self,
        subject: type[R] | Watch[R],
        *,
        name: str | None = None,
        reads: Kinds = (),
        status: Kinds = (),
        dynamic: bool = False,
        operation: str | None = None,
        every: float | timedelta | None = None,
        timeout: float | timedelta | None = None,
        concurrency: int = 16,
        daemon: bool = False,
    ) -> Callable[[_EffectFunction[R]], Effect[R]]: ...
    @overload
    def effect(
        self,
        subject: Kind | Watch[Json],
        *,
        name: str | None = None,
        reads: Kinds = (),
        status: Kinds = (),
        dynamic: bool = False,
        operation: str | None = None,
        every: float | timedelta | None = None,
        timeout: float | timedelta | None = None,
        concurrency: int = 16,
        daemon: bool = False,
    ) -> Callable[[_EffectFunction[Json]], Effect[Json]]: ...
    def effect(
        self,
        subject: Any,
        *,
        name: str | None = None,
        reads: Kinds = (),
        status: Kinds = (),
        dynamic: bool = False,
        operation: str | None = None,
        every: float | timedelta | None = None,
        timeout: float | timedelta | None = None,
        concurrency: int = 16,
        daemon: bool = False,
    ) -> Callable[[_EffectFunction[Any]], Effect[Any]]:
        """Register `function(obj, ctx)` for the outside world: `async def`, or `def` in a thread.

        It runs at least once for each change outside the subject's status, after each start, and
        again `every` so many seconds; one run at a time for a subject, `concurrency` in all.
        A `daemon` runs for as long as it likes, and is cancelled and started again on a change.
        """
        source = _subject(subject)
        options = EffectOptions(
            every=_seconds(every, "every"),
            timeout=_seconds(timeout, "timeout"),
            concurrency=concurrency,
            daemon=daemon,
        )
        if concurrency < 1:
            raise KubekinError(f"concurrency must be at least 1, not {concurrency}")

        def register(function: _EffectFunction[Any]) -> Effect[Any]:
            spec = _spec(function, name, source, reads, (), status, dynamic, operation)
            if (daemon or timeout) and not inspect.iscoroutinefunction(function):
                raise KubekinError(
                    f"the effect {spec.name!r} must be an async def to be a daemon or have a "
                    "timeout, because a thread cannot be cancelled"
                )
            self._add(dataclasses.replace(spec, effect=options))
            return Effect(self, spec.name, function)

        return register

    @overload
    def load(
        self,
        subject: type[R] | Watch[R],
        *,
        operation: str,
        name: str | None = None,
        reads: Kinds = (),
        dynamic: bool = False,
        timeout: float | timedelta | None = None,
    ) -> Callable[[_LoadFunction[R]], Load[R]]: ...
    @overload
    def load(
        self,
        subject: Kind | Watch[Json],
        *,
        operation: str,
        name: str | None = None,
        reads: Kinds = (),
        dynamic: bool = False,
        timeout: float | timedelta | None = None,
    ) -> Callable[[_LoadFunction[Json]], Load[Json]]: ...
    def load(
        self,
        subject: Any,
        *,
        operation: str,
        name: str | None = None,
        reads: Kinds = (),
        dynamic: bool = False,
        timeout: float | timedelta | None = None,
    ) -> Callable[[_LoadFunction[Any]], Load[Any]]:
        """Register an effect that runs on every replica with this `operation`, leader or not.

        Each replica reports in a `<Kind>PodStatus` of its own, and one that has the operation
        `status` gathers those into the subject's `status.byPod`.
        """
        source = _subject(subject)
        options = LoadOptions(status_model=status_model_for(source.kind))
        if any(
            spec.load and spec.load.status_model is options.status_model
            for spec in self._specs.values()
        ):
            raise KubekinError(f"{source.kind} already has a load handler: do all its work in one")
        if operation is None or operation == STATUS:
            raise KubekinError(f"a load handler needs an operation of its own, not {operation!r}")

        def register(function: _LoadFunction[Any]) -> Load[Any]:
            spec = _spec(function, name, source, reads, (), (), dynamic, operation)
            if timeout and not inspect.iscoroutinefunction(function):
                raise KubekinError(
                    f"the load handler {spec.name!r} must be async to have a timeout"
                )
            effect = EffectOptions(timeout=_seconds(timeout, "timeout"))
            spec = dataclasses.replace(spec, effect=effect, load=options)
            self._add(spec)
            self._add(aggregator_for(spec))
            return Load(self, spec.name, function)

        return register

    def needs(
        self,
        kind: Model | Watch[Any],
        *verbs: str,
        subresource: str = "",
        operation: str | None = None,
    ) -> None:
        """Declare a permission that `ctx.client` or a dynamic read needs, for the generated RBAC.

        A `Watch` narrows it to namespaces: `operator.needs(Pod, "create", subresource="eviction")`.
        """
        item = declared(kind)
        if not verbs or not all(isinstance(v, str) and re.fullmatch("[a-z]+", v) for v in verbs):
            raise KubekinError(
                f'needs takes verbs one by one: needs({item.kind.kind}, "get", "list")'
            )
        self._needs.append(Need(item, verbs, subresource, _operation(operation)))

    def lifespan(self, function: _LifespanFunction) -> _LifespanFunction:
        """Register an async generator: it runs up to its `yield` at start-up, and on at the end."""
        if not inspect.isasyncgenfunction(function):
            raise KubekinError(f"the lifespan {function.__name__} must be an async def that yields")
        self._lifespans.append(function)
        return function

    async def run(
        self,
        *,
        kubeconfig: str | os.PathLike[str] | None = None,
        context: str | None = None,
        namespaces: Iterable[str] = (),
        selector: "Labels | None" = None,
        settings: Struct | None = None,
        operations: Iterable[str] = (),
        leader_elect: bool = False,
        lease_duration: float | timedelta = 15,
        listen: str | None = None,
        replica_id: str | None = None,
        replica_namespace: str | None = None,
        readiness_retries: int = 0,
    ) -> None:
        """Run until cancelled, as `kubekin run` does. Signals and logging are the caller's.

        The options are that command's flags. Losing a Lease raises `KubekinError`.
        """
        from kubekin._runtime.instance import Instance, Options

        options = Options.of(
            kubeconfig,
            context,
            namespaces,
            selector,
            operations=operations,
            leader_elect=leader_elect,
            lease_duration=_seconds(lease_duration, "lease_duration"),
            listen=listen,
            replica_id=replica_id,
            replica_namespace=replica_namespace,
            readiness_retries=readiness_retries,
            check_permissions=True,
        )
        await Instance(self, options, settings).run()

    def _add(self, spec: ControllerSpec) -> None:
        if spec.name in self._specs:
            raise KubekinError(
                f"the operator {self.name!r} already has a controller or effect named "
                f"{spec.name!r}: give one of them another name=..."
            )
        self._specs[spec.name] = spec


def defined_models(operator: Operator) -> list[type[Resource]]:
    """The models whose CRDs the operator ships, one for each kind."""
    found: dict[Kind, type[Resource]] = {}
    for spec in operator._specs.values():
        for item in spec.declarations:
            if not isinstance(item.model, Kind) and info_of(item.model).define:
                found.setdefault(item.kind, item.model)
    return list(found.values())


def _subject(subject: Any) -> Declared:
    if inspect.isfunction(subject):
        raise KubekinError("the decorator needs parentheses, as in @operator.controller(Site)")
    return declared(subject)


def _spec(
    function: Callable[..., Any],
    name: str | None,
    subject: Declared | None,
    reads: Kinds,
    owns: Kinds,
    status: Kinds,
    dynamic: bool,
    operation: str | None,
) -> ControllerSpec:
    name = getattr(function, "__name__", "").strip("_") if name is None else name
    if not _CONTROLLER_NAME.fullmatch(name):
        raise KubekinError(
            f"{name!r} cannot name a controller: give name=... of letters, digits and dashes"
        )
    _check_signature(function, name, "ctx" if subject is None else "subject, ctx")
    spec = ControllerSpec(
        name=name,
        function=function,
        subject=subject,
        reads=_declarations(reads, "reads"),
        owns=_declarations(owns, "owns"),
        status=_declarations(status, "status"),
        dynamic=Keep.NOTHING if dynamic else None,
        operation=_operation(operation),
    )
    for item in spec.owns:
        if item.labels.requirements or item.fields:
            raise KubekinError(
                f"owns=[Watch({item.kind.kind})] takes no labels or fields: "
                "only this controller's children are watched anyway"
            )
    return spec


def _operation(name: str | None) -> str | None:
    if name is not None and not (isinstance(name, str) and _OPERATOR_NAME.fullmatch(name)):
        raise KubekinError(
            f"{name!r} cannot name an operation: use lower-case letters, digits and dashes"
        )
    return name


def _declarations(kinds: Kinds, role: str) -> tuple[Declared, ...]:
    if not isinstance(kinds, list | tuple | set | frozenset):
        raise KubekinError(f"{role} takes a list, as in {role}=[ConfigMap]")
    items = tuple(declared(kind) for kind in kinds)
    seen = set()
    for item in items:
        if role != "reads" and item.kind in seen:
            raise KubekinError(f"{item.kind} is in {role}=[...] twice: name it once")
        if role != "status" and item.entries:
            raise KubekinError(f"Watch(entries=...) belongs in status=[...], not in {role}")
        seen.add(item.kind)
    return items


def _check_signature(function: Callable[..., Any], name: str, parameters: str) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise KubekinError(f"the function of {name!r} must not yield: its body would never run")
    try:
        inspect.signature(function).bind(*parameters.split(", "))
    except TypeError:
        raise KubekinError(f"the function of {name!r} must take ({parameters})") from None


def _seconds(value: float | timedelta | None, option: str) -> float | None:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if seconds is not None and not seconds > 0:
        raise KubekinError(f"{option} must be more than 0 seconds, not {value!r}")
    return seconds
