"""What keeps the operator from watching or writing a whole kind."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from kubekin._cache.cache import KindState
from kubekin._engine.reports import Cause, Problem, problem_from, watch_of
from kubekin._model.kinds import Kind

if TYPE_CHECKING:
    from kubekin._engine.engine import Engine
    from kubekin._engine.target import Target


class Health:
    """Functions that read it depend on this object."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.watches: dict[Kind, list[Problem]] = {}
        self._denied: set[Target[Any]] = set()
        self._denied_kinds: Counter[Kind] = Counter()

    @property
    def problems(self) -> list[Problem]:
        found = [problem for problems in self.watches.values() for problem in problems]
        found += [
            Problem("Forbidden", f"cannot write the status of {kind}: forbidden", kind)
            for kind in self._denied_kinds
        ]
        return sorted(found, key=lambda problem: problem.message)

    @property
    def pending(self) -> list[str]:
        """The watches that have neither synced nor failed yet."""
        waiting = []
        for state in self._engine.cache.kinds.values():
            if state.resource is None and state.problem is None:
                waiting.append(str(state.kind))
            waiting += [str(s) for s in state.sources if not s.listed and s.problem is None]
        return waiting

    def kind_changed(self, state: KindState) -> tuple[list[Problem], bool]:
        """Returns the kind's new problems, and whether it has just recovered from all."""
        kind = state.kind
        failures = [(str(kind), state.problem), *((str(s), s.problem) for s in state.sources)]
        found = [problem_from(error, kind, f"watch {what}") for what, error in failures if error]
        now = list(dict.fromkeys(found))
        before = self.watches.pop(kind, [])
        if now:
            self.watches[kind] = now
        self._engine.reads.invalidate(self, Cause(watch_of(kind)))
        return [problem for problem in now if problem not in before], bool(before and not now)

    def status_denied(self, target: "Target[Any]", denied: bool) -> None:
        if denied == (target in self._denied):
            return
        kind = target.view.kind
        self._denied ^= {target}
        self._denied_kinds[kind] += 1 if denied else -1
        if self._denied_kinds[kind] == int(denied):
            self._denied_kinds = +self._denied_kinds
            self._engine.reads.invalidate(self, Cause(f"the right to write the status of {kind}"))
