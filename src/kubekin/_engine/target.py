"""An object that a controller writes to, with every subject's claim on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from kubekin._cache.entry import Key
from kubekin._cache.view import Gap, View
from kubekin._engine.damping import FREE_STRIKES, Damper
from kubekin._engine.output import Observation
from kubekin._engine.redaction import redact
from kubekin._engine.reports import Cause, Problem, Ref, in_terminating_namespace, problem_from
from kubekin._engine.subject import Subject
from kubekin._engine.timers import backoff
from kubekin._errors import ApiError, KubekinError, UnreachableError
from kubekin._model.kinds import ApiResource, Json

if TYPE_CHECKING:
    from kubekin._engine.controller import Controller

C = TypeVar("C")

_QUICK_CONFLICTS = 3
_LONGEST_RETRY = 30.0
_DEEDS = {
    "create": "created",
    "update": "updated",
    "delete": "deleted",
    "status": "wrote the status of",
}


@dataclass(slots=True, eq=False)
class Request:
    """One call to the API server. `rehearse` is a create that stores nothing."""

    verb: Literal["get", "apply", "patch", "delete", "rehearse"]
    target: "Target[Any]"
    resource: ApiResource
    key: Key
    answered: Callable[[Any], None]  # the body, or None from a get that found nothing
    failed: Callable[[KubekinError], None]
    body: Json = field(default_factory=dict)
    manager: str = ""
    subresource: str = ""
    dry_run: bool = False
    # Filled in by the ledger.
    depth: int = 0
    subjects: tuple[Subject, ...] = ()
    causes: list[Cause] = field(default_factory=list)
    behind: list["Target[Any]"] = field(default_factory=list)

    @property
    def writes(self) -> bool:
        return self.verb in ("apply", "patch", "delete") and not self.dry_run

    @property
    def action(self) -> str:
        """Of a write: `create`, `update`, `delete` or `status`."""
        if self.subresource or self.verb == "delete":
            return self.subresource or self.verb
        return "update" if "uid" in self.body["metadata"] else "create"

    @property
    def deed(self) -> str:
        """A write in words, once it has landed."""
        return f"{_DEEDS[self.action]} {Ref(self.target.view.kind, *self.target.key)}"


class Target(Generic[C]):
    is_child: ClassVar[bool]

    __slots__ = (
        "awaited_by",
        "claims",
        "controller",
        "damper",
        "depth",
        "edition",
        "failures",
        "fresh",
        "key",
        "observers",
        "problem",
        "read_at",
        "refusals",
        "retry_at",
        "said",
        "stale",
        "unsure",
        "view",
    )

    def __init__(self, controller: "Controller", view: View, key: Key) -> None:
        self.controller = controller
        self.view = view
        self.key = key
        self.claims: dict[Subject, C] = {}
        self.awaited_by: dict[Subject, None] = {}  # those whose batch it is in
        self.observers: dict[Subject, Observation] = {}
        self.edition = 0  # counts changes to the claims
        self.fresh = False
        self.depth = 0
        self.damper = Damper()
        self.stale = False  # the cache may be behind on it, so read it before deciding
        self.failures = 0
        self.unsure = False  # our last write may or may not have landed
        self.retry_at = 0.0
        self.read_at = 0.0  # the same, for the read that `stale` asks for
        self.problem: Problem | None = None  # of the last attempt
        self.refusals: dict[Subject, Problem] = {}  # of claims that cannot be attempted
        self.said: tuple[str, ...] = ()

    def plan(self) -> Request | None:
        """The next request towards what is claimed. Planning twice changes nothing more."""
        raise NotImplementedError

    def outcome(self, subject: Subject, claim: C, aspect: str) -> Any:
        """What a function would read of this write now."""
        return self.refusals.get(subject) or self.problem

    def describe_fight(self) -> str:
        raise NotImplementedError

    def left_by(self, subject: Subject) -> None:
        self.refusals.pop(subject, None)

    def read_back(self, answer: bytes | None, uid: str) -> None:
        """Take the answer to a get of this object; `uid` is the one cached when it was sent."""
        self.stale = self.unsure = False
        self.learn(self.view, self.key, answer, uid)

    @property
    def needed(self) -> bool:
        return bool(self.claims)

    @property
    def delayed(self) -> bool:
        """A write is needed, and waits for a timer or a watch."""
        waits = self.controller.engine.ledger.timers.deadline(self) is not None
        return waits or self.view.gap(self.key[0]) is not None

    @property
    def ref(self) -> Ref:
        entry = self.view.entries.get(self.key)
        return Ref(self.view.kind, *self.key, entry.meta.uid if entry else "")

    @property
    def resource(self) -> ApiResource:
        assert self.view.resource is not None
        return self.view.resource

    def claims_changed(self, depth: int, now: float) -> None:
        self.edition += 1
        self.depth = min(self.depth, depth) if self.awaited_by else depth
        self.damper.claim_changed(depth, now)
        if depth < FREE_STRIKES:
            self.failures, self.retry_at, self.read_at = 0, 0.0, 0.0

    def tell_observers(self, cause: Cause | None = None) -> None:
        for subject, observation in self.observers.items():
            for aspect, seen in observation.seen.items():
                if self.outcome(subject, observation.claim, aspect) != seen:
                    subject.invalidate(cause or Cause(self.ref, self.depth + 1))
                    break

    # Pieces of a plan.

    def fetch(self, view: View, key: Key, then: Callable[[bytes | None, str], None]) -> Request:
        assert view.resource is not None
        entry = view.entries.get(key)
        uid = entry.meta.uid if entry else ""
        doing = f"read {Ref(view.kind, *key)}"
        return Request(
            "get",
            self,
            view.resource,
            key,
            lambda answer: then(answer, uid),
            lambda error: self.fail(error, doing),
        )

    def learn(self, view: View, key: Key, answer: bytes | None, uid: str) -> None:
        cache = self.controller.engine.cache
        if answer is None:
            cache.vanish(view.kind, key, uid)
        else:
            cache.observe(view.kind, answer)

    def wait_for_watch(self, gap: Gap) -> None:
        self.controller.parked[self] = None
        if gap.refused and gap.error is not None and self.claims:
            self.report(problem_from(gap.error, self.view.kind, f"watch {self.view.kind.kind}"))

    def succeeded(self) -> None:
        self._forget_failures()
        self.said = ("Fight",) if "Fight" in self.said and self.damper.fighting else ()

    def write_failed(self, error: KubekinError, doing: str) -> None:
        status = error.status if isinstance(error, ApiError) else None
        raced = status == 409 or (status == 404 and not self.is_child)  # its object has just gone
        if raced and self.failures < _QUICK_CONFLICTS:
            self.failures += 1
        else:
            self.fail(error, doing)
        self.unsure = isinstance(error, UnreachableError) or (status or 0) >= 500
        self.stale, self.read_at = self.unsure or status in (404, 409), 0.0

    def fail(self, error: KubekinError, doing: str) -> None:
        if not isinstance(error, UnreachableError) and self.failures >= _QUICK_CONFLICTS:
            self.unsure = False  # the server answers but will not tell, so do not wait for that
        problem = problem_from(error, self.view.kind, doing)
        problem = Problem(problem.reason, self.redacted(problem.message), problem.kind)
        self.back_off(0.1 if problem.reason in ("Other", "NamespaceNotFound") else 0.5)
        self.report(problem, event=not in_terminating_namespace(error))

    def back_off(self, first: float) -> None:
        self.failures += 1
        now = self.controller.engine.clock.monotonic()
        self.retry_at = self.read_at = now + backoff(self.failures, first, _LONGEST_RETRY)

    def report(self, problem: Problem, *, event: bool = True) -> None:
        if problem != self.problem:
            self.problem = problem
            self._announce(problem, list(self.claims), event=event)

    def refuse(self, refusals: dict[Subject, Problem]) -> None:
        earlier, self.refusals = self.refusals, refusals
        for subject, problem in refusals.items():
            if earlier.get(subject) != problem:
                self._announce(problem, [subject], event=True)

    def say(self, reason: str, message: str, subjects: list[Subject]) -> None:
        """Warn once, until the target next succeeds."""
        if reason not in self.said:
            self.said += (reason,)
            self.controller.engine.warn(self.controller, reason, message, subjects, self)

    def redacted(self, text: str) -> str:
        return redact(text, (secret for subject in self.claims for secret in subject.secrets))

    def _in_sync(self) -> None:
        self._forget_failures()
        self.damper.in_sync(self.controller.engine.clock.monotonic())

    def _forget_failures(self) -> None:
        self.problem, self.failures, self.retry_at = None, 0, 0.0

    def _announce(self, problem: Problem, subjects: list[Subject], *, event: bool) -> None:
        engine = self.controller.engine
        reason = "WriteFailed" if problem.reason == "Other" else problem.reason
        engine.warn(self.controller, reason, problem.message, subjects, self, event=event)
        for subject in subjects:
            engine.ledger.unpark(subject)  # a prune that waits can now say for what
