"""One sync of one parent, for both controller kinds.

Guarantee: no child or status is written until the hook's whole answer is known to be usable.
"""

from typing import TYPE_CHECKING

from kubekin._engine.declaring import Evaluation
from kubekin._engine.output import Output
from kubekin._engine.reports import Ref
from kubekin._errors import KubekinError
from kubekin._metacontroller import additions, objects, parents
from kubekin._metacontroller.answers import SyncAnswer
from kubekin._metacontroller.appliers import Applier, DynamicApplier, ServerSideApplier
from kubekin._metacontroller.children import Children
from kubekin._metacontroller.definition import ParentKind
from kubekin._metacontroller.deletions import Deletions
from kubekin._metacontroller.desired import desired_children
from kubekin._metacontroller.memory import Memory
from kubekin._metacontroller.objects import Seen
from kubekin._metacontroller.ownership import Ownership
from kubekin._metacontroller.related import Related, find_related
from kubekin._metacontroller.revisions import Rollout, Verdict
from kubekin._metacontroller.store import Outrun
from kubekin._metacontroller.webhook import Caller
from kubekin._model.kinds import Json

if TYPE_CHECKING:
    from kubekin._metacontroller.hosted import Hosted

_COLLECTORS_FINALIZERS = frozenset({"foregroundDeletion", "orphan"})
_MOST_FAILURES_SHOWN = 5


async def sync(hosted: "Hosted", kind: ParentKind, run: Evaluation, memory: Memory) -> None:
    view, key = run.controller.subject_view, run.subject.key
    assert view is not None and not isinstance(key, str)
    run.own_object()
    parent: Seen | None = Seen(kind.resource, view.entries[key])
    # While the sync hook says `finalized`, the finalizer would only come and go for ever.
    if parent is not None and hosted.serves(kind, parent.meta) and not memory.finalized:
        finalizes = hosted.callers.finalize is not None
        finalizer = hosted.definition.finalizer
        parent = await hosted.store.set_finalizer(parent, finalizer, present=finalizes)
    if parent is not None and hosted.serves(kind, parent.meta):
        await _Sync(hosted, kind, run, memory, parent).perform()
    else:
        additions.keep_children(run, additions.distant_children(run))


class _Sync:
    def __init__(
        self, hosted: "Hosted", kind: ParentKind, run: Evaluation, memory: Memory, parent: Seen
    ) -> None:
        self.hosted = hosted
        self.definition = hosted.definition
        self.store = hosted.store
        self.kind = kind
        self.run = run
        self.memory = memory
        self.parent = parent
        self.ownership = Ownership.of(self.definition, parent)
        self.applier: Applier = (
            ServerSideApplier(self.store, self.ownership, memory)
            if hosted.settings.server_side
            else DynamicApplier(self.store, self.ownership)
        )
        self.leaving = parent.terminating or not kind.matches(parent.meta)
        self.finalizing = self.leaving and hosted.callers.finalize is not None
        self.near: dict[Ref, Seen] = {}
        self.distant: dict[Ref, Seen] = {}
        self.related = Related()

    @property
    def hook(self) -> Caller:
        hook = self.hosted.callers.finalize if self.finalizing else self.hosted.callers.sync
        if hook is None:
            raise KubekinError("the controller has no sync hook: add spec.hooks.sync.webhook")
        return hook

    async def perform(self) -> None:
        definition, run = self.definition, self.run
        await self._look()
        rollout = None
        if definition.rolling_paths and self._may_touch_children():
            rollout = Rollout(run, self.store, definition, self.ownership)
            verdict = await rollout.plan(self._ask, self.near, self.applier)
        else:
            verdict = await self._ask(self.parent.document)
        if run.subject.removed:
            return
        answer = verdict.answer
        self._note_finalized(answer)
        # A composite that is finalized has let go of its finalizer by the time that this counts.
        released = definition.composite and bool(answer.finalized) and self.parent.terminating
        touches = self._may_touch_children() and not released
        try:
            self._claim(verdict, touches_children=touches)
            if rollout is not None:
                await rollout.save()
        except BaseException:
            run.output = Output()  # or the engine would act on half an answer
            raise
        if (answer.resync_after_seconds or 0) > 0:
            self.memory.sync_after(answer.resync_after_seconds or 0)
        await self._write(verdict, touches_children=touches)

    def _note_finalized(self, answer: SyncAnswer) -> None:
        memory, finalizes = self.memory, self.hosted.callers.finalize is not None
        was = memory.finalized
        memory.finalized = finalizes and not self.leaving and bool(answer.finalized)
        if was and not memory.finalized:  # the finalizer comes back before anything is made
            raise Outrun(self.parent, self.parent)

    async def _look(self) -> None:
        run, hosted = self.run, self.hosted
        self.near = await self.ownership.claim(run, self.store, self.definition.children)
        self.distant = additions.distant_children(run)
        for remembered in (self.memory.applied, self.memory.compared):
            for ref in remembered.keys() - self.near.keys():
                del remembered[ref]
        if (customize := hosted.callers.customize) is not None:
            self.related = await find_related(
                run,
                customize,
                self.store,
                self.memory,
                hosted.document,
                self.parent,
                chained=self.definition.chained,
            )

    def _may_touch_children(self) -> bool:
        finalizers = self.parent.meta.finalizers or ()
        return not self.parent.terminating or (
            self.finalizing
            and self.definition.finalizer in finalizers
            and _COLLECTORS_FINALIZERS.isdisjoint(finalizers)
        )

    async def _ask(self, parent: Json) -> Verdict:
        definition, hook = self.definition, self.hook
        children = (self.near | self.distant).values()
        request = {
            "controller": self.hosted.document,
            "parent" if definition.composite else "object": parent,
            definition.children_key: objects.as_map(
                definition.children, children, self.parent.meta.namespace, hook.version
            ),
            "related": self.related.as_map(hook.version, self.parent),
            "finalizing": self.finalizing,
        }
        answer = await hook.call(self.run, request, SyncAnswer, definition.answer_keys)
        client = self.store.client
        desired = await desired_children(answer.objects, definition, self.ownership, client)
        return Verdict(answer, desired)

    def _claim(self, verdict: Verdict, *, touches_children: bool) -> None:
        run, definition = self.run, self.definition
        shown = self.related.shown_to(self.hook.version, self.parent).found
        additions.claim_statuses(run, definition, verdict.answer.related_status or (), shown)
        if touches_children:
            distant = {ref: child for ref, child in verdict.children.items() if child.distant}
            additions.claim_children(run, definition, self.distant, distant)
        else:
            additions.keep_children(run, self.distant)

    async def _write(self, verdict: Verdict, *, touches_children: bool) -> None:
        definition, store, answer = self.definition, self.store, verdict.answer
        parent: Seen | None = self.parent
        shown = self.parent
        if not definition.composite:
            shown = await parents.decorate(store, self.memory, shown, answer, definition.finalizer)
        elif answer.finalized:
            parent = await store.set_finalizer(self.parent, definition.finalizer, present=False)

        failures = []
        if touches_children:
            others = self.hosted.other_composites() if not self.leaving else []
            deletions = Deletions(self.run, store, self.ownership, shown, others)
            children = Children(
                self.run, deletions, self.ownership, self.applier, definition.children
            )
            near = {ref: child for ref, child in verdict.children.items() if not child.distant}
            failures = await children.reconcile(self.near, near)

        if definition.composite and parent is not None and not _has_gone(parent, self.parent):
            status = dict(answer.status or {})
            if self.kind.reports_generation:
                status["observedGeneration"] = self.parent.meta.generation or 0
            try:
                await parents.report(store, self.memory, parent, status)
            except KubekinError as error:
                failures.append(f"cannot write the status: {error}")
        if failures:
            more = len(failures) - _MOST_FAILURES_SHOWN
            told = [*failures[:_MOST_FAILURES_SHOWN], *([f"and {more} more"] if more > 0 else [])]
            raise KubekinError("; ".join(told))


def _has_gone(parent: Seen, before: Seen) -> bool:
    """Removing the last finalizer ends the object, though the answer still shows it."""
    return parent.terminating and bool(before.meta.finalizers) and not parent.meta.finalizers
