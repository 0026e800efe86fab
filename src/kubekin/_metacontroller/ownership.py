"""Which objects are a parent's: by selector for a composite, by annotation for a decorator."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from kubekin._engine import marks
from kubekin._engine.reports import Ref
from kubekin._engine.run import Run
from kubekin._errors import KubekinError
from kubekin._metacontroller import objects
from kubekin._metacontroller.definition import Definition
from kubekin._metacontroller.merge import with_metadata
from kubekin._metacontroller.objects import Seen, controller_uid
from kubekin._metacontroller.store import Outrun, Store
from kubekin._model.kinds import Json, Kind
from kubekin._model.meta import LabelSelector, ObjectMeta
from kubekin._model.selectors import EVERYTHING, Selector, require_valid, selector_of

UID_LABEL = "controller-uid"
DECORATOR = "metacontroller.k8s.io/decorator-controller"


@dataclass(frozen=True, slots=True)
class Ownership:
    parent: Seen
    selector: Selector = EVERYTHING
    labels: dict[str, str] = field(default_factory=dict)  # for a child that lacks them
    annotations: dict[str, str] = field(default_factory=dict)  # a decorator's, for every child

    @classmethod
    def of(cls, definition: Definition, parent: Seen) -> "Ownership":
        if not definition.composite:
            return cls(parent, annotations={DECORATOR: definition.name})
        if definition.generates_selector:
            labels = {UID_LABEL: parent.meta.uid}
            return cls(parent, selector_of(labels), labels)
        return cls(parent, _selector_in(parent.document))

    @property
    def reference(self) -> Json:
        parent = self.parent
        return {
            "apiVersion": parent.resource.api_version,
            "kind": parent.resource.kind,
            "name": parent.meta.name,
            "uid": parent.meta.uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }

    def holds(self, meta: ObjectMeta) -> bool:
        return (
            controller_uid(meta) == self.parent.meta.uid
            and self.selector.matches(meta.labels)
            and self.annotations.items() <= meta.annotations.items()
        )

    def owned(self, document: Json) -> Json:
        """The object with the parent among its owners."""
        owners = document["metadata"].get("ownerReferences") or []
        if all(owner.get("uid") != self.parent.meta.uid for owner in owners):
            owners = [*owners, self.reference]
        return with_metadata(document, ownerReferences=owners)

    async def claim(self, run: Run, store: Store, kinds: Iterable[Kind]) -> dict[Ref, Seen]:
        """The parent's objects of these kinds, after adopting and releasing."""
        candidates = {each.ref: each for kind in kinds for each in self._candidates(run, kind)}
        held = {ref: each for ref, each in candidates.items() if self.holds(each.meta)}
        if self.annotations or self.parent.terminating:
            return held
        confirmed = False
        for ref, each in candidates.items():
            if ref in held:
                continue
            if controller_uid(each.meta) == self.parent.meta.uid:
                await store.patch_metadata(each, {"ownerReferences": self._other_owners(each)})
            elif self._is_orphan(each):
                if not confirmed:
                    await self._confirm_parent(store)
                    confirmed = True
                owners = [*self._other_owners(each), self.reference]
                held[ref] = await store.patch_metadata(each, {"ownerReferences": owners})
        return held

    def _candidates(self, run: Run, kind: Kind) -> list[Seen]:
        namespace = self.parent.meta.namespace
        found = objects.controlled_by(run, kind, self.parent.meta)
        # A namespaced parent has no cluster-scoped children, so their changes must not wake it.
        resource = run.view(kind).resource
        if not self.annotations and resource and (resource.namespaced or not namespace):
            found += objects.selected(run, kind, namespace, self.selector)
        return found

    def _is_orphan(self, each: Seen) -> bool:
        return (
            controller_uid(each.meta) is None
            and not each.terminating
            and each.meta.uid != self.parent.meta.uid
            # A child in another namespace than its parent's has marks for an owner reference.
            and marks.CONTROLLER_LABEL not in each.meta.labels
        )

    def _other_owners(self, each: Seen) -> list[Json]:
        owners = each.document["metadata"].get("ownerReferences") or ()
        return [owner for owner in owners if owner["uid"] != self.parent.meta.uid]

    async def _confirm_parent(self, store: Store) -> None:
        """An orphan that a dead parent adopted would be collected."""
        live = await store.get(self.parent)
        if live is None or live.terminating:
            raise Outrun(self.parent, live)


def _selector_in(parent: Json) -> Selector:
    spec = parent.get("spec")
    given = spec.get("selector") if isinstance(spec, dict) else None
    try:
        selector = require_valid(selector_of(msgspec.convert(given, LabelSelector | None)))
    except (msgspec.ValidationError, KubekinError) as error:
        raise KubekinError(f"the parent's spec.selector is not valid: {error}") from None
    if not selector.requirements:
        raise KubekinError(
            "the parent has no spec.selector with matchLabels or matchExpressions: "
            "give it one, or set generateSelector on the controller"
        )
    return selector
