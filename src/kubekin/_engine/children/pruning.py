"""Removes a child that nobody claims, once nothing unknown could still want it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubekin._engine import marks
from kubekin._engine.children.claim import is_addressable
from kubekin._engine.children.holding import Live, may_refer
from kubekin._engine.children.standing import Standing, standing_of
from kubekin._engine.reads import Dependent, ObjectRead
from kubekin._engine.reports import Ref
from kubekin._engine.subject import Subject
from kubekin._engine.target import Request
from kubekin._errors import ApiError, KubekinError

if TYPE_CHECKING:
    from kubekin._engine.children.target import ChildTarget

_MOST_MISSES = 32  # live reads that one run's prunes may cost


def plan_removal(target: "ChildTarget", live: Live) -> Request | None:
    controller = target.controller
    if live.meta.deletion_timestamp is not None:
        return None
    if live.fields is None:
        if live.owner is not None:
            message = (
                f"{target.ref} has this controller's label but was not written by it, like a copy "
                "or a restored backup; nothing declares it, so delete it if it is unwanted"
            )
            target.say("NotOurs", message, [])
        return None

    standing = standing_of(target, live)
    if isinstance(standing, Request):
        return standing
    if standing in (Standing.ELSEWHERE, Standing.UNKNOWN):
        return None
    if standing is Standing.GONE and _survives_its_owner(target, live):
        return None

    if live.shared and not controller.informed:
        controller.parked[target] = None
        _say_waiting(target, "it is shared, and not every subject has run cleanly yet", [])
        return None
    if controller.lagging:
        controller.parked[target] = None
        return None
    concerned = [*target.leavers, *_successor(target, live, standing)]
    for subject in dict.fromkeys(concerned):
        if not subject.removed and not _lets_go(target, subject):
            subject.parked[target] = None
            return None
    if target.others_are_deciding():
        return None
    for subject in concerned:
        if not subject.removed and (check := _confirm_a_miss(target, subject)) is not None:
            return check
    return target.delete(live)


def _successor(target: "ChildTarget", live: Live, standing: Subject | Standing) -> list[Subject]:
    """The holder, or a subject made again under its name, which may be about to claim it."""
    if isinstance(standing, Subject):
        return [standing]
    owner = live.owner
    namesake = owner and target.controller.subjects.get((owner.namespace, owner.name or ""))
    return [namesake] if namesake else []


def _survives_its_owner(target: "ChildTarget", live: Live) -> bool:
    if live.outlives:
        return True
    owner = live.owner
    assert owner is not None
    if owner.key is not None or live.shared == marks.SHARED_BY_LABELS:
        return False
    references = live.meta.owner_references or []
    if live.shared:
        return not references
    if not may_refer(owner.namespace, target.key):
        return False
    # Without our reference it was orphaned on purpose. With another, the collector decides.
    return [reference.uid for reference in references] != [live.holder_mark]


def _lets_go(target: "ChildTarget", subject: Subject) -> bool:
    """Whether the subject has said all that it wants, and all of that is in place."""
    # Only an effect still runs for a terminating subject, and so can say what it wants.
    if subject.dirty or (subject.terminating and subject.controller.spec.effect is None):
        return False
    if not subject.complete:
        # A first list that is merely on its way is no news, and a restart must be quiet.
        if subject.waits_for is not None and not target.controller.engine.health.pending:
            _say_waiting(target, f"{subject} waits for {subject.waits_for}", [])
        return False
    for child in subject.unsettled:
        if (problem := child.refusals.get(subject) or child.problem) is not None:
            advice = "if it replaces nothing, own it with independent=True"
            _say_waiting(target, f"{child.ref} is stuck ({advice}): {problem.message}", [subject])
            break
        if (entry := child.view.entries.get(child.key)) and entry.meta.deletion_timestamp:
            _say_waiting(target, f"{child.ref} is terminating, and must be made again", [subject])
            break
    return not subject.unsettled


def _say_waiting(target: "ChildTarget", why: str, subjects: list[Subject]) -> None:
    target.say("PruneWaiting", f"{target.ref} is kept for now: {why}", subjects)


def _confirm_a_miss(target: "ChildTarget", subject: Subject) -> Request | None:
    """A miss may only mean that one watch is behind another. Ask before deleting for it."""
    if subject.misses is None:
        subject.misses = list(dict.fromkeys(_misses(subject, set())))[:_MOST_MISSES]
    misses = subject.misses
    if not misses:
        return None
    read = misses[-1]

    def confirmed() -> None:
        if read in misses:
            misses.remove(read)

    def answered(answer: bytes | None, uid: str) -> None:
        target.learn(read.view, read.key, answer, uid)
        confirmed()
        controller, view = target.controller, read.view
        if answer and read.key not in view.entries and view is controller.owned.get(view.kind):
            controller.say_once(
                f"a {view.kind.kind} that exists read as missing, because a kind that is only in "
                "owns=[...] shows this controller's children alone: add it to reads=[...]"
            )

    def failed(error: KubekinError) -> None:
        # These can never be answered: no right to get, or not a name at all.
        if not isinstance(error, ApiError) or error.status not in (400, 403):
            target.fail(error, f"read {Ref(read.view.kind, *read.key)}")
        else:
            confirmed()

    request = target.fetch(read.view, read.key, answered)
    request.failed = failed
    return request


def _misses(dependent: Dependent, seen: set[Dependent]) -> Iterator[ObjectRead]:
    for read in dependent.reads:
        if isinstance(read, ObjectRead):
            if read.key not in read.view.entries and is_addressable(read.key):
                yield read
        elif isinstance(read, Dependent) and read not in seen:
            seen.add(read)
            yield from _misses(read, seen)
