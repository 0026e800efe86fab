"""One turn of one subject: whether it may run, the run, and what is kept of it."""

import logging
import time

from kubekin._engine.context import Context
from kubekin._engine.declaring import Evaluation
from kubekin._engine.failures import describe
from kubekin._engine.output import Output
from kubekin._engine.redaction import redact
from kubekin._engine.reports import Notice
from kubekin._engine.run import Blocked, Missing
from kubekin._engine.subject import Subject
from kubekin._engine.timers import backoff
from kubekin._errors import KubekinError, PermanentError, TemporaryError

log = logging.getLogger("kubekin")

_BLOCKING = 0.5  # seconds
_NO_EVENTS: frozenset[Notice] = frozenset()


def consider(subject: Subject) -> None:
    controller = subject.controller
    engine = controller.engine
    if not subject.dirty or subject.removed:
        return
    if subject.backlog:
        subject.backlog = not any(cause.is_news for cause in subject.causes)
    if subject.running:
        engine.effect_due(subject)
        return
    is_effect = controller.spec.effect is not None
    if subject.terminating and not is_effect:
        subject.dirty, subject.causes = False, []
        return
    # Its children are tried and its status is not: the status may yet be made fresher.
    trial = not (subject.holds or subject.busy or subject.sealed or is_effect)
    held = subject.held or (is_effect and bool(subject.batch))
    if held and not (trial and _run(subject, trial=True)):
        controller.held.setdefault(subject, engine.tick())
        if not subject.backlog:
            engine.ledger.hurry(subject)
    elif subject.dirty:
        controller.held.pop(subject, None)
        if is_effect:
            engine.effect_due(subject)
        else:
            _run(subject, trial=False)


def _run(subject: Subject, *, trial: bool) -> bool:
    controller = subject.controller
    run = begin(subject)
    error: BaseException | None = None
    started = time.perf_counter()
    try:
        arguments = _arguments(subject, run)
        if controller.spec.function(*arguments, Context(run)) is not None:
            raise KubekinError(
                f"the controller {controller.name!r} returned a value, which has no effect: "
                "declare output with ctx.own and ctx.status"
            )
    except (Exception, Blocked) as caught:
        error = caught
    seconds = time.perf_counter() - started
    if seconds > _BLOCKING:
        controller.say_once(
            f"the controller {controller.name!r} blocked the operator for over {_BLOCKING} s; "
            "controllers must not wait or do I/O: move that to an @operator.effect"
        )
    if trial and (error is not None or not _same_children(subject, run.output)):
        # It may have minted a value that its children already hold. Finish the batch first.
        run.close()
        subject.dirty = subject.sealed = True
        subject.causes = list(subject.last_causes)
        return False
    controller.held.pop(subject, None)
    finish(subject, run, error, seconds)
    return True


def _arguments(subject: Subject, run: Evaluation) -> tuple[object, ...]:
    view, index = subject.controller.subject_view, subject.controller.subject_index
    if view is None:
        return ()
    if isinstance(subject.key, str):
        assert index is not None
        run.members(index, subject.key)
        return (subject.key,)
    return (run.own_object(),)


def _same_children(subject: Subject, output: Output) -> bool:
    earlier = {(t.view.kind, t.key): t.claims[subject] for t in subject.targets if t.is_child}
    return earlier == output.children


def begin(subject: Subject) -> Evaluation:
    subject.dirty = False
    subject.last_causes, subject.causes = tuple(subject.causes) or subject.last_causes, []
    subject.controller.engine.timers.cancel(subject)
    return Evaluation(subject)


def finish(subject: Subject, run: Evaluation, error: BaseException | None, seconds: float) -> None:
    controller = subject.controller
    engine = controller.engine
    run.close()
    result = "success" if error is None else "waiting" if isinstance(error, Blocked) else "error"
    engine.stats.ran(controller.name, result, seconds)
    if subject.removed:  # while its effect ran
        engine.reads.replace(subject, {})
        return
    subject.misses = None
    subject.complete = error is None and run.doubt is None and not run.output.keeps_all
    if error is None:
        subject.failures, subject.failure, subject.waits_for = 0, None, run.doubt
        commit(subject, run, complete=subject.complete)
        if run.output.requeue is not None:
            run_again(subject, run.output.requeue)
    else:
        # What an effect did outside has happened, and a required object may come of a new child.
        if controller.spec.effect is not None or isinstance(error, Missing):
            commit(subject, run, complete=False)
        if isinstance(error, Blocked):
            _wait(subject, str(error))
        else:
            _fail(subject, run, error)
    if not subject.known:
        controller.fell_short(subject)
    engine.ledger.observe(subject, run.output)
    engine.ledger.unpark(subject)
    engine.ran(subject, error)


def commit(subject: Subject, run: Evaluation, *, complete: bool) -> None:
    engine = subject.controller.engine
    subject.secrets = tuple(run.secrets) if complete else (*run.secrets, *subject.secrets)[:256]
    depth = min((cause.depth for cause in subject.last_causes), default=0)
    engine.ledger.commit(subject, run.output, depth, complete=complete)
    earlier = subject.events or _NO_EVENTS
    for notice in run.output.events:
        if notice not in earlier:
            engine.record(notice, not subject.backlog)
    subject.events = frozenset(run.output.events) or _NO_EVENTS
    subject.complete = complete
    if complete and not subject.known:
        subject.known = True
        subject.controller.has_heard(subject)


def _wait(subject: Subject, what: str) -> None:
    subject.failure = None
    if subject.waits_for != what:
        subject.waits_for = what
        level = logging.DEBUG if subject.awaits_watch else logging.INFO
        log.log(level, "waiting for %s", what, extra=_where(subject))


def _fail(subject: Subject, run: Evaluation, error: BaseException) -> None:
    """Report an exception, in full when it is new and briefly when it repeats, and retry."""
    controller = subject.controller
    summary, details = (redact(text, run.secrets) for text in describe(error))
    subject.failures += 1
    subject.waits_for = "a run that does not fail"
    if isinstance(error, TemporaryError) and error.after is not None:
        run_again(subject, error.after)
    elif not isinstance(error, PermanentError):
        run_again(subject, backoff(subject.failures, *controller.spec.retry))
    if summary == subject.failure:
        log.error("failed again (%d): %s", subject.failures, summary, extra=_where(subject))
        return
    subject.failure = summary
    log.error("%s", summary, extra={**_where(subject), "traceback": details})
    for ref in subject.stand_ins():
        notice = Notice(ref, controller.name, controller.spec.failure_reason, summary, True)
        controller.engine.record(notice, not subject.backlog)


def run_again(subject: Subject, delay: float) -> None:
    engine = subject.controller.engine
    engine.timers.set(subject, engine.clock.monotonic() + delay)
    engine.wake()


def _where(subject: Subject) -> dict[str, str]:
    return {"controller": subject.controller.name, "subject": str(subject)}
