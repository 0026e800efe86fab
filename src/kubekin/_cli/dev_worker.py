"""The process in which `kubekin dev` runs one version of the author's code.

It is told to load, answers with the CRDs, is told to start, and ends when its parent does.
"""

import argparse
import contextlib
import io
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import msgspec

from kubekin._cli.main import Parser, UsageError
from kubekin._cli.settings import parse_with_operator
from kubekin._engine.reports import Ref
from kubekin._engine.target import Request
from kubekin._errors import KubekinError
from kubekin._inspection.explanation import DEV_ADDRESS
from kubekin._inspection.history import History
from kubekin._inspection.listener import add_debug_listener
from kubekin._inspection.readings import subjects_behind
from kubekin._inspection.seeding import stand_ins_for
from kubekin._inspection.terminal import SIGNS, Terminal, some
from kubekin._manifests.crds import crd_for
from kubekin._model.kinds import Json
from kubekin._operator import defined_models
from kubekin._runtime.instance import Instance, Options
from kubekin._runtime.logs import printable
from kubekin._runtime.options import Address
from kubekin._runtime.process import run_loop, until_signalled

_GRACE = 1.0  # seconds for a version to stop before the next takes over
# Writes have lines of their own, and the parent tells of starts and stops.
_TOLD_OTHERWISE = ("journal", "writer", "instance", "listener")


class Loaded(msgspec.Struct):
    name: str = ""
    crds: list[Json] = []
    stand_ins: list[Json] = []
    error: str = ""
    misused: bool = False  # the fault is in the command line, not in the code


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f",
        "--filename",
        action="append",
        default=[],
        metavar="PATH",
        help="objects to apply, again on each save: a file, a folder or -; repeatable",
    )
    parser.add_argument(
        "--debug-listen",
        metavar="HOST:PORT",
        help=f"where to answer 'kubekin explain' (default: {DEV_ADDRESS}, or else a free port)",
    )


class Worker:
    """The parent's end."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._line = ours.makefile("rwb")
            self._process = subprocess.Popen(
                # -B: Python tells a stale .pyc by whole seconds, which two saves can share.
                # -P: the current folder may hold an operator.py.
                [sys.executable, "-B", "-P", "-u", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the parent, which stops things in order
            )

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def load(self, argv: list[str], kubeconfig: Path, address: Address) -> Loaded:
        with contextlib.suppress(OSError):
            _send(self._line, (argv, str(kubeconfig), address))
            if answer := self._line.readline():
                return msgspec.json.decode(answer, type=Loaded)
        return Loaded(error=f"the code ended its process, with status {self._process.wait()}")

    def start(self) -> None:
        with contextlib.suppress(OSError):
            _send(self._line, "start")

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_GRACE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with contextlib.suppress(OSError):
            self._line.close()


def _send(line: io.BufferedIOBase, message: object) -> None:
    line.write(msgspec.json.encode(message) + b"\n")
    line.flush()


def _work(parent: socket.socket) -> None:
    line = parent.makefile("rwb")
    if not (order := line.readline()):
        return
    argv, kubeconfig, address = msgspec.json.decode(order)
    os.environ["KUBECONFIG"] = kubeconfig  # for any other client that the author's code uses
    parser = Parser(prog="kubekin dev")
    add_flags(parser)
    try:
        _, operator, settings = parse_with_operator(parser, argv)
        instance = Instance(operator, Options.of(kubeconfig), settings)
        crds = [crd_for(model) for model in defined_models(operator)]
    except KubekinError as error:
        _send(line, Loaded(error=str(error), misused=isinstance(error, UsageError)))
        return
    _send(line, Loaded(operator.name, crds, stand_ins_for(operator)))
    if not line.readline():
        return
    threading.Thread(target=_end_with_parent, args=[parent], daemon=True).start()
    terminal = Terminal()
    logging.basicConfig(level="INFO", handlers=[_Log(terminal)], force=True)
    history = add_debug_listener(instance, Address(*address))

    def wrote(request: Request) -> None:
        history.wrote(request)
        _tell(request, history, terminal)

    instance.engine.wrote = wrote
    run_loop(until_signalled(instance.run()))


def _end_with_parent(line: socket.socket) -> None:
    with contextlib.suppress(OSError):
        line.recv(1)
    os._exit(1)


def _tell(request: Request, history: History, terminal: Terminal) -> None:
    target, action = request.target, request.action
    subjects, gone = subjects_behind(target)
    if subjects := list(request.subjects) or subjects:
        origin = history.origin(subjects[0]) or "an earlier write"
        repairs = target.claims and not request.subjects
        cause = "since it was not as declared" if repairs else f"after {origin}"
        why = f"for {some([*map(str, subjects)], 1)}, {cause}"
    else:
        why = f"since {gone[0]} is gone" if gone else "since nothing claims it"
    sign, colour = SIGNS[action]
    with contextlib.suppress(BrokenPipeError):
        terminal.say(
            (time.strftime("%H:%M:%S "), "dim"),
            (f"{sign} {action} ", colour),
            str(Ref(target.view.kind, *target.key)),
            (f"  ({target.controller.name} {why})", "dim"),
        )


class _Log(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        if (
            record.name == "kubekin"
            and record.levelno == logging.INFO
            and record.module in _TOLD_OTHERWISE
        ):
            return
        where = " for ".join(
            filter(None, (getattr(record, n, "") for n in ("controller", "subject")))
        )
        colour = {logging.INFO: "", logging.WARNING: "yellow"}.get(record.levelno, "red")
        details = getattr(record, "traceback", "")
        if record.exc_info:
            details = logging.Formatter().formatException(record.exc_info)
        with contextlib.suppress(BrokenPipeError):
            self._terminal.say(
                (time.strftime("%H:%M:%S "), "dim"),
                (record.getMessage(), colour),
                (f"  ({where})" if where else "", "dim"),
            )
            for line in details.splitlines():
                self._terminal.say(f"    {line}")


if __name__ == "__main__":
    try:
        _work(socket.socket(fileno=int(sys.argv[1])))
    except KubekinError as _error:
        sys.exit(f"kubekin: {printable(str(_error))}")
