"""Related status and children in other namespaces, which are claims in the engine's ledger."""

from collections.abc import Iterable, Mapping

from kubekin._engine import marks
from kubekin._engine.children.holding import Live
from kubekin._engine.declaring import Evaluation
from kubekin._engine.reads import ObjectRead
from kubekin._engine.reports import Ref
from kubekin._errors import KubekinError
from kubekin._metacontroller import objects
from kubekin._metacontroller.answers import RelatedStatus
from kubekin._metacontroller.definition import RELATED_STATUS, Definition
from kubekin._metacontroller.desired import Desired, head_of
from kubekin._metacontroller.objects import Seen
from kubekin._model.kinds import Kind
from kubekin._model.selectors import selector_of


def distant_children(run: Evaluation) -> dict[Ref, Seen]:
    """Those that the parent holds, or shares with another."""
    subject, controller = run.subject, run.controller
    if not controller.owned:
        return {}
    held = selector_of({marks.CONTROLLER_LABEL: controller.label, marks.OWNER_LABEL: subject.mark})
    found = [each for kind in controller.owned for each in objects.selected(run, kind, None, held)]
    for target in subject.targets:
        if target.is_child and subject not in target.refusals:
            named = objects.named(run, target.view.kind, *target.key)
            found += [each for each in named if marks.SHARED in each.meta.annotations]
    return {each.ref: each for each in found if Live(controller, each.entry).is_ours}


def keep_children(run: Evaluation, refs: Iterable[Ref]) -> None:
    for ref in refs:
        run.keep(ref.kind, ref.name, ref.namespace)


def claim_children(
    run: Evaluation,
    definition: Definition,
    observed: Mapping[Ref, Seen],
    desired: Mapping[Ref, Desired],
) -> None:
    for ref, child in desired.items():
        declared = definition.children[ref.kind]
        if declared.method == "OnDelete" and ref in observed:
            keep_children(run, [ref])
        else:
            run.own(child.document, recreate=declared.method.endswith("Recreate"))
            run.track(ObjectRead(run.view(ref.kind), (ref.namespace, ref.name)))


def claim_statuses(
    run: Evaluation,
    definition: Definition,
    entries: Iterable[RelatedStatus],
    shown: Mapping[Ref, Seen],
) -> None:
    for place, entry in enumerate(entries):
        try:
            target = _shown_object(entry, shown, run.namespace)
            listed = _listed_kind(target.ref.kind, definition)
            if target.meta.uid == run.subject.uid:
                raise KubekinError("it names the parent, whose status belongs in `status`")
            named = {"apiVersion": listed.api_version, "kind": listed.kind}
            run.claim_status(target.document | named, entry.status, force=bool(entry.force))
        except KubekinError as error:
            raise KubekinError(f"the hook's relatedStatus[{place}]: {error}") from None


def _shown_object(entry: RelatedStatus, shown: Mapping[Ref, Seen], home: str) -> Seen:
    head = head_of(
        {"apiVersion": entry.api_version, "kind": entry.kind, "metadata": entry.metadata}
    )
    ref = Ref(
        Kind(head.api_version, head.kind), head.metadata.namespace or home, head.metadata.name
    )
    found = shown.get(ref) or shown.get(ref._replace(namespace=""))
    if found is None:
        raise KubekinError(f"{ref} was not sent in `related`")
    return found


def _listed_kind(kind: Kind, definition: Definition) -> Kind:
    for listed in definition.status_kinds:
        if (listed.group, listed.kind) == (kind.group, kind.kind):
            return listed
    raise KubekinError(f"{kind.kind} is not in the controller's annotation {RELATED_STATUS}")
