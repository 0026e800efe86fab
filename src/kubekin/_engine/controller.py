"""One declared controller at work: its views, its subjects, and how much it knows."""

import logging
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from kubekin._cache.cache import KindState
from kubekin._cache.entry import Entry, Keep, Key
from kubekin._cache.view import Change, Filter, Gap, View
from kubekin._engine import marks
from kubekin._engine.declarations import ControllerSpec, Declared
from kubekin._engine.indexes import IndexState
from kubekin._engine.inputs import concerns_effect
from kubekin._engine.reports import Cause
from kubekin._engine.status.layout import Layout
from kubekin._engine.subject import Subject
from kubekin._model.kinds import Kind, Model
from kubekin._model.selectors import EVERYTHING, Requirement, Selector

if TYPE_CHECKING:
    from kubekin._engine.children.target import ChildTarget
    from kubekin._engine.derived import Call, Node
    from kubekin._engine.dynamic import DynamicWatch
    from kubekin._engine.engine import Engine
    from kubekin._engine.status.target import StatusTarget
    from kubekin._engine.target import Target

_MOST_SAID = 256


class Controller:
    def __init__(self, engine: "Engine", spec: ControllerSpec) -> None:
        self.engine = engine
        self.spec = spec
        self.name = spec.name
        self.log = logging.LoggerAdapter(logging.getLogger("kubekin"), {"controller": spec.name})
        self.manager = marks.manager(engine.operator, spec.name)
        self.label = marks.controller_label(engine.operator, spec.name)
        self.partition = self._partition()
        self.finalizer = marks.finalizer(engine.operator, spec.name) if spec.cleans_up else None

        self.subject_view: View | None = None
        self.subject_index: IndexState | None = None
        self.views: dict[Model, View] = {}
        self.dynamic: dict[Model, DynamicWatch] = {}
        self.owned: dict[Kind, View] = {}
        self.status: dict[Kind, tuple[View, Declared]] = {}
        self.all_views: set[View] = set()
        self._declare_views()

        self.subjects: dict[Key | str, Subject] = {}
        self.by_mark: dict[str, Subject] = {}
        self.nodes: dict[Call, Node] = {}
        self.children: dict[tuple[Kind, Key], ChildTarget] = {}
        self.statuses: dict[tuple[Kind, Key], StatusTarget] = {}

        self.active = False  # until then it only keeps its caches warm
        self.started = False  # it is active, and every watch has synced or failed once
        self.informed = False  # every subject found at start-up has declared all that it wants
        self.ignorant: dict[Subject, None] = {}
        self.held: dict[Subject, int] = {}  # dirty but held, in order, with a tick for since when
        self.parked: dict[Target[Any], None] = {}  # what waits for a watch or to be informed
        self.claims_on_peers = False
        self._carries_status = False
        self._stuck: dict[Subject, None] = {}  # the ignorant that time alone will not help
        self._said: set[str] = set()
        self._layouts: dict[Kind, Layout] = {}

    @property
    def lagging(self) -> bool:
        """A watch is behind for a passing reason, so some subject may be about to claim more."""
        return any(not gap.refused for gap in self._gaps())

    def targets(self, *, children: bool) -> dict[tuple[Kind, Key], Any]:
        return self.children if children else self.statuses

    def has(self, target: "Target[Any]") -> bool:
        return self.targets(children=target.is_child).get((target.view.kind, target.key)) is target

    def serves(self, entry: Entry) -> bool:
        meta = entry.meta
        if not self.engine.limits.selector.matches(meta.labels):
            return False
        if self.finalizer is None or self.spec.subject is None:
            return True
        # An object that has left the Watch still bears our finalizer, and is owed its cleanup.
        owed = meta.deletion_timestamp is not None and self.finalizer in (meta.finalizers or ())
        return owed or self.spec.subject.labels.matches(meta.labels)

    def is_subject_kind(self, kind: Kind) -> bool:
        return self.subject_view is not None and self.subject_view.kind == kind

    def may_be_anothers_subject(self, kind: Kind) -> bool:
        """Whether a copy of this controller with another Watch could serve objects of this kind."""
        subject = self.spec.subject
        if subject is None or self.spec.keyed or subject.kind != kind:
            return False
        return bool(subject.labels.requirements or subject.fields or subject.namespaces)

    def layout(self, kind: Kind) -> Layout:
        layout = self._layouts.get(kind)
        if layout is None:
            schema = self.engine.cache.kinds[kind].schema
            layout = self._layouts[kind] = Layout(schema, self.status[kind][1].entries)
        return layout

    def schema_changed(self, state: KindState) -> None:
        layout = self._layouts.get(state.kind)
        if layout is not None and layout.root is not state.schema:
            del self._layouts[state.kind]
            for subject in self.subjects.values():
                subject.invalidate(Cause(f"the schema of {state.kind} changed"))

    def say_once(self, message: str) -> None:
        if message not in self._said and len(self._said) < _MOST_SAID:
            self._said.add(message)
            self.log.warning("%s", message)

    def carry(self, target: "StatusTarget") -> None:
        """Keep what an earlier process wrote on this target until every subject has spoken."""
        self.parked[target] = None
        self._carries_status = True
        self._say_uninformed()

    def fell_short(self, subject: Subject) -> None:
        """A run ended without declaring all that the subject wants."""
        refused = any(gap.refused for gap in self._gaps())
        # It may await a watch that shows no gap here: another controller's, or one a moment behind.
        passing = self.lagging or (subject.awaits_watch and not refused)
        lasting = subject.failure or (self.spec.effect is None and not passing)
        if lasting and subject in self.ignorant:
            self._stuck[subject] = None
            self._say_uninformed()

    def has_heard(self, subject: Subject) -> None:
        """There is no more to learn of what this subject wants."""
        self.ignorant.pop(subject, None)
        self._stuck.pop(subject, None)
        self.check_informed()

    def _say_uninformed(self) -> None:
        if not self._carries_status:
            return
        waiting = [str(subject) for subject in islice(self._stuck, 3)]
        if self.subject_view is not None and any(gap.refused for gap in self.subject_view.gaps()):
            waiting.append("the watch of the subjects")
        if self.subject_index is not None and self.subject_index.blind:
            waiting.append("an object that the index cannot read")
        if waiting:
            self.say_once(
                "status written before the restart is kept until every subject has run cleanly; "
                f"waiting for {', '.join(waiting)}"
            )

    def activate(self) -> None:
        self.active = True
        self.watches_changed()

    def dismiss(self) -> None:
        """Forget everything and write nothing: what it made stays on the cluster."""
        self.active = self.started = False
        targets: list[Target[Any]] = [*self.children.values(), *self.statuses.values()]
        for target in targets:
            self.engine.ledger.discard(target)
        for subject in self.subjects.values():
            subject.removed = True
            subject.batch.clear()
            self.engine.forget(subject)
        self.subjects.clear()
        self.held.clear()

    def watches_changed(self) -> None:
        if not self.started:
            if not self.active or any(view.pending for view in self.all_views):
                return
            self._start()
        self.check_informed()
        self.unpark()

    def check_informed(self) -> None:
        if self.informed or self.ignorant or not self.started:
            return
        if self.subject_view is not None and self.subject_view.gap() is not None:
            return
        if self.subject_index is not None and self.subject_index.blind:
            return
        self.informed = True
        self.unpark()

    def unpark(self) -> None:
        parked, self.parked = self.parked, {}
        for target in parked:
            self.engine.ledger.schedule(target, fresh=False)

    def object_changed(self, change: Change, cause: Cause) -> None:
        if change.differs:
            self._follow_object(change.key, cause, change)

    def key_changed(self, key: str, cause: Cause) -> None:
        assert self.subject_index is not None
        if not self.started:
            return
        subject = self.subjects.get(key)
        if key not in self.subject_index.members:
            if subject is not None:
                self._remove(subject, cause)
        elif subject is None:
            self._add(Subject(self, key), cause, backlog=not self._listed(None))

    def _start(self) -> None:
        self.started = True
        cause = Cause("start-up")
        self.engine.ledger.survey(self)
        if self.subject_view is None:
            self._add(Subject(self, ""), cause, backlog=True)
        elif self.subject_index is not None:
            for name in sorted(self.subject_index.members):
                self._add(Subject(self, name), cause, backlog=True)
        else:
            for key in sorted(self.subject_view.entries):
                self._follow_object(key, cause, None)

    def _follow_object(self, key: Key, cause: Cause, change: Change | None) -> None:
        assert self.subject_view is not None
        entry = self.subject_view.entries.get(key)
        if entry is not None and not self.serves(entry):
            entry = None
        subject = self.subjects.get(key)
        if subject is not None and (entry is None or entry.meta.uid != subject.uid):
            self._remove(subject, cause)
            subject = None
        if entry is None:
            return
        if subject is None:
            born = entry.meta.creation_timestamp
            subject = Subject(self, key, entry.meta.uid, born.timestamp() if born else 0.0)
            self._add(subject, cause, backlog=change is None or not self._listed(key[0]))
        elif change is not None and self._runs_for(change):
            subject.invalidate(cause)
        if entry.meta.deletion_timestamp is not None and not subject.terminating:
            subject.terminating = True
            if self.spec.effect is None:  # an effect's cleanup may need the status that it claimed
                self._retire(subject, cause)

    def _runs_for(self, change: Change) -> bool:
        effect = self.spec.effect
        if effect is not None and effect.routine is not None and effect.routine.concerns:
            return effect.routine.concerns(change)
        return effect is None or concerns_effect(change, self.finalizer)

    def _add(self, subject: Subject, cause: Cause, *, backlog: bool) -> None:
        self.subjects[subject.key] = self.by_mark[subject.mark] = subject
        subject.invalidate(cause)
        if backlog:
            subject.backlog = True
            self.ignorant[subject] = None

    def _remove(self, subject: Subject, cause: Cause) -> None:
        subject.removed = True
        del self.subjects[subject.key], self.by_mark[subject.mark]
        self._retire(subject, cause)
        self.engine.forget(subject)

    def _retire(self, subject: Subject, cause: Cause) -> None:
        self.engine.ledger.release(subject, cause.depth)
        self.held.pop(subject, None)
        self.has_heard(subject)

    def _listed(self, namespace: str | None) -> bool:
        assert self.subject_view is not None
        return all(s.listed for s in self.subject_view.sources if s.covers(namespace))

    def _gaps(self) -> Iterator[Gap]:
        return (gap for view in self.all_views for gap in view.gaps())

    def _partition(self) -> str | None:
        """Tells this instance's children from those of one that selects other subjects."""
        subject = self.spec.subject
        parts = [str(self.engine.limits.selector)]
        if subject is not None:
            parts += [str(subject.labels), subject.fields]
        return ";".join(parts).rstrip(";") or None

    def _declare_views(self) -> None:
        spec, cache = self.spec, self.engine.cache
        ours = Selector((Requirement(marks.CONTROLLER_LABEL, True, (self.label,)),))
        readable: dict[Model, list[tuple[Filter, bool]]] = {}

        def declare(item: Declared, keep: Keep, labels: Selector | None = None) -> Filter:
            namespaces = item.namespaces or self.engine.limits.namespaces
            return Filter(namespaces, labels or item.labels, item.fields, max(keep, item.keep))

        for item in (*([spec.subject] if spec.subject else []), *spec.reads):
            readable.setdefault(item.model, []).append((declare(item, Keep.NOTHING), item.optional))
        for item in spec.status:
            watch = declare(item, Keep.STATUS)
            self.status[item.kind] = cache.view(item.model, [watch], optional=item.optional), item
            readable.setdefault(item.model, [(watch, item.optional)])
        for item in spec.owns:
            watch = declare(item, Keep.WHOLE, ours)
            self.owned[item.kind] = cache.view(item.model, [watch], optional=item.optional)
            readable.setdefault(item.model, []).append((watch, item.optional))
        for model, watches in readable.items():
            optional = any(optional for _, optional in watches)
            self.views[model] = cache.view(model, [w for w, _ in watches], optional=optional)

        if spec.subject is not None:
            watch = declare(spec.subject, Keep.NOTHING)
            if self.finalizer is not None:
                watch = watch._replace(labels=EVERYTHING)
            self.subject_view = cache.view(
                spec.subject.model, [watch], optional=spec.subject.optional
            )
            if spec.index is not None:
                self.subject_index = self.engine.index(self.subject_view, spec.index)
            self.all_views.add(self.subject_view)
        self.all_views.update(self.views.values(), self.owned.values())
        self.all_views.update(view for view, _ in self.status.values())
