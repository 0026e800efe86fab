"""What one run declared, before the ledger takes it."""

from typing import TYPE_CHECKING, Any, TypeAlias

from kubekin._cache.entry import Key
from kubekin._engine.reports import Notice
from kubekin._model.kinds import Kind

if TYPE_CHECKING:
    from kubekin._engine.children.claim import ChildClaim
    from kubekin._engine.status.claim import StatusClaim

Address: TypeAlias = tuple[Kind, Key]


class Observation:
    """The parts of a write's outcome that a function looked at, and what it saw."""

    __slots__ = ("claim", "seen")

    def __init__(self, claim: Any) -> None:
        self.claim = claim
        self.seen: dict[str, Any] = {}


class Output:
    __slots__ = ("children", "events", "keeps_all", "observed", "requeue", "statuses")

    def __init__(self) -> None:
        self.children: dict[Address, ChildClaim] = {}
        self.statuses: dict[Address, StatusClaim] = {}
        self.observed: dict[tuple[bool, Address], Observation] = {}  # True for a child
        self.events: dict[Notice, None] = {}
        self.keeps_all = False
        self.requeue: float | None = None
