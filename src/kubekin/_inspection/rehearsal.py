"""Drives the engine to a fixed point, one request at a time, against an end that harms nothing."""

import math
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

from kubekin._cache.source import Source
from kubekin._engine.damping import FREE_STRIKES, LONGEST_CHAIN
from kubekin._engine.declarations import Limits
from kubekin._engine.engine import Engine
from kubekin._engine.target import Request, Target
from kubekin._engine.timers import Clock
from kubekin._errors import KubekinError
from kubekin._inspection.readings import targets_of
from kubekin._model.kinds import ApiResource, Kind
from kubekin._model.schema import Schema
from kubekin._model.struct import Struct
from kubekin._operator import Operator
from kubekin._runtime.settings import settings_for

_MOST_ROUNDS = 100  # of writes that each follow from the last
# A chain that branches would take for ever to get that deep.
_SPARE_DEEP_WRITES = 1000


class NeverSettlesError(KubekinError):
    pass


class End(Protocol):
    """Where the engine's questions and requests go. A refusal raises `KubekinError`."""

    def describe(self, kind: Kind, *, with_schema: bool) -> tuple[ApiResource, Schema | None]: ...

    def fill(self, source: Source) -> None: ...

    def perform(self, request: Request) -> bytes | None: ...


class StillClock(Clock):
    """Moves only when `elapsed` is set."""

    def __init__(self, start: datetime | None = None) -> None:
        self._start = start or datetime.now(UTC).replace(microsecond=0)
        self.elapsed = 0.0

    def monotonic(self) -> float:
        return self.elapsed

    def now(self) -> datetime:
        return self._start + timedelta(seconds=self.elapsed)


class Rehearsal:
    """An operator's controllers. Its effects and lifespans reach outside, and are left out."""

    def __init__(
        self,
        operator: Operator,
        end: End,
        clock: StillClock,
        *,
        settings: Struct | None = None,
        limits: Limits | None = None,
        home: str = "default",
    ) -> None:
        specs = operator._specs.values()
        self.home = home if any(item.at_home for spec in specs for item in spec.reads) else None
        self.effects = [spec.name for spec in specs if spec.effect is not None]
        self.engine = Engine(
            operator.name,
            [spec.at(home) for spec in specs if spec.effect is None],
            settings=settings_for(operator, settings),
            limits=limits,
            clock=clock,
        )
        if not self.engine.controllers:
            raise KubekinError(
                f"the operator {operator.name!r} has no controller, and effects are not run here: "
                "add an @operator.controller, or use 'kubekin dev'"
            )
        # Called before the engine hears of an answer, while its cache has the earlier object.
        self.answered: Callable[[Request, bytes | None], None] = lambda request, answer: None
        self._end = end
        self._writes: Counter[Target[Any]] = Counter()
        self._deep_writes_left = 0
        self._hurried: dict[Target[Any], int] = {}  # the edition of its claims, when it last was

    def settle(self) -> None:
        """Work until only time or an outside change could bring more."""
        engine = self.engine
        self._writes.clear()
        self._hurried.clear()
        self._deep_writes_left = _SPARE_DEEP_WRITES
        self._watch()
        engine.activate()
        progress = None
        while progress != (progress := (self._writes.total(), engine.stats.total("runs"))):
            self._drain()
            # What waits for a moment, or failed for want of a later write, needs no clock.
            for target in targets_of(engine):
                if engine.ledger.timers.deadline(target) is not None:
                    target.retry_at = target.read_at = 0.0
                    engine.ledger.schedule(target, fresh=False)
            self._drain()
            for target in targets_of(engine):
                self._hurry(target)

    def _hurry(self, target: Target[Any]) -> None:
        """Skip the pauses that a cluster puts between writes that follow from our own.

        One target is followed to its end before the next, so that a loop is found early.
        """
        while (
            max(self._writes[target], target.depth) >= FREE_STRIKES
            and target.damper.fighting
            and self.engine.ledger.timers.deadline(target) is not None
            and not target.problem
        ):
            if target.depth > _MOST_ROUNDS or self._hurried.get(target) == target.edition:
                raise self._never_settles(target)
            self._hurried[target] = target.edition
            target.damper.strikes = 0
            self.engine.ledger.schedule(target, fresh=False)
            self._drain()

    def _drain(self) -> None:
        while True:
            request = self.engine.advance(math.inf)
            if request is not None:
                self._perform(request)
            if not self._watch() and request is None:
                return

    def _watch(self) -> bool:
        """Resolve and list what is not yet; a dynamic controller may add to that at any time."""
        cache, news = self.engine.cache, False
        for kind, state in list(cache.kinds.items()):
            if state.resource is None and state.problem is None:
                news = True
                try:
                    cache.resolved(kind, *self._end.describe(kind, with_schema=state.needs_schema))
                except KubekinError as error:
                    cache.unresolved(kind, error)
            for source in state.sources:
                if not source.listed and source.problem is None:
                    news = True
                    try:
                        self._end.fill(source)
                    except KubekinError as error:
                        source.failed(error)
        return news

    def _perform(self, request: Request) -> None:
        try:
            answer = self._end.perform(request)
        except KubekinError as error:
            self.engine.ledger.finish(request, error)
            return
        self.answered(request, answer)
        self.engine.ledger.finish(request, answer)
        if request.writes:
            self._writes[request.target] += 1
            if request.depth == 0:
                self._deep_writes_left += _MOST_ROUNDS
            self._deep_writes_left -= request.depth > LONGEST_CHAIN // 2
            if self._deep_writes_left < 0:
                raise self._never_settles(request.target)

    def _never_settles(self, target: Target[Any]) -> NeverSettlesError:
        what = target.describe_fight().removesuffix("; writing it less often")
        return NeverSettlesError(
            f"the output of {target.controller.name!r} never settles, because each write leads to "
            f"another ({what.removesuffix(' never settles')}): look for a counter, a random value "
            "or two claims that undo each other"
        )
