"""What a subject's last run read, through the derived functions that it called."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from kubekin._cache.entry import SECRET, Key
from kubekin._cache.view import View
from kubekin._engine.children.holding import Live
from kubekin._engine.children.target import ChildTarget
from kubekin._engine.derived import Node
from kubekin._engine.engine import Engine
from kubekin._engine.indexes import IndexRead
from kubekin._engine.reads import Dependent, ObjectRead, QueryRead
from kubekin._engine.subject import Subject
from kubekin._engine.target import Target


def reads_of(subject: Subject) -> Iterator[tuple[Hashable, Node | None]]:
    """Each read once, with the derived call that made it, if one did."""
    seen: set[Hashable] = set()
    pending: deque[Dependent] = deque([subject])
    while pending:
        reader = pending.popleft()
        for read in reader.reads:
            if read not in seen:
                seen.add(read)
                yield read, reader if isinstance(reader, Node) else None
                if isinstance(read, Node):
                    pending.append(read)


def keys_of(read: Hashable) -> list[tuple[View, Key]]:
    """The objects that a read gives now."""
    keys: Iterable[Key]
    if isinstance(read, ObjectRead):
        view, keys = read.view, [read.key] if read.key in read.view.entries else []
    elif isinstance(read, QueryRead):
        view, keys = read.view, read.view.select(read.namespace, read.selector)
    elif isinstance(read, IndexRead) and read.key is not None:
        view, keys = read.state.view, sorted(read.state.members.get(read.key, ()))
    else:
        return []
    return [(view, key) for key in keys]


def secrets_of(subject: Subject) -> list[Any]:
    """The Secrets that it has read or declared, in a run that failed too."""
    places = [
        place for read, _ in reads_of(subject) if _is_of_secrets(read) for place in keys_of(read)
    ]
    if (view := subject.controller.subject_view) and view.kind == SECRET:
        places += [] if isinstance(subject.key, str) else [(view, subject.key)]
    return [*subject.secrets, *(view.objects[key] for view, key in places if key in view.objects)]


def targets_of(engine: Engine) -> list[Target[Any]]:
    targets: list[Target[Any]] = []
    for controller in engine.controllers:
        targets += controller.children.values()
        targets += controller.statuses.values()
    return targets


def subjects_behind(target: Target[Any]) -> tuple[list[Subject], list[str]]:
    """Those that claim a target, else the one that it belongs to, else its marks' name for that."""
    if target.claims:
        return list(target.claims), []
    controller, entry = target.controller, target.view.entries.get(target.key)
    if entry is None:  # just deleted, and its marks with it
        leavers = target.leavers if isinstance(target, ChildTarget) else ()
        return [s for s in leavers if not s.removed], [str(s) for s in leavers if s.removed]
    live = Live(controller, entry)
    subject = controller.by_mark.get(live.holder_mark if target.is_child else entry.meta.uid)
    if subject is not None:
        return [subject], []
    return [], [str(live.owner)] if target.is_child and live.owner else []


def _is_of_secrets(read: Hashable) -> bool:
    holder = read.state if isinstance(read, IndexRead) else read
    view = getattr(holder, "view", None)
    return view is not None and view.kind == SECRET
