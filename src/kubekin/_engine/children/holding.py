"""The marks that say whose a child is: written for its holder, and read back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from kubekin._cache.entry import Entry, Key
from kubekin._engine import marks
from kubekin._engine.children.claim import ChildClaim
from kubekin._engine.fieldset import Managed, managers_of, owns
from kubekin._engine.subject import Subject
from kubekin._model.kinds import Json
from kubekin._model.meta import ObjectMeta, OwnerReference
from kubekin._model.struct import Struct
from kubekin._model.wire import to_wire

if TYPE_CHECKING:
    from kubekin._engine.controller import Controller


class Owner(Struct, omit_defaults=True):
    """The `kubekin.dev/owner` annotation."""

    api_version: str | None = None
    kind: str | None = None
    namespace: str = ""
    name: str | None = None
    key: str | None = None

    def __str__(self) -> str:
        if self.key is not None:
            return f"key {self.key!r}"
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"


class Holding(NamedTuple):
    owner: str  # the label
    annotations: dict[str, str]
    references: tuple[OwnerReference, ...]

    def stamp(self, document: Json, controller: "Controller", digest: str | None) -> Json:
        metadata = document["metadata"]
        metadata["labels"] = {
            marks.MANAGED_BY_LABEL: marks.fit(controller.engine.operator, 63),
            **metadata.get("labels", {}),
            marks.CONTROLLER_LABEL: controller.label,
            marks.OWNER_LABEL: self.owner,
        }
        annotations = metadata.setdefault("annotations", {})
        annotations.update(self.annotations)
        if digest is not None:
            annotations[marks.DIGEST] = digest
        if self.references:
            uids = {reference.uid for reference in self.references}
            given = [r for r in metadata.get("ownerReferences", ()) if r.get("uid") not in uids]
            ours = to_wire(self.references)
            if any(reference.get("controller") for reference in given):
                ours[0].pop("controller", None)  # an object has one controller, and it is theirs
            metadata["ownerReferences"] = given + ours
        return document

    def is_on(self, meta: ObjectMeta) -> bool:
        present = {reference.uid for reference in meta.owner_references or ()}
        return (
            meta.labels.get(marks.OWNER_LABEL) == self.owner
            and all(
                meta.annotations.get(name) == self.annotations.get(name)
                for name in marks.HOLDER_ANNOTATIONS
            )
            and all(reference.uid in present for reference in self.references)
        )


def holding_for(sharers: Sequence[Subject], child: Key, *, outlive: bool) -> Holding:
    """The marks of a child that the first subject holds and the rest share."""
    holder = sharers[0]
    annotations = {marks.OWNER: owner_annotation(holder), marks.SELF: marks.self_of(*child)}
    referable = not outlive and all(
        subject.uid and may_refer(subject.namespace, child) for subject in sharers
    )
    if len(sharers) > 1:
        shared = marks.SHARED_BY_REFERENCES if referable else marks.SHARED_BY_LABELS
        annotations[marks.SHARED] = shared
    if outlive:
        annotations[marks.OUTLIVE] = "true"
    if holder.controller.partition is not None:
        annotations[marks.PARTITION] = holder.controller.partition
    references = tuple(
        OwnerReference(
            api_version=ref.kind.api_version,
            kind=ref.kind.kind,
            name=ref.name,
            uid=ref.uid,
            controller=True if len(sharers) == 1 else None,
            block_owner_deletion=True,
        )
        for subject in (sharers if referable else ())
        if (ref := subject.ref) is not None
    )
    return Holding(holder.mark, annotations, references)


def may_refer(owner_namespace: str, child: Key) -> bool:
    """Across namespaces, the collector would delete the child while its owner lives."""
    return not owner_namespace or owner_namespace == child[0]


def owner_annotation(subject: Subject) -> str:
    return msgspec.json.encode(_owner(subject)).decode()


def _owner(subject: Subject) -> Owner:
    ref = subject.ref
    if ref is None:
        return Owner(key=str(subject.key))
    kind = ref.kind
    return Owner(
        api_version=kind.api_version, kind=kind.kind, namespace=ref.namespace, name=ref.name
    )


class Live:
    """A cached object, as one controller sees its marks."""

    __slots__ = ("_document", "controller", "entry", "meta")

    def __init__(self, controller: "Controller", entry: Entry) -> None:
        self.controller = controller
        self.entry = entry
        self.meta = entry.meta
        self._document: Json | None = None

    @property
    def document(self) -> Json:
        if self._document is None:
            self._document = self.entry.document()
        return self._document

    @property
    def managers(self) -> list[Managed]:
        return managers_of(self.document)

    @property
    def fields(self) -> Json | None:
        """Our field set, or None if our manager has never applied this object."""
        meta = self.meta
        # A whole copy of a child is stored with the original's managedFields.
        if meta.annotations.get(marks.SELF) not in (None, marks.self_of(meta.namespace, meta.name)):
            return None
        manager = self.controller.manager
        ours = (m for m in self.managers if m.manager == manager and m.applied)
        return next((m.fields for m in ours if not m.subresource), None)

    @property
    def label(self) -> str | None:
        return self.meta.labels.get(marks.CONTROLLER_LABEL)

    @property
    def labelled(self) -> bool:
        return self.label == self.controller.label

    @property
    def is_ours(self) -> bool:
        """Our manager without our label is drift. Our label without our manager is a copy."""
        return (self.labelled or self.label is None) and self.fields is not None

    @property
    def holder_mark(self) -> str:
        return self.meta.labels.get(marks.OWNER_LABEL, "")

    @property
    def shared(self) -> str | None:
        return self.meta.annotations.get(marks.SHARED)

    @property
    def owner(self) -> Owner | None:
        try:
            return msgspec.json.decode(self.meta.annotations.get(marks.OWNER, ""), type=Owner)
        except msgspec.DecodeError:
            return None

    def refers_to(self, uid: str) -> bool:
        return any(reference.uid == uid for reference in self.meta.owner_references or ())

    @property
    def outlives(self) -> bool:
        return bool(self.meta.annotations.get(marks.OUTLIVE))

    def widened(self, holding: Holding) -> Holding:
        """These marks, with room for the sharers that an earlier process knew of."""
        referable = bool(holding.references) and self.shared == marks.SHARED_BY_REFERENCES
        shared = marks.SHARED_BY_REFERENCES if referable else marks.SHARED_BY_LABELS
        references = {
            reference.uid: msgspec.structs.replace(reference, controller=None)
            for reference in (*(self.meta.owner_references or ()), *holding.references)
            if referable and reference.kind == holding.references[0].kind
        }
        annotations = {**holding.annotations, marks.SHARED: shared}
        return Holding(holding.owner, annotations, tuple(references.values()))

    def bears(self, holding: Holding, claim: ChildClaim) -> bool:
        """Whether it has these marks, and no owner reference of ours beyond them."""
        if not self.labelled or not holding.is_on(self.meta):
            return False
        extra = {reference.uid for reference in self.meta.owner_references or ()}
        extra.difference_update(reference.uid for reference in holding.references)
        if extra:
            declared = claim.document()["metadata"].get("ownerReferences", ())
            extra.difference_update(reference.get("uid") for reference in declared)
        path = ("f:metadata", "f:ownerReferences")
        return not any(owns(self.fields, (*path, f'k:{{"uid":"{uid}"}}')) for uid in extra)
