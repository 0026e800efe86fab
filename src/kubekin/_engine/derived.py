"""Memoised, tracked computations that subjects share.

A change marks the nodes that read it DIRTY, and those above them CHECK. Nodes are brought up to
date from the bottom, so a node runs only if an input really has a new value.
"""

import enum
from collections.abc import Callable, Hashable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple

from kubekin._cache.view import unequal
from kubekin._engine.reads import Dependent
from kubekin._engine.reports import Cause
from kubekin._engine.run import Blocked, Run
from kubekin._errors import KubekinError

if TYPE_CHECKING:
    from kubekin._engine.controller import Controller


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Hashable, ...]
    kwargs: tuple[tuple[str, Hashable], ...]

    def __str__(self) -> str:
        shown = [*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.kwargs)]
        return f"{self.function.__name__}({', '.join(shown)})"


class CycleError(KubekinError):
    pass


class _State(enum.Enum):
    CLEAN = enum.auto()
    CHECK = enum.auto()
    DIRTY = enum.auto()


class Node(Dependent):
    __slots__ = (
        "_error",
        "_in_cycle",
        "_reader",
        "_state",
        "_traceback",
        "call",
        "controller",
        "doubt",
        "secrets",
        "value",
    )

    def __init__(self, controller: "Controller", call: Call, reader: Callable[[Run], Any]) -> None:
        super().__init__()
        self.controller = controller
        self.call = call
        self.value: Any = None
        self.doubt: str | None = None
        self.secrets: list[Any] = []
        self._reader = reader
        self._error: BaseException | None = None
        self._traceback: TracebackType | None = None
        self._state = _State.DIRTY
        self._in_cycle = False

    def result_for(self, run: Run) -> Any:
        stack = self.controller.engine.computing
        if self in stack:
            run.track(self)
            cycle = [*stack][[*stack].index(self) :]
            for node in cycle:
                node._in_cycle = True
            names = " -> ".join(str(node.call) for node in (*cycle, self))
            raise CycleError(f"derived functions call each other in a cycle: {names}")
        self.refresh()
        run.track(self)
        run.doubt = run.doubt or self.doubt
        run.secrets.extend(self.secrets)
        if self._error is not None:
            raise self._error.with_traceback(self._traceback)
        return self.value

    def invalidate(self, cause: Cause) -> None:
        self.note(cause)
        self._mark(_State.DIRTY)

    def refresh(self) -> None:
        engine = self.controller.engine
        if self._state is _State.CLEAN:
            return
        engine.computing[self] = None
        try:
            for read in list(self.reads):
                if self._state is _State.DIRTY:
                    break
                if isinstance(read, Node):
                    if read in engine.computing:
                        self._state = _State.DIRTY  # only running it can tell if the cycle stands
                    else:
                        read.refresh()
            changed = self._state is _State.DIRTY and self._compute()
        finally:
            del engine.computing[self]
        self._state = _State.CLEAN
        engine.stale.pop(self, None)
        causes, self.causes = self.causes, []
        if changed and causes:
            engine.reads.invalidate(self, min(causes, key=lambda cause: cause.depth))

    def abandoned(self) -> None:
        engine = self.controller.engine
        if self.controller.nodes.get(self.call) is not self or self in engine.computing:
            return
        if self not in engine.reads.readers or (self._in_cycle and not self._reaches_a_subject()):
            del self.controller.nodes[self.call]
            engine.stale.pop(self, None)
            engine.reads.replace(self, {})

    def _compute(self) -> bool:
        run = Run(self.controller, self)
        before = (self.value, self.doubt, self._error)
        self.value, self._error, self._traceback = None, None, None
        try:
            self.value = self.call.function(
                self._reader(run), *self.call.args, **dict(self.call.kwargs)
            )
            if isinstance(self.value, Iterator):
                raise KubekinError(
                    f"the derived function {self.call.function.__name__} returned an iterator, "
                    "which a second reader would find empty: return a list or a tuple"
                )
        except (Exception, Blocked) as error:
            self._error, self._traceback = error, error.__traceback__
        run.close()
        self.doubt, self.secrets = run.doubt, run.secrets
        self.controller.engine.computed(self)
        if self._error is not None or before[2] is not None:
            # Two failures alike are no change, or a cycle would wake itself for ever.
            return repr(self._error) != repr(before[2])
        return unequal((self.value, self.doubt), before[:2])

    def _mark(self, state: _State) -> None:
        engine = self.controller.engine
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            was_clean = node._state is _State.CLEAN
            if node is self or was_clean:
                node._state = state if node is self else _State.CHECK
            if was_clean:
                engine.stale[node] = None
                pending.extend(engine.nodes_reading(node))
        engine.wake()

    def _reaches_a_subject(self) -> bool:
        readers = self.controller.engine.reads.readers
        seen: set[Dependent] = {self}
        pending: list[Dependent] = [self]
        while pending:
            for reader in readers.get(pending.pop(), ()):
                if not isinstance(reader, Node):
                    return True
                if reader not in seen:
                    seen.add(reader)
                    pending.append(reader)
        return False
