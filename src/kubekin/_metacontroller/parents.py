"""What a sync writes to its parent."""

from kubekin._metacontroller.answers import SyncAnswer
from kubekin._metacontroller.memory import Memory
from kubekin._metacontroller.merge import equal, with_metadata
from kubekin._metacontroller.objects import Seen, fingerprint, may_be_built_in
from kubekin._metacontroller.store import Outrun, Store
from kubekin._model.kinds import Json

_STATUS_ATTEMPTS = 5


async def decorate(
    store: Store, memory: Memory, target: Seen, answer: SyncAnswer, finalizer: str
) -> Seen:
    """The answer was given for this version of the target, so a conflict is not retried."""
    if answer.status is not None:
        target = await _replace_status(store, memory, target, answer.status)
    metadata = target.document["metadata"]
    changes: Json = {}
    for field, given in (("labels", answer.labels), ("annotations", answer.annotations)):
        present = metadata.get(field) or {}
        merged = {k: v for k, v in (present | (given or {})).items() if v is not None}
        if merged != present:
            changes[field] = merged
    if answer.finalized and finalizer in (target.meta.finalizers or ()):
        changes["finalizers"] = [each for each in metadata["finalizers"] if each != finalizer]
    if changes:
        target = await store.replace(target, with_metadata(target.document, **changes))
    return target


async def report(store: Store, memory: Memory, parent: Seen, status: Json) -> None:
    """Replace a composite parent's whole status, whatever else has changed in it."""
    for attempt in range(1, _STATUS_ATTEMPTS + 1):
        try:
            await _replace_status(store, memory, parent, status)
            return
        except Outrun as outrun:
            if outrun.latest is None:
                return
            if attempt == _STATUS_ATTEMPTS:
                raise
            parent = outrun.latest


async def _replace_status(store: Store, memory: Memory, parent: Seen, status: Json) -> Seen:
    live = parent.document.get("status") or {}
    if may_be_built_in(parent.ref.kind):  # Go shows a struct that is not set as {}
        live = {key: value for key, value in live.items() if value != {} or key in status}
    # The server may prune or default what it is sent. Sending the same again would not help.
    sent = fingerprint(status)
    if equal(live, status) or memory.status == (sent, parent.version):
        return parent
    subresource = "status" if parent.resource.has_status else ""
    document = parent.document | {"status": status}
    parent = await store.replace(parent, document, subresource=subresource)
    memory.status = sent, parent.version
    return parent
