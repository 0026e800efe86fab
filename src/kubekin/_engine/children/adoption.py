"""When an object whose marks are absent or damaged may be written all the same."""

import shlex

from kubekin._engine import marks
from kubekin._engine.children.claim import KEEP, ChildClaim
from kubekin._engine.children.holding import Live, owner_annotation
from kubekin._engine.fieldset import owns
from kubekin._engine.reports import Ref
from kubekin._engine.subject import Subject
from kubekin._model.kinds import ApiResource

_LABEL = ("f:metadata", "f:labels", f"f:{marks.CONTROLLER_LABEL}")


def may_adopt(live: Live, claim: ChildClaim) -> bool:
    if claim is KEEP:
        return False
    # The value is the object's own UID, so a copy of the annotation consents to nothing.
    if live.meta.annotations.get(marks.ADOPT) == live.meta.uid:
        return True
    if live.fields is not None:  # our label was overwritten: by hand, or by another controller?
        return not any(
            managed.manager.startswith("kubekin/") and owns(managed.fields, _LABEL)
            for managed in live.managers
        )
    return claim.adopt and (live.labelled or live.label is None)


def names_as_owner(live: Live, subject: Subject) -> bool:
    """Whether the annotation names this subject, whatever became of the owner label."""
    return live.meta.annotations.get(marks.OWNER) == owner_annotation(subject)


def why_not_ours(live: Live, ref: Ref, resource: ApiResource) -> str:
    if not live.labelled:
        return f"{ref} exists and is not this controller's"
    words = ["kubectl", "annotate", "--overwrite"]
    words += [f"{resource.plural}.{ref.kind.group}".rstrip("."), ref.name]
    words += ["-n", ref.namespace] if ref.namespace else []
    command = shlex.join([*words, f"{marks.ADOPT}={live.meta.uid}"])
    return (
        f"{ref} has this controller's label but was not written by it, like a copy or a restored "
        f"backup; to adopt it, run: {command}"
    )
