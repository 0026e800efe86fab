"""An operator: named controllers and effects, with settings and a lifespan."""

import dataclasses
import inspect
import os
import re
from collections.abc import AsyncIterator, Callable, Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

from kubekin._effects.by_pod import aggregator_for
from kubekin._effects.lifespan import Lifespan
from kubekin._engine.context import Context
from kubekin._engine.declarations import (
    ControllerSpec,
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
from kubekin._operator.handles import Effect, EffectFunction, Load, LoadFunction
from kubekin._operator.specs import (
    OPERATOR_NAME,
    Kinds,
    operation_named,
    seconds_of,
    spec_of,
    subject_of,
)

if TYPE_CHECKING:
    from kubekin._model.selectors import Labels

T = TypeVar("T")
_Control: TypeAlias = Callable[[T, Context], None]
_Decorator: TypeAlias = Callable[[T], T]
_LifespanFunction: TypeAlias = Callable[[Lifespan], AsyncIterator[None]]


class Operator:
    """A set of controllers and effects that run together.

    The names of the operator and of its controllers are stored on what they write, so renaming
    one disowns its children. `settings` is a Struct whose fields become flags of `kubekin run`.
    """

    def __init__(self, name: str, *, settings: type[Struct] | None = None) -> None:
        if not isinstance(name, str) or not OPERATOR_NAME.fullmatch(name):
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
        source = None if subject is None else subject_of(index._model if index else subject)

        def register(function: Callable[..., Any]) -> Callable[..., Any]:
            spec = spec_of(function, name, source, reads, owns, status, dynamic, operation)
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
    ) -> Callable[[EffectFunction[R]], Effect[R]]: ...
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
    ) -> Callable[[EffectFunction[Json]], Effect[Json]]: ...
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
    ) -> Callable[[EffectFunction[Any]], Effect[Any]]:
        """Register `function(obj, ctx)` for the outside world: `async def`, or `def` in a thread.

        It runs at least once for each change outside the subject's status, after each start, and
        again `every` so many seconds; one run at a time for a subject, `concurrency` in all.
        A `daemon` runs for as long as it likes, and is cancelled and started again on a change.
        """
        source = subject_of(subject)
        options = EffectOptions(
            every=seconds_of(every, "every"),
            timeout=seconds_of(timeout, "timeout"),
            concurrency=concurrency,
            daemon=daemon,
        )
        if concurrency < 1:
            raise KubekinError(f"concurrency must be at least 1, not {concurrency}")

        def register(function: EffectFunction[Any]) -> Effect[Any]:
            spec = spec_of(function, name, source, reads, (), status, dynamic, operation)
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
    ) -> Callable[[LoadFunction[R]], Load[R]]: ...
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
    ) -> Callable[[LoadFunction[Json]], Load[Json]]: ...
    def load(
        self,
        subject: Any,
        *,
        operation: str,
        name: str | None = None,
        reads: Kinds = (),
        dynamic: bool = False,
        timeout: float | timedelta | None = None,
    ) -> Callable[[LoadFunction[Any]], Load[Any]]:
        """Register an effect that runs on every replica with this `operation`, leader or not.

        Each replica reports in a `<Kind>PodStatus` of its own, and one that has the operation
        `status` gathers those into the subject's `status.byPod`.
        """
        source = subject_of(subject)
        options = LoadOptions(status_model=status_model_for(source.kind))
        if any(
            spec.load and spec.load.status_model is options.status_model
            for spec in self._specs.values()
        ):
            raise KubekinError(f"{source.kind} already has a load handler: do all its work in one")
        if operation is None or operation == STATUS:
            raise KubekinError(f"a load handler needs an operation of its own, not {operation!r}")

        def register(function: LoadFunction[Any]) -> Load[Any]:
            spec = spec_of(function, name, source, reads, (), (), dynamic, operation)
            if timeout and not inspect.iscoroutinefunction(function):
                raise KubekinError(
                    f"the load handler {spec.name!r} must be async to have a timeout"
                )
            effect = EffectOptions(timeout=seconds_of(timeout, "timeout"))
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
        self._needs.append(Need(item, verbs, subresource, operation_named(operation)))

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
            lease_duration=seconds_of(lease_duration, "lease_duration"),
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
