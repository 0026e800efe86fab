"""What every subject claims, keyed by target, and which target is written next.

Guarantees
- One request is in flight for an object at a time.
- A subject's status is written after its children and related objects have been tried.
"""

from typing import TYPE_CHECKING, Any

from kubekin._cache.entry import identify
from kubekin._cache.view import Change
from kubekin._engine.children.claim import KEEP
from kubekin._engine.children.target import ChildTarget
from kubekin._engine.lanes import Lanes
from kubekin._engine.output import Address, Output
from kubekin._engine.reports import Cause, Ref
from kubekin._engine.status.claim import StatusClaim
from kubekin._engine.status.target import StatusTarget, may_hold_claims
from kubekin._engine.subject import Subject
from kubekin._engine.target import Request, Target
from kubekin._engine.timers import Timers
from kubekin._errors import ApiError, KubekinError

if TYPE_CHECKING:
    from kubekin._engine.controller import Controller
    from kubekin._engine.engine import Engine


class Ledger:
    def __init__(self, engine: "Engine") -> None:
        self.engine = engine
        self.flights: dict[Address, Request] = {}
        self.timers: Timers[Target[Any]] = Timers()
        self.finishing = False  # stopping: only what has been begun is completed
        self.queue: Lanes[Target[Any]] = Lanes()

    # What subjects declare.

    def commit(self, subject: Subject, output: Output, depth: int, *, complete: bool) -> None:
        """Take a run's claims. Unless it is `complete`, earlier claims stay beside them."""
        controller = subject.controller
        claims: dict[Target[Any], Any] = {}
        for address, child in output.children.items():
            claims[self.child(controller, address)] = child
        for address, status in output.statuses.items():
            claims[self.status(controller, address)] = status
        if not complete:
            for target in subject.targets:
                earlier = target.claims[subject]
                if isinstance(earlier, StatusClaim):
                    claims[target] = earlier.under(claims.get(target), frozen=output.keeps_all)
                elif target not in claims:
                    claims[target] = KEEP if output.keeps_all else earlier
        self._replace(subject, claims, depth)

    def observe(self, subject: Subject, output: Output) -> None:
        for target in subject.observed:
            del target.observers[subject]
        observed = []
        for (is_child, address), observation in output.observed.items():
            targets = subject.controller.targets(children=is_child)
            if address in targets:
                targets[address].observers[subject] = observation
                observed.append(targets[address])
        subject.observed = tuple(observed)

    def release(self, subject: Subject, depth: int) -> None:
        """A subject that is gone or terminating claims nothing."""
        self._replace(subject, {}, depth)
        self.observe(subject, Output())
        self.unpark(subject)

    def _replace(self, subject: Subject, claims: dict[Target[Any], Any], depth: int) -> None:
        now = self.engine.clock.monotonic()
        fresh = not subject.backlog
        for target in [target for target in subject.targets if target not in claims]:
            del subject.targets[target], target.claims[subject]
            target.claims_changed(depth, now)
            target.awaited_by.pop(subject, None)
            subject.batch.pop(target, None)
            target.left_by(subject)
            self._idle(target, subject)
            self.schedule(target, fresh=fresh)
        for target, claim in claims.items():
            if target.claims.get(subject) == claim:
                if fresh and target in subject.batch:
                    self.schedule(target, fresh=True)
                continue
            target.claims[subject] = claim
            target.claims_changed(depth, now)
            subject.targets[target] = subject.batch[target] = target.awaited_by[subject] = None
            if isinstance(target, ChildTarget):
                subject.busy[target] = None
                target.unsettle(subject)
            elif isinstance(target, StatusTarget) and target.subject is None:
                subject.borrowing[target] = None
            self.schedule(target, fresh=fresh)

    def child(self, controller: "Controller", address: Address) -> ChildTarget:
        target = controller.children.get(address)
        if target is None:
            target = ChildTarget(controller, controller.owned[address[0]], address[1])
            controller.children[address] = target
        return target

    def status(self, controller: "Controller", address: Address) -> StatusTarget:
        target = controller.statuses.get(address)
        if target is None:
            target = StatusTarget(controller, controller.status[address[0]][0], address[1])
            controller.statuses[address] = target
        return target

    # What the cluster does.

    def cause_of(self, change: Change) -> Cause:
        """A change to an object that we are writing is ours, until the answer says otherwise."""
        entry = change.new or change.old
        assert entry is not None
        kind = change.view.kind
        listed = all(source.listed for source in change.view.sources)
        cause = Cause(Ref(kind, *change.key, entry.meta.uid), 0, entry.resource_version * listed)
        flight = self.flights.get((kind, change.key))
        if flight is not None and flight.writes:
            cause.depth = flight.depth + 1
            flight.causes.append(cause)
        return cause

    def survey(self, controller: "Controller") -> None:
        """Look at all that an earlier process may have left."""
        for kind, view in controller.owned.items():
            for key in view.entries:
                self.schedule(self.child(controller, (kind, key)), fresh=False)
        for kind, (view, _) in controller.status.items():
            for key, entry in view.entries.items():
                if may_hold_claims(controller, kind, entry):
                    target = self.status(controller, (kind, key))
                    target.surveyed = True
                    self.schedule(target, fresh=False)

    def child_changed(self, controller: "Controller", change: Change, cause: Cause) -> None:
        target = self.child(controller, (change.view.kind, change.key))
        target.live_changed(change, ours=(change.view.kind, change.key) in self.flights)
        self._revisit(target, cause)

    def status_changed(self, controller: "Controller", change: Change, cause: Cause) -> None:
        address = (change.view.kind, change.key)
        if address in controller.statuses or may_hold_claims(controller, address[0], change.new):
            self._revisit(self.status(controller, address), cause)

    def _revisit(self, target: Target[Any], cause: Cause) -> None:
        target.tell_observers(cause)
        self.schedule(target, fresh=cause.is_news)

    # What is written next.

    def schedule(self, target: Target[Any], *, fresh: bool, front: bool = False) -> None:
        target.fresh = target.fresh or fresh
        if target.is_child and target not in self.queue:
            for subject in target.claims:
                subject.busy[target] = None
        self.queue.put(target, fresh=target.fresh, front=front)
        self.engine.wake()

    def hurry(self, subject: Subject) -> None:
        """A fresh change waits for this subject's batch."""
        for target in (*subject.busy, *subject.batch):
            if not target.fresh:
                self.schedule(target, fresh=True)

    def unpark(self, subject: Subject) -> None:
        if subject.parked:
            parked, subject.parked = subject.parked, {}
            for target in parked:
                self.schedule(target, fresh=not subject.backlog)

    def take(self) -> Request | None:
        """Look at the next target in line, and return its request if it needs one now."""
        target: Target[Any] = self.queue.take()
        controller = target.controller
        address = (target.view.kind, target.key)
        if not controller.has(target):
            return None  # dropped while something still waited with it
        if (flight := self.flights.get(address)) is not None:
            if flight.target is not target:
                flight.behind.append(target)
            return None
        if isinstance(target, StatusTarget) and (leader := target.leader):
            leader.followers[target] = None
            return None
        if self.finishing and not any(map(_has_begun, target.awaited_by)):
            self._tried(target)
            return None
        self.timers.cancel(target)
        request: Request | None
        try:
            request = target.plan()
            due = request is not None and self._is_due(request)
        except Exception:
            request, due = None, False
            self._contain(target)
        if request is None or not due:
            if request is None or not target.unsure:  # else its batch waits to learn what landed
                self._tried(target)
            return None
        request.depth = target.depth
        request.subjects = tuple(target.awaited_by)
        for subject in request.subjects:
            subject.holds += 1
            subject.sealed = subject.sealed or not target.is_child
        self.flights[address] = request
        return request

    def finish(self, request: Request, result: bytes | KubekinError | None) -> None:
        target = request.target
        try:
            if not target.controller.has(target):
                pass  # its controller was dismissed meanwhile
            elif isinstance(result, KubekinError):
                request.failed(result)
            else:
                request.answered(result)
        except Exception:
            target.stale = True
            self._contain(target)
        del self.flights[target.view.kind, target.key]
        if request.writes:
            self._account(request, result)
        for subject in request.subjects:
            self.let_go(subject)
        for waiting in (*request.behind, target):
            self.schedule(waiting, fresh=False, front=True)

    def _contain(self, target: Target[Any]) -> None:
        """An object that trips kubekin up must not stop the rest."""
        target.controller.log.exception("kubekin failed on %s, and will try again", target.ref)
        self.engine.stats.count("problems", target.controller.name, "Internal")
        target.back_off(1.0)
        self.timers.set(target, target.retry_at)

    def let_go(self, subject: Subject) -> None:
        subject.holds -= 1
        self._resume(subject)

    def _account(self, request: Request, result: bytes | KubekinError | None) -> None:
        refused = isinstance(result, ApiError) and result.status < 500
        if not refused:
            for subject in request.subjects:
                subject.landed = bool(subject.batch)
        version = ""
        if isinstance(result, bytes):
            request.target.damper.wrote(self.engine.clock.monotonic())
            self.engine.wrote(request)
            version = identify(result).resource_version if request.verb != "delete" else ""
        if refused or version:
            for cause in request.causes:
                if cause.version != version:
                    cause.depth = 0
        outcome = "ok" if isinstance(result, bytes) else str(getattr(result, "status", "no answer"))
        verb = f"{request.verb} {request.subresource}".strip()
        self.engine.stats.count("writes", request.target.controller.name, verb, outcome)

    def _is_due(self, request: Request) -> bool:
        target = request.target
        now = self.engine.clock.monotonic()
        due = target.read_at if target.stale else target.retry_at
        if request.writes and (damped := target.damper.next_write(now)) > now:
            due = max(due, damped)
            target.say("Fight", target.describe_fight(), list(target.claims))
        if due > now:
            self.timers.set(target, due)
        return due <= now

    def _tried(self, target: Target[Any]) -> None:
        """Nothing more can be done for this target now, so nobody waits for it."""
        awaited_by, target.awaited_by = target.awaited_by, {}
        target.tell_observers()
        for subject in awaited_by:
            del subject.batch[target]
            if not subject.batch:
                subject.batch.clear()  # gives the memory back
                subject.landed = subject.sealed = False
                self._resume(subject)
        if isinstance(target, ChildTarget):
            target.stop_holding()
        for subject in target.claims if target.is_child else awaited_by:
            self._idle(target, subject)
        if target not in self.queue:
            target.fresh = False
        if not target.needed:
            self.discard(target)

    def discard(self, target: Target[Any]) -> None:
        self.timers.cancel(target)
        self.queue.discard(target)
        self.engine.health.status_denied(target, False)
        target.controller.parked.pop(target, None)
        del target.controller.targets(children=target.is_child)[target.view.kind, target.key]

    def _idle(self, target: Target[Any], subject: Subject) -> None:
        pending = subject.busy if target.is_child else subject.borrowing
        if pending.pop(target, True) is None and not pending:
            pending.clear()
            followers, subject.followers = subject.followers, {}
            for follower in followers:
                self.schedule(follower, fresh=not subject.backlog, front=True)
            self._resume(subject)

    def _resume(self, subject: Subject) -> None:
        if subject.dirty and not subject.removed:
            self.engine.enqueue(subject)


def _has_begun(subject: Subject) -> bool:
    return subject.held or subject.controller.spec.effect is not None
