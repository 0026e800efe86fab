"""What a function runs for: an object, an index key, or the single key."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from kubekin._cache.entry import Key
from kubekin._engine import marks
from kubekin._engine.reads import Dependent, ObjectRead
from kubekin._engine.reports import WATCH_OF, Cause, Notice, Ref

if TYPE_CHECKING:
    from kubekin._engine.controller import Controller
    from kubekin._engine.target import Target


class Subject(Dependent):
    """Its *batch* is the targets whose claims its last run changed.

    Once a write of the batch may have landed, it does not run again until the rest have been
    tried. So a value that it minted reaches every target before it can mint another.
    """

    __slots__ = (
        "backlog",
        "batch",
        "borrowing",
        "busy",
        "complete",
        "controller",
        "created",
        "dirty",
        "events",
        "failure",
        "failures",
        "followers",
        "holds",
        "key",
        "known",
        "landed",
        "last_causes",
        "mark",
        "misses",
        "observed",
        "parked",
        "removed",
        "running",
        "sealed",
        "secrets",
        "targets",
        "terminating",
        "uid",
        "unsettled",
        "waits_for",
    )

    def __init__(
        self, controller: "Controller", key: Key | str, uid: str = "", created: float = 0.0
    ) -> None:
        super().__init__()
        self.controller = controller
        self.key = key
        self.uid = uid
        self.mark = marks.key_label(key) if isinstance(key, str) else uid
        self.created = created
        self.backlog = False  # found at start-up, and untouched since
        self.terminating = False
        self.removed = False

        self.dirty = False
        self.running = False  # effects only
        self.complete = False  # its last run declared all that it wants
        self.known = False  # it has been complete at least once in this process
        self.failures = 0
        self.failure: str | None = None
        self.waits_for: str | None = None
        self.last_causes: tuple[Cause, ...] = ()
        self.events: frozenset[Notice] | None = None
        self.secrets: tuple[Any, ...] = ()
        self.misses: list[ObjectRead] | None = None  # reads that found nothing, yet to be confirmed

        self.targets: dict[Target[Any], None] = {}
        self.observed: tuple[Target[Any], ...] = ()  # those whose outcome it read
        self.batch: dict[Target[Any], None] = {}
        self.holds = 0
        self.landed = False
        self.sealed = False  # its status claims can no longer be swapped for fresher ones
        self.busy: dict[Target[Any], None] = {}  # children that are queued or in flight
        self.borrowing: dict[Target[Any], None] = {}  # the batch's status of related objects
        self.followers: dict[Target[Any], None] = {}  # status that waits for those
        self.unsettled: dict[Target[Any], None] = {}  # children that are not as declared
        self.parked: dict[Target[Any], None] = {}  # what waits for it to run or settle

    @property
    def held(self) -> bool:
        return self.holds > 0 or (self.landed and bool(self.batch))

    @property
    def awaits_watch(self) -> bool:
        return self.waits_for is not None and self.waits_for.startswith(WATCH_OF)

    @property
    def rank(self) -> tuple[float, Any]:
        """The fixed order in which claims merge: oldest first."""
        return self.created, self.key

    @property
    def namespace(self) -> str:
        return "" if isinstance(self.key, str) else self.key[0]

    @property
    def ref(self) -> Ref | None:
        view = self.controller.subject_view
        if view is None or isinstance(self.key, str):
            return None
        return Ref(view.kind, *self.key, self.uid)

    def stand_ins(self) -> Iterator[Ref]:
        """The objects that an Event about this subject goes on."""
        state = self.controller.subject_index
        if (ref := self.ref) is not None:
            yield ref
        elif state is not None and isinstance(self.key, str):
            for key in sorted(state.members.get(self.key, ()))[:3]:
                yield Ref(state.view.kind, *key, state.view.entries[key].meta.uid)

    def invalidate(self, cause: Cause) -> None:
        if self.removed:
            return
        self.note(cause)
        self.dirty = True
        self.controller.engine.enqueue(self)

    def __str__(self) -> str:
        if self.controller.subject_view is None:
            return "the cluster"
        return str(self.ref or f"key {self.key!r}")
