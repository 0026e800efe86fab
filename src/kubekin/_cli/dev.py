"""`kubekin dev`: an operator on the embedded control plane, reloaded on save."""

import argparse
import contextlib
import shlex
import shutil
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import watchfiles

from kubekin._cli import target
from kubekin._cli.dev_worker import Worker, add_flags
from kubekin._cli.main import UsageError
from kubekin._cli.settings import parse_with_operator
from kubekin._controlplane import Cluster, ControlPlane
from kubekin._errors import KubekinError
from kubekin._inspection.explanation import DEV_ADDRESS
from kubekin._inspection.listener import debug_address
from kubekin._inspection.objects import read_objects
from kubekin._inspection.seeding import Seeder
from kubekin._inspection.terminal import Piece, Terminal
from kubekin._model.kinds import Json
from kubekin._runtime.listener import Listener
from kubekin._runtime.options import Address
from kubekin._yaml.files import SUFFIXES


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    add_flags(parser)
    if "-h" in argv or "--help" in argv:
        parse_with_operator(parser, argv)  # prints the help, with the operator's settings
    # The author's code is loaded by workers alone, and they check the rest of the flags.
    parser.add_argument("target", metavar="TARGET")
    arguments = parser.parse_known_args(argv)[0]
    source = target.folder_of(arguments.target)
    given = {path: read_objects([path]) for path in arguments.filename}
    address = _address(arguments.debug_listen)
    for name in ("SIGTERM", "SIGHUP"):
        if signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        with contextlib.closing(_Session(argv, address, given)) as session:
            session.run(source)
    return 0


class _Session:
    def __init__(self, argv: list[str], address: Address, given: dict[str, list[Json]]) -> None:
        self._argv = argv
        self._address = address
        self._given = given  # by path
        self._terminal = Terminal()
        self._stack = contextlib.ExitStack()
        self._running: Worker | None = None
        # Started ahead, so that a reload does not wait for Python and kubekin to load.
        self._spare = Worker()

    @property
    def _objects(self) -> list[Json]:
        return [each for objects in self._given.values() for each in objects]

    def close(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not cut this short
        with self._stack:
            self._spare.stop()
            if self._running is not None:
                self._running.stop()

    def run(self, source: Path) -> None:
        manifests = [Path(path).resolve() for path in self._given if path != "-"]
        saves = _saves(source, manifests)
        next(saves)  # from here on, no save is missed
        began = time.monotonic()
        self._terminal.say(("Starting etcd, kube-apiserver and kube-controller-manager", "dim"))
        self._plane = self._stack.enter_context(ControlPlane())
        self._seeder = Seeder(Cluster(self._plane))
        self._greet(time.monotonic() - began)
        self._reload(first=True)
        for saved in saves:
            if any(path.suffix != ".py" for path in saved):
                self._reread()
            if any(path.suffix == ".py" for path in saved):
                self._reload(first=False)
            if self._running is not None and self._running.has_ended:
                self._running.stop()
                self._running = None
                self._say(("The operator has stopped. Waiting for the next save.", "red"))

    def _greet(self, seconds: float) -> None:
        say, kubectl = self._terminal.say, self._plane.kubectl
        url = f"http://{self._address}"
        commands = [f"export KUBECONFIG={shlex.quote(str(self._plane.kubeconfig))}"]
        if kubectl and not shutil.which("kubectl"):
            commands.append(f"alias kubectl={shlex.quote(str(kubectl))}")
        elsewhere = "" if url == f"http://{DEV_ADDRESS}" else f" --from {url}"
        say(f"The control plane is up, in {seconds:.1f} s. In another terminal:")
        say()
        for command in (*commands, f"kubekin explain KIND/NAME{elsewhere}"):
            say((f"  {command}", "cyan"))
        say()
        say("Save a file to reload. Ctrl-C stops, and discards the cluster.")
        say()

    def _reload(self, *, first: bool) -> None:
        began = time.monotonic()
        worker = self._spare
        try:
            loaded = worker.load(self._argv, self._plane.kubeconfig, self._address)
            if loaded.misused and first:
                raise UsageError(loaded.error)
            if loaded.error:
                raise KubekinError(loaded.error)
            installed = self._seeder.install(loaded.crds, loaded.stand_ins, self._objects)
        except UsageError:  # no save would mend it
            raise
        except KubekinError as error:
            worker.stop()
            goes_on = " The last version goes on running." if self._running else ""
            self._say((str(error), "red"))
            self._say(f"Waiting for the next save.{goes_on}")
        else:
            if self._running is not None:
                self._running.stop()
            self._running = worker
            if installed:
                self._say(f"installed the CRDs of {', '.join(installed)}")
            self._apply()
            took = "" if first else f", in {time.monotonic() - began:.1f} s"
            self._say((f"{'started' if first else 'reloaded'} {loaded.name}{took}", "bold"))
            worker.start()
        self._spare = Worker()

    def _reread(self) -> None:
        try:
            self._given |= {path: read_objects([path]) for path in self._given if path != "-"}
            self._seeder.install_given(self._objects)
        except KubekinError as error:
            self._say((str(error), "red"))
        else:
            self._apply()

    def _apply(self) -> None:
        for what, error in self._seeder.apply(self._objects):
            self._say((f"cannot apply {what}: {error}", "red") if error else f"applied {what}")

    def _say(self, piece: Piece) -> None:
        self._terminal.say((time.strftime("%H:%M:%S "), "dim"), piece)


def _address(given: str | None) -> Address:
    """One that is free now, and stays the same through reloads."""
    if given is None:
        with contextlib.suppress(KubekinError):  # most likely another `kubekin dev` has it
            return _address(DEV_ADDRESS)
    with Listener(debug_address(given or ":0"), {}) as trial:
        return trial.address


def _saves(source: Path, manifests: list[Path]) -> Iterator[set[Path]]:
    """The files that changed, or now and then none."""
    usual = watchfiles.DefaultFilter(ignore_dirs=())

    def matters(change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        if path.suffix == ".py" and path.is_relative_to(source):
            hidden = any(part.startswith(".") for part in path.relative_to(source).parts)
            return not hidden and "site-packages" not in path.parts and usual(change, name)
        inside = any(path.is_relative_to(each) for each in manifests)
        return path in manifests or (inside and path.suffix.lower() in SUFFIXES)

    # Editors replace a file, so it is its folder that must be watched.
    folders = {source, *(path if path.is_dir() else path.parent for path in manifests)}
    try:
        for changes in watchfiles.watch(
            *folders,
            watch_filter=matters,
            rust_timeout=250,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            yield {Path(name) for _, name in changes}
    except OSError as error:
        raise KubekinError(
            f"cannot watch {source} for saves ({error}): keep the operator in a folder of its own"
        ) from None
