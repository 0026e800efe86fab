"""What a load handler is given."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar, overload

from kubekin._cache.view import View
from kubekin._effects.context import EffectContext
from kubekin._engine.controller import Controller
from kubekin._engine.redaction import redact
from kubekin._engine.reports import Problem, problem_from, watch_of
from kubekin._engine.run import Blocked
from kubekin._model.kinds import Json, Kind, Model, R
from kubekin._model.replicas import ReplicaError

T = TypeVar("T")


class Mirror(Generic[T]):
    """The cached objects of one kind, as they are now. It is empty once its watch has ended.

    It may be kept after the run, and reading it causes no run. Use it on the event loop only.
    """

    __slots__ = ("_controller", "_model")

    def __init__(self, controller: Controller, model: Model) -> None:
        self._controller = controller
        self._model = model

    @property
    def problem(self) -> Problem | None:
        """Why the kind cannot be watched. What was cached before stays, and may be stale."""
        view = self._view
        errors = [gap.error for gap in view.gaps() if gap.error] if view else []
        return problem_from(errors[0], view.kind, f"watch {view.kind}") if view and errors else None

    @property
    def misfits(self) -> int:
        """How many objects do not fit the model."""
        return len(self._view.misfits) if self._view else 0

    def get(self, name: str, *, namespace: str = "") -> T | None:
        """The object, or None."""
        return self._objects.get((namespace, name))

    def __len__(self) -> int:
        return len(self._objects)

    def __iter__(self) -> Iterator[T]:
        return iter(list(self._objects.values()))

    @property
    def _objects(self) -> dict[tuple[str, str], T]:
        return self._view.objects if self._view else {}

    @property
    def _view(self) -> View | None:
        dynamic = self._controller.dynamic.get(self._model)
        return dynamic.view if dynamic else self._controller.views.get(self._model)


class LoadContext(EffectContext):
    """One attempt of one replica, `replica_id` in `replica_namespace`, to load one object."""

    __slots__ = ("_errors", "_ignored", "replica_id", "replica_namespace")

    replica_id: str
    replica_namespace: str
    _errors: list[ReplicaError]
    _ignored: bool

    def fail(self, message: str, *, type: str | None = None) -> None:
        """Report an error in this replica's status, and go on. The load is tried again later."""
        self._errors.append(ReplicaError(type=type, message=redact(message, self._run.secrets)))

    def ignore(self) -> None:
        """Report nothing for this object: it is none of this replica's business."""
        self._ignored = True

    @overload
    def mirror(self, kinds: Iterable[Kind]) -> dict[Kind, Mirror[Json]]: ...
    @overload
    def mirror(self, kinds: Iterable[type[R]]) -> dict[type[R], Mirror[R]]: ...
    def mirror(self, kinds: Iterable[Model]) -> dict[Any, Mirror[Any]]:
        """Watch these kinds until a run no longer asks for them; undeclared ones need `dynamic`.

        The run ends here, and begins again once each kind is listed or has a problem. It also
        runs again when a problem comes or goes, but not when an object changes.
        """
        return self._call(self._mirror, list(kinds))

    def _mirror(self, models: list[Model]) -> dict[Any, Mirror[Any]]:
        run = self._run
        views = [run.view(model) for model in models]
        for view in views:
            run.track(view.kind)
        for view in views:
            if view.pending:
                raise Blocked(watch_of(view.kind))
        return {model: Mirror(run.controller, model) for model in models}
