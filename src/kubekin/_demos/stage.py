"""What a demo is played on: a control plane, an operator and a narrator."""

import shlex
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self, TypeVar

from kubekin._controlplane import Cluster, ControlPlane
from kubekin._controlplane.programs import find_programs
from kubekin._controlplane.waiting import WaitTimeoutError
from kubekin._demos.narrator import Narrator
from kubekin._errors import KubekinError
from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import Resource, kind_of
from kubekin._model.struct import Struct
from kubekin._operator import Operator
from kubekin._runtime.background import Running

T = TypeVar("T")


class Stage:
    """A fresh control plane for a `with` block. `cluster` is the admin's client.

    A demo goes: `install`, `start`, then for each `step` what the `user` does, `see` for its
    result, and `show` for the values read back. With `keep` the cluster outlasts the last step,
    so a demo may leave something there to look at, and `suggest` how.
    """

    cluster: Cluster

    def __init__(self, *, keep: bool = False) -> None:
        self.keep = keep
        self.steps = 0
        self.narrator = Narrator()
        self._where = "Setting the stage"
        self._suggestions: list[str] = []
        self.processes = ExitStack()  # closed before the control plane stops
        self._operators = ExitStack()
        self._running: Running | None = None

    def __enter__(self) -> Self:
        find_programs()  # A download draws its own progress bar, which a spinner would garble.
        began = time.monotonic()
        with ExitStack() as stack:
            stack.enter_context(self.narrator.relaying_warnings())
            with self.narrator.busy("Starting etcd, kube-apiserver and kube-controller-manager"):
                self._plane = stack.enter_context(ControlPlane(audit=True))
            stack.enter_context(self.processes)
            stack.enter_context(self._operators)
            self.cluster = Cluster(self._plane)
            version = self.cluster.request("GET", "/version")["gitVersion"].partition("-")[0]
            seconds = time.monotonic() - began
            self._ready(f"Kubernetes {version} at {self._plane._access.url}, in {seconds:.1f} s")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def install(self, *models: type[Resource]) -> None:
        """Install CRDs made from these models."""
        with self.narrator.busy("Installing CRDs"):
            self.cluster.install_crds(*map(crd_for, models))
        self._ready(f"CRDs made from models: {', '.join(kind_of(each).kind for each in models)}")

    def namespaces(self, *names: str) -> None:
        """Create namespaces. The first becomes the default of `cluster`."""
        for name in names:
            self.cluster.apply(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            )
        self.cluster.namespace = names[0]

    def start(self, operator: Operator, *, settings: Struct | None = None) -> None:
        """Run an operator, in place of any that runs, and wait until it has caught up."""
        self.stop()
        self._cast = operator, settings
        running = Running(operator, self.cluster.kubeconfig, settings=settings)
        self._running = self._operators.enter_context(running)
        self.settle()
        if not self.steps:
            self._ready(f"the operator {operator.name}")

    def stop(self) -> None:
        self._running = None
        self._operators.close()

    def restart(self) -> None:
        """Start the last operator afresh, whether or not it was stopped."""
        operator, settings = self._cast
        self.start(operator, settings=settings)

    def settle(self) -> None:
        """Wait until the operator has seen all that the server holds, and acted on it."""
        try:
            self._operator.settle()
        except AssertionError as error:
            raise self._not_seen(f"the operator at rest ({error})") from None

    def step(self, title: str) -> None:
        self.steps += 1
        self._where = f"Step {self.steps} ({title})"
        self.narrator.line()
        self.narrator.line(f"{self.steps}. {title}", "bold")

    def user(self, deed: str) -> None:
        """Say what the user does next, such as "deletes the Ingress"."""
        self.narrator.row("user", "magenta", deed)

    def see(self, result: str, check: Callable[[], T | None], *, timeout: float = 30) -> T:
        """Wait until `check()` is truthy, and return its value; the demo fails if it never is.

        As in `Cluster.wait`, reading a field of `None` counts as "not yet".
        """
        try:
            with self.narrator.busy(f"Waiting for {result}"):
                value = self.cluster.wait(check, timeout=timeout)
        except WaitTimeoutError:
            raise self._not_seen(result) from None
        self.narrator.row("seen", "green", result)
        return value

    def show(self, label: str, value: object) -> None:
        """Print a value that was read from the server. A list is joined by commas."""
        items = value if isinstance(value, list | tuple) else [value]
        self.narrator.value(label, ", ".join(map(str, items)))

    def see_quiet_restart(self) -> None:
        """Restart the operator, and see in the server's audit log that it writes nothing."""
        self.settle()
        before = len(self.cluster.writes())
        self.user("stops the operator, and starts it again with empty caches")
        self.restart()
        after = len(self.cluster.writes())
        self.see("no new write in the API server's audit log", lambda: after == before, timeout=0)
        self.show("writes before the restart", before)
        self.show("writes since", after - before)
        self.show("functions run since", self._operator.runs)

    def suggest(self, *commands: str) -> None:
        """Arguments of kubectl to offer if the cluster is kept, such as "get ingress -A"."""
        self._suggestions += commands

    def stay(self) -> None:
        """Say how to use the cluster, and wait for a signal."""
        kubectl = self._plane.kubectl
        program = "kubectl" if shutil.which("kubectl") or not kubectl else shlex.quote(str(kubectl))
        line = self.narrator.line
        line()
        line("The control plane and the operator are still running. In another terminal:")
        line()
        self.narrator.command(f"export KUBECONFIG={shlex.quote(str(self.cluster.kubeconfig))}")
        if program != "kubectl":
            self.narrator.command(f"alias kubectl={shlex.quote(program)}")
        for command in self._suggestions or ["get namespaces"]:
            self.narrator.command(f"kubectl {command}")
        line()
        line("Press Ctrl-C to stop them and discard the cluster.")
        while True:
            signal.pause()

    @property
    def _operator(self) -> Running:
        assert self._running is not None, "no operator is running"
        return self._running

    def _ready(self, what: str) -> None:
        self.narrator.row("ready", "green", what)

    def _not_seen(self, result: str) -> KubekinError:
        self.narrator.row("missing", "red", result)
        return KubekinError(f"{self._where} failed. Not seen on the server: {result}")
