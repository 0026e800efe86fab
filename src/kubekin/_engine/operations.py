"""Which of an operator's controllers a replica runs, and under which Lease."""

from collections.abc import Iterable, Sequence

from kubekin._engine import marks
from kubekin._engine.declarations import ControllerSpec, Limits
from kubekin._errors import KubekinError

STATUS = "status"


def chosen_operations(specs: Iterable[ControllerSpec], asked: Sequence[str]) -> tuple[str, ...]:
    """Those that were asked for, or else all."""
    known = sorted({spec.operation for spec in specs if spec.operation is not None})
    for name in asked:
        if name not in known:
            mend = f"choose from {', '.join(known)}" if known else "this operator declares none"
            raise KubekinError(f"there is no operation {name!r}: {mend}")
    return tuple(asked or known)


def specs_for(specs: Iterable[ControllerSpec], operations: Sequence[str]) -> list[ControllerSpec]:
    return [spec for spec in specs if spec.operation is None or spec.operation in operations]


def lease_for(spec: ControllerSpec, operator: str, limits: Limits, *, elect: bool) -> str | None:
    """The name of the Lease that it runs under, if any. This is a format: see docs/replicas.md.

    Replicas with other operations or limits do other work, and must not wait for each other.
    """
    if spec.load is not None or not (elect or spec.operation == STATUS):
        return None
    partition = marks.short_hash(str(limits), 10) if limits else None
    return marks.fit(".".join(filter(None, (operator, spec.operation, partition))), 253)
