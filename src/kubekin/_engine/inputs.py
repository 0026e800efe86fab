"""Which changes to its subject an effect runs for."""

from typing import Any

from kubekin._cache.view import Change
from kubekin._model.wire import to_wire


def concerns_effect(change: Change, finalizer: str | None) -> bool:
    """Not status or finalizers: an effect writes those, and would wake itself."""
    if change.old is not None and change.new is not None:
        had, has = (finalizer in (e.meta.finalizers or ()) for e in (change.old, change.new))
        if had and not has:
            return True
    after = change.view.objects.get(change.key)
    if change.before is None or after is None or change.before is after:
        return True
    return bool(_inputs(change.before) != _inputs(after))


def _inputs(obj: Any) -> Any:
    wire = to_wire(obj)
    wire.pop("status", None)
    wire.get("metadata", {}).pop("finalizers", None)
    return wire
