"""An operator's controllers, run to a fixed point in memory."""

import builtins
import logging
import math
import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, overload

import msgspec

from kubekin._cache.entry import Key
from kubekin._controlplane.mistakes import MissingError, refuse_wrapped_status
from kubekin._controlplane.records import Event
from kubekin._engine.marks import CONTROLLER_LABEL
from kubekin._engine.reports import Notice
from kubekin._engine.run import Blocked
from kubekin._engine.subject import Subject
from kubekin._errors import KubekinError
from kubekin._inspection.catalogue import Catalogue
from kubekin._inspection.memory import Memory
from kubekin._inspection.mutation import Sentry
from kubekin._inspection.objects import document_of, flattened, read_objects
from kubekin._inspection.rehearsal import NeverSettlesError, Rehearsal, StillClock
from kubekin._model.kinds import Json, Kind, Model, R, Resource, kind_of
from kubekin._model.selectors import Labels, selector_of
from kubekin._model.struct import Struct
from kubekin._model.wire import from_wire, to_wire
from kubekin._operator import Operator

log = logging.getLogger("kubekin")

_Given = Resource | Json | str | os.PathLike[str]

_BAD_OBJECT = ("DoesNotFit", "IndexFailed")


def simulate(
    operator: Operator,
    objects: Iterable[_Given] | _Given = (),
    *,
    settings: Struct | None = None,
    now: datetime | None = None,
    strict: bool = True,
) -> "Simulation":
    """Run the controllers on these objects until nothing changes, with no cluster.

    An object is a model, a dict, or the path of a file or folder of manifests. Objects are stored
    literally: nothing is defaulted, validated or garbage-collected, and effects do not run.
    `settings` default to those in the environment, and the clock starts at `now`.

    Output that has not settled after 100 rounds, and a function that changes what it read, raise
    `AssertionError`. A function's own exception is raised too, and an object that does not fit its
    model is an error; with `strict=False` both become Events, as on a cluster.
    """
    __tracebackhide__ = True
    if not isinstance(operator, Operator):
        raise KubekinError(f"simulate needs an Operator, not a {type(operator).__name__}")
    simulation = Simulation(operator, settings, now, strict)
    single = isinstance(objects, Resource | dict | str | os.PathLike)
    simulation._start([objects] if single else objects)  # type: ignore[arg-type,list-item]
    return simulation


class Simulation:
    """An operator and its objects, in memory. Only `simulate` makes one.

    Each change is followed to a new fixed point before it returns. A model class gives models, and
    a `Kind` gives dicts. The namespace defaults to `default`.
    """

    def __init__(
        self, operator: Operator, settings: Struct | None, now: datetime | None, strict: bool
    ) -> None:
        if now is not None and now.utcoffset() is None:
            raise KubekinError("now needs a time zone, as in datetime(2030, 1, 1, tzinfo=UTC)")
        self._clock = StillClock(now and now.astimezone(UTC))
        self._memory = Memory(Catalogue(operator._specs.values()), self._clock)
        self._rehearsal = Rehearsal(operator, self._memory, self._clock, settings=settings)
        self._sentry = Sentry(self._memory)
        self._strict = strict
        self._events: builtins.list[Event] = []
        self._fault: BaseException | None = None
        engine = self._engine = self._rehearsal.engine
        engine.record, engine.ran, engine.computed = self._record, self._ran, self._sentry.computed

    @overload
    def get(self, kind: type[R], name: str, *, namespace: str | None = None) -> R | None: ...
    @overload
    def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Json | None: ...
    def get(self, kind: Model, name: str, *, namespace: str | None = None) -> Any:
        """The object as it is now, or None."""
        document = self._memory.objects.get(kind_of(kind), {}).get(self._key(kind, name, namespace))
        return document and _read(kind, document)

    @overload
    def require(self, kind: type[R], name: str, *, namespace: str | None = None) -> R: ...
    @overload
    def require(self, kind: Kind, name: str, *, namespace: str | None = None) -> Json: ...
    def require(self, kind: Model, name: str, *, namespace: str | None = None) -> Any:
        """The object as it is now. A miss raises a `LookupError`."""
        __tracebackhide__ = True
        if (found := self.get(kind, name, namespace=namespace)) is not None:
            return found
        raise MissingError(kind_of(kind).kind, *self._key(kind, name, namespace))

    @overload
    def list(
        self, kind: type[R], *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[R]: ...
    @overload
    def list(
        self, kind: Kind, *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[Json]: ...
    def list(
        self, kind: Model, *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[Any]:
        """Objects by namespace and name; in all namespaces unless one is given."""
        selector = selector_of(labels)
        return [
            _read(kind, document)
            for key, document in sorted(self._memory.objects.get(kind_of(kind), {}).items())
            if (namespace in (None, "*", key[0]) or not key[0])
            and selector.matches(document["metadata"].get("labels", {}))
        ]

    @overload
    def children(self, kind: type[R]) -> builtins.list[R]: ...
    @overload
    def children(self, kind: Kind) -> builtins.list[Json]: ...
    def children(self, kind: Model) -> builtins.list[Any]:
        """As `list`, but only the objects that the operator made."""
        labels = ",".join(controller.label for controller in self._engine.controllers)
        return self.list(kind, labels=f"{CONTROLLER_LABEL} in ({labels})")

    def events(self, name: str | None = None) -> builtins.list[Event]:
        """The Events so far, in order: all, or those about the objects of that name."""
        return [event for event in self._events if name in (None, event.name)]

    @property
    def now(self) -> datetime:
        """What `ctx.now` gives. Only `advance` moves it."""
        return self._clock.now()

    def apply(self, *objects: _Given) -> None:
        """Add or change objects, status included.

        A field that you applied before and now leave out goes; what the operator wrote stays.
        """
        __tracebackhide__ = True
        for document in self._documents(objects):
            ref = self._memory.apply(document)
            self._deliver(ref.kind, (ref.namespace, ref.name))
        self._settle()

    def patch(self, kind: Model, name: str, patch: Json, *, namespace: str | None = None) -> None:
        """Merge-patch any part of an object, status included. `None` removes a field."""
        __tracebackhide__ = True
        key = self._key(kind, name, namespace)
        self._memory.patch(kind_of(kind), key, _plain(patch))
        self._deliver(kind_of(kind), key)
        self._settle()

    def patch_status(
        self, kind: Model, name: str, patch: Json, *, namespace: str | None = None
    ) -> None:
        """Merge-patch an object's status. `patch` is what goes under `status`."""
        __tracebackhide__ = True
        refuse_wrapped_status(_plain(patch))
        self.patch(kind, name, {"status": patch}, namespace=namespace)

    def delete(self, kind: Model, name: str, *, namespace: str | None = None) -> None:
        """Remove an object at once, whatever its finalizers."""
        __tracebackhide__ = True
        key = self._key(kind, name, namespace)
        if key not in self._memory.objects.get(kind_of(kind), ()):
            place = "/".join(filter(None, key))
            raise KubekinError(f"there is no {kind_of(kind).kind} {place} to delete")
        self._memory.remove(kind_of(kind), key)
        self._deliver(kind_of(kind), key)
        self._settle()

    def advance(self, by: float | timedelta, /) -> None:
        """Move the clock by so many seconds. Each timer on the way fires at its own time."""
        __tracebackhide__ = True
        seconds = by.total_seconds() if isinstance(by, timedelta) else by
        if not 0 <= seconds < math.inf:
            raise KubekinError(f"the clock only moves forward, so it cannot advance by {by!r}")
        end = self._clock.elapsed + seconds
        while (deadline := self._engine.timers.earliest()) is not None and deadline < end:
            self._clock.elapsed = deadline
            self._settle()
        self._clock.elapsed = end
        self._settle()

    def _start(self, objects: Iterable[_Given]) -> None:
        __tracebackhide__ = True
        self._memory.load(self._documents(objects))
        self._settle()

    def _documents(self, objects: Iterable[_Given]) -> builtins.list[Json]:
        documents = []
        for obj in objects:
            if isinstance(obj, str | os.PathLike):
                documents += read_objects([os.fspath(obj)])
            elif isinstance(obj, Resource):
                self._memory.catalogue.learn_model(type(obj))
                documents.append(document_of(obj))
            else:
                documents += flattened(obj)
        return documents

    def _key(self, kind: Model, name: str, namespace: str | None) -> Key:
        self._memory.catalogue.learn_model(kind)
        return self._memory.key(kind_of(kind), name, namespace)

    def _deliver(self, kind: Kind, key: Key) -> None:
        state = self._engine.cache.kinds.get(kind)
        for source in state.sources if state else ():
            self._memory.deliver(source, key)

    def _settle(self) -> None:
        __tracebackhide__ = True
        self._tell_strays()
        try:
            self._rehearsal.settle()
        except NeverSettlesError as error:
            self._fault = self._fault or AssertionError(str(error))
        fault, self._fault = self._fault, None
        if fault is not None:
            raise fault

    def _tell_strays(self) -> None:
        for ref, sentence in self._memory.strays:
            log.warning("%s: %s", ref, sentence)
            event = Event(
                reason="UnknownField",
                message=sentence,
                warning=True,
                kind=ref.kind.kind,
                namespace=ref.namespace,
                name=ref.name,
            )
            self._events.append(event)
        self._memory.strays.clear()

    def _record(self, notice: Notice, again: bool) -> None:
        about = notice.about
        event = Event(
            reason=notice.reason,
            message=notice.message,
            warning=notice.warning,
            kind=about.kind.kind,
            namespace=about.namespace,
            name=about.name,
        )
        self._events.append(event)
        if self._strict and not notice.controller and notice.reason in _BAD_OBJECT:
            self._fault = self._fault or AssertionError(notice.message)

    def _ran(self, subject: Subject, error: BaseException | None) -> None:
        if self._fault is not None:
            return
        who = f"{subject.controller.name!r}, run for {subject},"
        if (mutated := next(self._sentry.mutated_by(subject), None)) is not None:
            self._fault = AssertionError(
                f"{who} changed {mutated} in place, itself or in a function that it uses. "
                "What is read is shared with every other reader: change a copy"
            )
        elif self._strict and error is not None and not isinstance(error, Blocked):
            error.add_note(f"{who} raised this; simulate(strict=False) would retry it instead")
            self._fault = error


def _read(model: Model, document: Json) -> Any:
    raw = msgspec.json.encode(document)
    if not isinstance(model, Kind):
        return from_wire(raw, model)
    copy = msgspec.json.decode(raw)
    for name in ("resourceVersion", "managedFields"):  # as a function would see it
        copy["metadata"].pop(name, None)
    return copy


def _plain(patch: Any) -> Any:
    """Models in their wire form, and a dict with its `None`s."""
    return {k: _plain(v) for k, v in patch.items()} if isinstance(patch, dict) else to_wire(patch)
