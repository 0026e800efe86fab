"""What became of the subject that a child's marks name. Absence is never assumed."""

import enum
from typing import TYPE_CHECKING

from kubekin._cache.entry import identify, metadata_of
from kubekin._engine import marks
from kubekin._engine.children.holding import Live
from kubekin._engine.subject import Subject
from kubekin._engine.target import Request

if TYPE_CHECKING:
    from kubekin._engine.children.target import ChildTarget

_RECHECK = 5.0


class Standing(enum.Enum):
    GONE = enum.auto()  # the server has confirmed it
    UNSELECTED = enum.auto()  # alive, but no longer what the controller's own Watch selects
    ELSEWHERE = enum.auto()  # another instance's, or marks that we cannot follow
    UNKNOWN = enum.auto()  # the target is looked at again when more is known


def standing_of(target: "ChildTarget", live: Live) -> Subject | Standing | Request:
    controller = target.controller
    mark = live.holder_mark
    if (subject := controller.by_mark.get(mark)) is not None:
        return subject
    owner, view = live.owner, controller.subject_view
    partition = live.meta.annotations.get(marks.PARTITION)
    if owner is None or view is None or not mark:
        return Standing.ELSEWHERE
    if controller.partition is not None and partition not in (None, controller.partition):
        return Standing.ELSEWHERE

    if (index := controller.subject_index) is not None:
        if owner.key is None or marks.key_label(owner.key) != mark:
            return Standing.ELSEWHERE
        if view.gap() is not None or view.resource is None or index.blind:
            controller.parked[target] = None
            return Standing.UNKNOWN
        return Standing.GONE

    group = (owner.api_version or "").rpartition("/")[0]
    if not owner.name or (group, owner.kind) != (view.kind.group, view.kind.kind):
        return Standing.ELSEWHERE
    key = (owner.namespace, owner.name)
    if not view.watches(owner.namespace):
        return Standing.ELSEWHERE
    if view.gap(owner.namespace) is not None or view.resource is None:
        controller.parked[target] = None
        return Standing.UNKNOWN
    if view.resource.namespaced != bool(owner.namespace):
        return Standing.ELSEWHERE
    if (cached := view.entries.get(key)) is not None and cached.meta.uid == mark:
        return Standing.ELSEWHERE  # outside this instance's selector
    if target.verdict is not None and target.verdict[0] == mark:
        verdict = target.verdict[1]
        if verdict is not Standing.GONE:
            target.verdict = None  # only absence is for ever
        if verdict is Standing.UNKNOWN:
            target.look_again(_RECHECK)
        return verdict

    def judge(answer: bytes | None, cached_uid: str) -> None:
        meta = None if answer is None else metadata_of(answer)
        if answer is None or meta is None or meta.uid != mark:
            verdict = Standing.GONE
        elif meta.deletion_timestamp is not None:
            verdict = Standing.UNKNOWN
        elif partition is not None and partition == controller.partition:
            selected = controller.engine.limits.selector.matches(meta.labels)
            verdict = Standing.UNSELECTED if selected else Standing.ELSEWHERE
            version = identify(answer).resource_version
            sources = [source for source in view.sources if source.covers(owner.namespace)]
            # Labels can be tested here, but only the watch can say that the fields do not match.
            if any(s.labels.matches(meta.labels) and not s.has_passed(version) for s in sources):
                verdict = Standing.UNKNOWN
        else:
            verdict = Standing.ELSEWHERE
        target.learn(view, key, answer, cached_uid)
        if mark not in controller.by_mark:  # else the cache was merely behind
            target.verdict = mark, verdict

    return target.fetch(view, key, judge)
