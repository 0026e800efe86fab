"""Which changes to its subject an effect runs for."""

from typing import Any

import msgspec

from kubekin._cache.view import Change, unequal


def concerns_effect(change: Change, finalizer: str | None) -> bool:
    """Not status or finalizers: an effect writes those, and would wake itself."""
    if change.old is not None and change.new is not None:
        had, has = (finalizer in (e.meta.finalizers or ()) for e in (change.old, change.new))
        if had and not has:
            return True
    after = change.view.objects.get(change.key)
    if change.before is None or after is None or change.before is after:
        return True
    return unequal(_inputs(change.before), _inputs(after))


def _inputs(obj: Any) -> Any:
    fields = _without(obj, "status")
    return {**fields, "metadata": _without(fields["metadata"], "finalizers")}


def _without(obj: Any, name: str) -> dict[str, Any]:
    fields = obj if isinstance(obj, dict) else msgspec.structs.asdict(obj)
    return {key: value for key, value in fields.items() if key != name}
