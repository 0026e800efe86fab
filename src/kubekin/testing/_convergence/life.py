"""One life of an operator, from its start until it is killed.

Each life has a relay of its own, so nothing that outlives it, such as an effect's thread, can reach
the cluster.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from kubekin._controlplane.waiting import wait
from kubekin.testing._convergence.mortal import Mortal
from kubekin.testing._relay.relay import Relay
from kubekin.testing._relay.requests import Request

Launch: TypeAlias = Callable[[Path], Mortal]


class Life:
    def __init__(self, launch: Launch, kubeconfig: Path) -> None:
        self.dead = False
        self.writes: list[Request] = []  # that went on to the server
        self.is_fatal: Callable[[Request], bool] = lambda write: False
        self._started = False
        self._last_write: Request | None = None
        self.relay = Relay(kubeconfig).__enter__()
        try:
            self.operator = launch(self.relay.kubeconfig)
        except BaseException:
            self.relay.__exit__()
            raise
        self.relay.cut(refuse=True, verb=None, where=self._refuses)
        self.relay.lose_response(where=lambda request: request is self._last_write)

    def start(self) -> None:
        if self._started or self.dead:
            return
        self._started = True
        try:
            self.operator.__enter__()
        except Exception:
            if not self.dead:
                raise

    def kill(self) -> None:
        """Any thread may call it. Nothing more is sent."""
        if not self.dead:
            self.dead = True
            if self._started:
                self.operator.kill()

    def close(self) -> None:
        self.kill()
        try:
            if self._started:
                self.operator.await_end()
            wait(lambda: all(each.code for each in self.writes), what="the last writes to land")
        finally:
            self.relay.__exit__()

    def settle(self) -> None:
        """Wait until it has acted on all that it may see, or is killed. Raises what crashed it."""
        if self._started and not self.dead:
            outcome = self.operator.catch_up()
            if not self.dead:
                outcome.result()

    def _refuses(self, request: Request) -> bool:
        # Elections are left out of everything. A release stands in for waiting out the Lease.
        if self.operator.is_election(request):
            return False
        if self.dead:
            return True
        if request.is_write:
            self.writes.append(request)
            if self.is_fatal(request):
                self._last_write = request
                self.kill()
        return False
