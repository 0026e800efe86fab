"""What a function is given to declare its output."""

import logging
import math
import re
import sys
import traceback
from collections.abc import MutableMapping
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, TypeVar, overload

from kubekin._engine.children.claim import ChildClaim, name_of
from kubekin._engine.declaring import Evaluation, model_of
from kubekin._engine.output import Address
from kubekin._engine.reader import Reader
from kubekin._engine.redaction import redact
from kubekin._engine.reports import Problem
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Model, R, Resource, kind_of
from kubekin._model.struct import Struct
from kubekin._model.wire import to_wire

T = TypeVar("T")

_CONDITION_STATUS = {True: "True", False: "False", None: "Unknown"}
_REASON = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?")


class Child(Generic[T]):
    """How a declared child is faring. Each property is a tracked read."""

    __slots__ = ("_address", "_claim", "_run")

    def __init__(self, run: Evaluation, address: Address, claim: ChildClaim) -> None:
        self._run = run
        self._address = address
        self._claim = claim

    @property
    def live(self) -> T | None:
        """The child on the cluster, in the model that `owns` names; None if absent or not ours."""
        kind, key = self._address
        found: T | None = self._run.read(self._run.controller.owned[kind], key)
        return found if self._run.outcome(self._address, self._claim, "ours") else None

    @property
    def synced(self) -> bool:
        """Whether the cluster holds what was just declared."""
        return bool(self._run.outcome(self._address, self._claim, "synced"))

    @property
    def error(self) -> Problem | None:
        """Why the last attempt to write it failed, until one succeeds."""
        problem: Problem | None = self._run.outcome(self._address, self._claim, "error")
        return problem


class Claim:
    """How this subject's claims on one object's status are faring."""

    __slots__ = ("_address", "_context")

    def __init__(self, context: "Reporter", address: Address) -> None:
        self._context = context
        self._address = address

    @property
    def error(self) -> Problem | None:
        """A conflict, or why the last write failed. A tracked read."""
        context = self._context
        problem: Problem | None = context._call(context._run.outcome, self._address, None, "error")
        return problem


class _SubjectLog(logging.LoggerAdapter[logging.Logger]):
    def __init__(self, run: Evaluation) -> None:
        super().__init__(logging.getLogger(run.controller.engine.operator))
        self._run = run

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, Any]:
        run = self._run
        bound = {"controller": run.controller.name, "subject": str(run.subject)}
        return msg, {**kwargs, "extra": {**bound, **kwargs.get("extra", {})}}

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        if self._run.secrets and self.isEnabledFor(level):
            record = logging.LogRecord("", level, "", 0, msg, args, None)
            msg, args = redact(record.getMessage(), self._run.secrets), ()
            if raised := kwargs.pop("exc_info", None):
                error = raised[1] if isinstance(raised, tuple) else raised
                error = error if isinstance(error, BaseException) else sys.exception()
                details = redact("".join(traceback.format_exception(error)), self._run.secrets)
                kwargs["extra"] = {**kwargs.get("extra", {}), "traceback": details.rstrip()}
        super().log(level, msg, *args, **kwargs)


class Reporter(Reader):
    """What controllers and effects have in common: reads, status, Events and time."""

    __slots__ = ()
    _run: Evaluation

    def status(self, obj: Resource | Json, status: Struct | Json, *, force: bool = False) -> Claim:
        """Claim the given status fields of the subject or of a related object.

        They are withdrawn when no run claims them any more. A related object's field that someone
        else manages is a conflict, unless `force` is set.
        """
        return Claim(self, self._call(self._run.claim_status, obj, status, force=force))

    def condition(
        self,
        obj: Resource | Json,
        type: str,
        status: bool | Literal["True", "False", "Unknown"] | None,
        *,
        reason: str | None = None,
        message: str = "",
        force: bool = False,
        within: tuple[str, str] | None = None,
    ) -> Claim:
        """Claim one condition; a status of None is `Unknown`. The reason defaults to the type.

        `within=("listeners", "api")` puts it in that entry of someone else's list, while the
        entry exists.
        """
        word = status if isinstance(status, str) else _CONDITION_STATUS.get(status)
        if word not in _CONDITION_STATUS.values():
            raise KubekinError(f"a condition's status is True, False or None, not {status!r}")
        condition = {
            "type": type,
            "status": word,
            "reason": reason or type.rpartition("/")[2],
            "message": message,
        }
        if isinstance(reason, str) and reason and not _REASON.fullmatch(reason):
            self._call(
                self._run.controller.say_once,
                f"the reason of the condition {type!r} is not one word, such as 'NotReady', so a "
                "server will refuse it on most kinds: put the rest in message=",
            )
        claim = {"conditions": [condition]}
        return Claim(
            self, self._call(self._run.claim_status, obj, claim, force=force, within=within)
        )

    def event(
        self, reason: str, message: str, *, warning: bool = False, on: Resource | Json | None = None
    ) -> None:
        """Record an Event on the subject, or `on` another object: once, and not for each run."""
        self._call(self._run.event, on, reason, message, warning=warning)

    def requeue(self, after: float | timedelta) -> None:
        """Run again after this many seconds, if nothing else has caused a run by then."""
        seconds = after.total_seconds() if isinstance(after, timedelta) else float(after)
        if not math.isfinite(seconds):
            raise KubekinError(f"requeue needs a number of seconds, not {after!r}")
        output = self._run.output
        # A deadline that has just passed must not become a busy loop.
        seconds = max(seconds, 0.01)
        output.requeue = seconds if output.requeue is None else min(output.requeue, seconds)

    @property
    def now(self) -> datetime:
        """The time in UTC. Its passing causes no run: see `requeue`."""
        return self._run.controller.engine.clock.now()

    @property
    def log(self) -> logging.LoggerAdapter[logging.Logger]:
        """A logger that names the controller and subject, and masks the Secrets that were read."""
        return _SubjectLog(self._run)


class Context(Reporter):
    """One run of a controller. Whatever an earlier run declared and this one does not, goes."""

    __slots__ = ()

    @overload
    def own(
        self,
        obj: R,
        *,
        recreate: bool = False,
        adopt: bool = False,
        outlive: bool = False,
        independent: bool = False,
    ) -> Child[R]: ...
    @overload
    def own(
        self,
        obj: Json,
        *,
        recreate: bool = False,
        adopt: bool = False,
        outlive: bool = False,
        independent: bool = False,
    ) -> Child[Json]: ...
    def own(
        self,
        obj: Any,
        *,
        recreate: bool = False,
        adopt: bool = False,
        outlive: bool = False,
        independent: bool = False,
    ) -> Child[Any]:
        """Declare a child, in any namespace or scope. The namespace defaults to the subject's.

        `recreate` deletes and makes it again when an immutable field changes. `adopt` takes over
        an existing object of that name. With `outlive` it stays when the subject is deleted.
        An `independent` child replaces no other, so pruning does not wait for it.
        """
        declared = self._run.own(
            obj, recreate=recreate, adopt=adopt, outlive=outlive, independent=independent
        )
        return Child(self._run, *declared)

    @overload
    def keep(self, /) -> None: ...
    @overload
    def keep(self, child: Resource | Json, /) -> None: ...
    @overload
    def keep(self, kind: Model, name: str, /, *, namespace: str | None = None) -> None: ...
    def keep(
        self, what: Any = None, name: str | None = None, /, *, namespace: str | None = None
    ) -> None:
        """Leave one child exactly as it is: neither written nor pruned.

        With no arguments, do so for all earlier output that this run does not declare anew.
        """
        if what is None and name is None:
            self._run.output.keeps_all = True
        elif isinstance(what, type | Kind) and name is not None:
            self._run.keep(what, name, namespace)
        else:
            model = model_of(what)
            self._run.keep(model, *name_of(to_wire(what), kind_of(model)))
