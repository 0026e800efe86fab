"""Runs dirty subjects against the cache, and hands their claims to the ledger.

Whoever drives it calls `advance` whenever `wake` is called or `next_deadline` passes, performs
the requests that it returns, and gives each result to `ledger.finish`.
"""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import Any, TypeVar

from kubekin._cache.cache import Cache, KindState
from kubekin._cache.entry import SECRET, Key
from kubekin._cache.view import Change, View
from kubekin._engine import evaluation
from kubekin._engine.controller import Controller
from kubekin._engine.declarations import ControllerSpec, Index, Limits
from kubekin._engine.derived import Node
from kubekin._engine.failures import describe
from kubekin._engine.health import Health
from kubekin._engine.indexes import IndexRead, IndexState
from kubekin._engine.ledger import Ledger
from kubekin._engine.reads import Reads
from kubekin._engine.redaction import redact
from kubekin._engine.reports import Cause, Notice, Ref, Stats, watch_of
from kubekin._engine.subject import Subject
from kubekin._engine.target import Request, Target
from kubekin._engine.timers import Clock, Timers
from kubekin._errors import KindNotServedError, KubekinError
from kubekin._model.kinds import Kind

log = logging.getLogger("kubekin")

T = TypeVar("T")

_MOST_EVENTS_FOR_ONE_PROBLEM = 5


class Engine:
    def __init__(
        self,
        operator: str,
        specs: Sequence[ControllerSpec],
        *,
        settings: object = None,
        limits: Limits | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.operator = operator
        self.settings = settings
        self.limits = limits or Limits()
        self.clock = clock or Clock()
        _refuse_unsafe_limits(specs, self.limits)

        # The driver's hooks.
        self.wake: Callable[[], None] = lambda: None
        self.record: Callable[[Notice, bool], None] = lambda notice, again: None
        self.rediscover: Callable[[Kind], None] = lambda kind: None
        self.effect_due: Callable[[Subject], None] = lambda subject: None
        self.subject_removed: Callable[[Subject], None] = lambda subject: None
        self.controller_added: Callable[[Controller], None] = lambda controller: None
        self.controller_removed: Callable[[Controller], None] = lambda controller: None
        self.kind_listeners: list[Callable[[Kind], None]] = []  # its watches' state has changed

        # For tools that look on.
        self.ran: Callable[[Subject, BaseException | None], None] = lambda subject, error: None
        self.computed: Callable[[Node], None] = lambda node: None
        self.wrote: Callable[[Request], None] = lambda request: None

        self.dry_runs = False  # whether the driver can perform a request's `dry_run`

        self.stats = Stats()
        self.cache = Cache(self._kind_changed)
        self.reads = Reads()
        self.ledger = Ledger(self)
        self.health = Health(self)
        self.dirty: OrderedDict[Subject, None] = OrderedDict()
        self.stale: dict[Node, None] = {}
        self.computing: dict[Node, None] = {}
        self.timers: Timers[Subject] = Timers()
        self.retries: Timers[tuple[Callable[[Any], None], Any]] = Timers()
        self.tick = count().__next__
        self.indexes: dict[View, dict[Index[Any], IndexState]] = {}
        self._misfits: dict[tuple[Kind, Key], Notice] = {}

        self._users: dict[View, list[Controller]] = {}
        self.controllers: list[Controller] = []
        for spec in specs:
            self.add(spec)

    def add(self, spec: ControllerSpec) -> Controller:
        """Its watches begin now, and its subjects run once it is activated."""
        controller = Controller(self, spec.with_settings(self.settings))
        self.controllers.append(controller)
        for view in controller.all_views:
            self.use(view, controller)
        self.controller_added(controller)
        return controller

    def remove(self, controller: Controller) -> None:
        self.controllers.remove(controller)
        controller.dismiss()
        self.controller_removed(controller)
        for view in controller.all_views:
            self.disuse(view, controller)

    def activate(self) -> None:
        for controller in self.controllers:
            controller.activate()

    def use(self, view: View, controller: Controller) -> None:
        if view not in self._users:
            view.listeners.append(partial(self._changed, self._users.setdefault(view, [])))
        self._users[view].append(controller)

    def disuse(self, view: View, controller: Controller) -> None:
        self._users[view].remove(controller)
        if not self._users[view]:
            del self._users[view]
            self.indexes.pop(view, None)
            self.cache.drop(view)

    def advance(self, until: float, *, may_write: bool = True) -> Request | None:
        """Work until there is a request to make, nothing is left, or `time.monotonic()` is up.

        No write is planned while a subject that could run has not: its claims might change it.
        """
        now = self.clock.monotonic()
        for subject in self.timers.due(now):
            subject.invalidate(Cause("a retry" if subject.failures else "a timer"))
        for target in self.ledger.timers.due(now):
            self.ledger.schedule(target, fresh=False)
        for again, item in self.retries.due(now):
            again(item)
        while time.monotonic() < until:
            if self.stale:
                next(reversed(self.stale)).refresh()
            elif self.dirty:
                evaluation.consider(self.dirty.popitem(last=False)[0])
            elif not (may_write and self.ledger.queue):
                return None
            elif (request := self.ledger.take()) is not None:
                return request
        self.wake()
        return None

    @property
    def next_deadline(self) -> float | None:
        deadlines = (each.earliest() for each in (self.timers, self.ledger.timers, self.retries))
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    @property
    def idle(self) -> bool:
        """Nothing is left to do but wait for a change or a timer."""
        return (
            all(controller.started == controller.active for controller in self.controllers)
            and not (self.stale or self.dirty or self.ledger.queue or self.ledger.flights)
            and not any(controller.held for controller in self.controllers)
        )

    def enqueue(self, subject: Subject) -> None:
        self.dirty[subject] = None
        self.wake()

    def retry(self, again: Callable[[T], None], item: T, seconds: float) -> None:
        """For writes outside the ledger. A timer of their own could not be hurried by a test."""
        self.retries.set((again, item), self.clock.monotonic() + seconds)
        self.wake()

    def forget(self, subject: Subject) -> None:
        self.dirty.pop(subject, None)
        self.timers.cancel(subject)
        self.subject_removed(subject)
        if not subject.running:  # else its run still holds reads, and ends them
            self.reads.replace(subject, {})

    def index(self, view: View, index: Index[Any]) -> IndexState:
        states = self.indexes.setdefault(view, {})
        if index not in states:
            states[index] = IndexState(view, index, self._index_failed)
        return states[index]

    def nodes_reading(self, node: Node) -> Iterator[Node]:
        return (r for r in self.reads.readers.get(node, ()) if isinstance(r, Node))

    def warn(
        self,
        controller: Controller,
        reason: str,
        message: str,
        subjects: Iterable[Subject],
        target: Target[Any],
        *,
        event: bool = True,
    ) -> None:
        """Make a write's problem visible: in the log, a metric, and Events."""
        chosen = list(islice(subjects, _MOST_EVENTS_FOR_ONE_PROBLEM))
        self.stats.count("problems", controller.name, reason)
        where = {"controller": controller.name, "subject": str(chosen[0]) if chosen else ""}
        log.warning("%s", message, extra=where)
        if not event:
            return
        about = [ref for subject in chosen for ref in subject.stand_ins()]
        if target.ref.uid and (reason == "Fight" or (not about and reason != "NotOurs")):
            about.append(target.ref)
        again = not all(subject.backlog for subject in chosen)
        for ref in dict.fromkeys(about):
            self.record(Notice(ref, controller.name, reason, message, True), again)

    def misfit_notices(self) -> list[Notice]:
        """What is wrong with the cached objects now."""
        return list(self._misfits.values())

    def _changed(self, users: list[Controller], change: Change) -> None:
        view = change.view
        cause = self.ledger.cause_of(change)
        if change.differs:
            self._report_misfit(change)
            self.reads.changed(change, cause)
            for state in self.indexes.get(view, {}).values():
                self._reindex(state, change.key, cause, users)
        for controller in dict.fromkeys(users):
            if not controller.started:
                continue
            if controller.subject_view is view and controller.subject_index is None:
                controller.object_changed(change, cause)
            if controller.owned.get(view.kind) is view:
                self.ledger.child_changed(controller, change, cause)
            if (status := controller.status.get(view.kind)) and status[0] is view:
                self.ledger.status_changed(controller, change, cause)

    def _reindex(self, state: IndexState, key: Key, cause: Cause, users: list[Controller]) -> None:
        was_blind = bool(state.blind)
        keyed = [controller for controller in users if controller.subject_index is state]
        for name in state.update(key):
            self.reads.invalidate(IndexRead(state, name), cause)
            for controller in keyed:
                controller.key_changed(name, cause)
        if was_blind and not state.blind:
            self.reads.invalidate(IndexRead(state, None), cause)
            for controller in keyed:
                controller.watches_changed()

    def _kind_changed(self, state: KindState) -> None:
        problems, recovered = self.health.kind_changed(state)
        expected = all(view.optional for view in state.views.values())
        for problem in problems:
            self.stats.count("watch_errors", state.kind.kind, problem.reason)
            harmless = expected and isinstance(state.problem, KindNotServedError)
            log.log(logging.INFO if harmless else logging.WARNING, "%s", problem.message)
        if recovered:
            log.info("watching %s again", state.kind)
        self.reads.invalidate(state.kind, Cause(watch_of(state.kind)))
        for controller in self.controllers:
            controller.schema_changed(state)
            controller.watches_changed()
        for listener in self.kind_listeners:
            listener(state.kind)

    def _report_misfit(self, change: Change) -> None:
        view = change.view
        reason = view.misfits.get(change.key)
        if reason is not None:
            name = getattr(view.model, "__name__", view.kind.kind)
            self._bad_object(
                view, change.key, "DoesNotFit", f"does not fit the model {name}: {reason}"
            )
        elif self._misfits:
            self._misfits.pop((view.kind, change.key), None)

    def _index_failed(self, view: View, key: Key, error: Exception) -> None:
        failure = describe(error)
        secrets = [view.objects[key]] if view.kind == SECRET else []
        summary, details = (redact(text, secrets) for text in failure)
        self._bad_object(view, key, "IndexFailed", f"could not be indexed: {summary}", details)

    def _bad_object(self, view: View, key: Key, reason: str, what: str, details: str = "") -> None:
        ref = Ref(view.kind, *key, view.entries[key].meta.uid)
        notice = Notice(ref, "", reason, f"{ref} {what}", True)
        if self._misfits.get((view.kind, key)) == notice:
            return
        self._misfits[view.kind, key] = notice
        self.stats.count("problems", "", reason)
        log.warning("%s %s", ref, what, extra={"traceback": details})
        again = all(source.listed for source in view.sources)
        self.record(notice, again)


def _refuse_unsafe_limits(specs: Sequence[ControllerSpec], limits: Limits) -> None:
    for spec in specs:
        if limits and spec.keyed and (spec.owns or spec.status):
            raise KubekinError(
                f"the controller {spec.name!r} makes one output from many objects, so an instance "
                "that saw only some of them would delete what the rest need: "
                "run it without --namespace and --selector"
            )
