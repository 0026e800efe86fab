"""The names of replicas' status objects, and the controller that gathers them into `byPod`."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from kubekin._cache.entry import Key
from kubekin._engine import marks
from kubekin._engine.context import Context
from kubekin._engine.declarations import ControllerSpec, Declared, Index
from kubekin._engine.declaring import identity_of
from kubekin._engine.operations import STATUS
from kubekin._model.meta import SUBDOMAIN
from kubekin._model.wire import to_wire

log = logging.getLogger("kubekin")

POD = "status.kubekin.dev/pod"
NAME = "status.kubekin.dev/name"
NAMESPACE = "status.kubekin.dev/namespace"

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?")


def object_name(replica: str, subject: Key) -> str:
    """Dashes are doubled, so that a single one can only be a separator."""
    name = "-".join(part.replace("-", "--") for part in (replica, *subject) if part)
    return _fit(name, 253, SUBDOMAIN)


def label_value(text: str) -> str:
    return _fit(text, 63, _LABEL_VALUE)


def _fit(text: str, limit: int, valid: re.Pattern[str]) -> str:
    if valid.fullmatch(text):
        return marks.fit(text, limit)
    prefix = re.sub(r"[^a-z0-9]+", "-", text.lower())[: limit - 11].strip("-") or "x"
    return f"{prefix}-{marks.short_hash(text, 10)}"


def subject_of(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Key | None:
    named = {**labels, **annotations}
    return (named.get(NAMESPACE, ""), named[NAME]) if named.get(NAME) else None


def aggregator_for(load: ControllerSpec) -> ControllerSpec:
    assert load.load is not None and load.subject is not None
    model = load.load.status_model

    def by_subject(obj: Any) -> list[str]:
        key = subject_of(obj.metadata.labels, obj.metadata.annotations)
        if key is None:
            log.warning("%s %s names no subject: skipped", model.__name__, obj.metadata.name)
        return [] if key is None else ["/".join(key)]

    index: Index[Any] = Index(model, by_subject)

    def aggregate(subject: Any, ctx: Context) -> None:
        ref = identity_of(subject, "status")[0]
        reports = (obj.status for obj in ctx.lookup(index, f"{ref.namespace}/{ref.name}"))
        current = [each for each in reports if each is not None and each.subject_uid == ref.uid]
        ctx.status(subject, {"byPod": to_wire(sorted(current, key=lambda each: each.id))})

    return ControllerSpec(
        name=f"{load.name}-status",
        function=aggregate,
        subject=load.subject,
        reads=(Declared(model, at_home=True),),
        status=(load.subject,),
        operation=STATUS,
    )
