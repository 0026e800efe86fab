"""One playing of the steps, from a clean slate, with one fault."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Self

from kubekin._controlplane import Cluster
from kubekin._model.kinds import Json
from kubekin.testing._convergence.life import Launch, Life
from kubekin.testing._convergence.mortal import Stream
from kubekin.testing._convergence.slate import Slate
from kubekin.testing._convergence.state import State, comparable, differences
from kubekin.testing._convergence.steps import Step, StepCluster, perform
from kubekin.testing._convergence.trials import CLEAN, RESTARTED, Outcome, Trial
from kubekin.testing._relay.relay import Relay
from kubekin.testing._relay.requests import Request

_MOST_BURSTS = 25  # of writes with no outside change between them
_DELETION_PATIENCE = 15.0  # the namespace controller begins after five seconds


class DivergenceError(Exception):
    def __init__(self, verdict: str, details: str) -> None:
        self.verdict = verdict
        self.details = details


class Round:
    def __init__(
        self, launch: Launch, admin: Cluster, namespace: str, mask: Callable[[Json], object] | None
    ) -> None:
        self._launch = launch
        self._admin = admin
        self._namespace = namespace
        self._mask = mask
        self._slate = Slate(admin)
        self._earlier_writes: list[Request] = []  # of lives that have ended
        self._injected = ExitStack()
        self._trial = CLEAN
        self._step = 0
        self._rested_at = (0, 0)  # how many writes the steps and the operator had made
        self._most_writes = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._user = stack.enter_context(Relay(self._admin.kubeconfig))
            stack.callback(self._wipe)
            self._life = Life(self._launch, self._admin.kubeconfig)
            stack.callback(lambda: self._life.close())
            self._cluster = StepCluster(self._admin, self._user, self._namespace, self._catch_up)
            stack.callback(self._cluster._connection.close)
            self._open = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def play(self, steps: Sequence[Step], trial: Trial, clean: Sequence[Outcome]) -> list[Outcome]:
        self._trial = trial
        outcomes = []
        for self._step, step in enumerate(steps):
            window = self._window()
            users, operators = len(self._user.writes), len(self._writes)
            self._most_writes = 0
            if window and window.start == self._step:
                self._inject()
            if self._step == 0:
                self._life.start()
                self._life.settle()  # or its first lists would show what a stale watch should hide
            perform(step, self._cluster)
            if self._step + 1 in window:
                self._life.settle()
                self._read()  # so that every UID is known
                continue
            state = self._recover()
            self._slate.require_only_its_own(self._user.writes[users:], "a step")
            made = self._writes[operators:]
            kept = [write for write in made if write.verb != "delete"]
            self._slate.require_only_its_own(kept, "the operator")
            if not clean:
                self._require_working_functions(is_last=self._step == len(steps) - 1)
            elif found := differences(clean[self._step].state, state):
                raise DivergenceError("the cluster is not as it was in the clean round", found)
            changed = {write.resource for write in (*self._user.writes[users:], *made)}
            streams = {Stream.of(r) for r in self._life.relay.requests if r.verb == "watch"}
            outcomes.append(Outcome(state, self._most_writes, changed, streams))
            if self._step == len(steps) - 1 or trial is RESTARTED:
                self._require_a_quiet_restart()
        return outcomes

    def describe(self, trial: Trial, steps: Sequence[Step]) -> str:
        def named(index: int) -> str:
            name = getattr(steps[index], "__name__", "")
            return f"step {index + 1} ({name})" if name.isidentifier() else f"step {index + 1}"

        struck = [window for window in trial.windows if window.start <= self._step]
        during = f", during {' and '.join(map(named, struck[-1]))}" if struck else ""
        return f"{trial.name}{during}\nseen at: {named(self._step)}"

    @property
    def _writes(self) -> list[Request]:
        return self._earlier_writes + self._life.writes

    def _window(self) -> range:
        return next((window for window in self._trial.windows if self._step in window), range(0))

    def _inject(self) -> None:
        self._injected.enter_context(self._trial.inject(self._life))

    def _catch_up(self) -> None:
        """A step is about to read: it must see what it saw in the clean round."""
        if len(self._user.writes) > self._rested_at[0]:
            self._recover()
            if self._window():
                self._inject()

    def _recover(self) -> State:
        """Let the fault do its worst, end it, and wait for rest."""
        if self._window():
            self._life.settle()
            self._injected.close()
        if self._life.dead:
            self._restart()
        objects = self._rest()
        made = [write for write in self._writes[self._rested_at[1] :] if write.resource != "events"]
        self._most_writes = max(self._most_writes, len(made))
        self._rested_at = len(self._user.writes), len(self._writes)
        return comparable(objects, self._slate.uids, self._mask)

    def _restart(self) -> None:
        ended, self._life = self._life, Life(self._launch, self._admin.kubeconfig)
        try:
            ended.close()
        finally:
            self._earlier_writes += ended.writes
        self._life.start()

    def _rest(self) -> State:
        """Wait until Kubernetes has no work left, and the operator's retries change nothing."""
        life = self._life
        life.settle()
        patience = time.monotonic() + _DELETION_PATIENCE
        for _ in range(_MOST_BURSTS):
            # A timer can cause a write at any moment, also while the objects are being read.
            sent = list(life.writes)
            before = next((at for at, write in enumerate(sent) if not write.code), len(sent))
            while self._slate.awaits_kubernetes(objects := self._read()):
                if time.monotonic() > patience:
                    break
                time.sleep(0.02)
            life.settle()
            if life.operator.hurry():
                life.settle()
            if not _landed(life.writes[before:]):
                return objects
        raise DivergenceError("the operator never settles", self._account(before, objects))

    def _require_working_functions(self, *, is_last: bool) -> None:
        """An operator that does nothing ends the same way under every fault."""
        if crashes := self._life.operator.crashes():
            advice = "(a failure that is meant raises TemporaryError or PermanentError)"
            raise DivergenceError("a function keeps raising", "\n".join([*crashes[:10], advice]))
        if is_last and not self._life.operator.runs:
            raise DivergenceError("no function ran", "  the steps must make a subject")

    def _require_a_quiet_restart(self) -> None:
        objects = self._read()
        self._life.kill()
        self._restart()
        rested = self._rest()
        self._rested_at = len(self._user.writes), len(self._writes)
        may_repeat = self._life.operator.may_repeat
        if rested != objects or not all(map(may_repeat, _landed(self._life.writes))):
            raise DivergenceError("the operator writes after a restart", self._account(0, objects))

    def _account(self, since: int, objects: State) -> str:
        lines = dict.fromkeys(
            f"  {write.verb} {write.path}" for write in _landed(self._life.writes[since:])
        )
        was, now = (comparable(o, self._slate.uids, self._mask) for o in (objects, self._read()))
        return "\n".join([*list(lines)[:10], differences(was, now)]).rstrip()

    def _read(self) -> State:
        self._slate.note([*self._user.writes, *self._writes])
        return self._slate.read()

    def _wipe(self) -> None:
        self._slate.note([*self._user.writes, *self._writes])
        self._slate.wipe()


def _landed(writes: Sequence[Request]) -> list[Request]:
    return [write for write in writes if (write.code or 0) < 300]
