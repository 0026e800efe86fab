"""`kubekin demo`: a reference operator, narrated, on the embedded control plane."""

import argparse
import contextlib
import importlib
import signal
import time
from collections.abc import Callable, Iterator

from kubekin._demos import DEMOS
from kubekin._errors import KubekinError

_DEFAULT = "ingress-istio"
_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class _Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.code = 128 + number


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "demos:" + "".join(f"\n  {name:<18}{line}" for name, line in DEMOS.items())
    parser.add_argument(
        "name", nargs="?", default=_DEFAULT, metavar="NAME", help=f"the demo (default: {_DEFAULT})"
    )
    parser.add_argument(
        "--keep", action="store_true", help="then leave it running for kubectl, until Ctrl-C"
    )
    arguments = parser.parse_args(argv)
    if arguments.name not in DEMOS:
        raise KubekinError(f"there is no demo {arguments.name!r}: choose from {', '.join(DEMOS)}")
    return _play(arguments.name, keep=arguments.keep)


def _play(name: str, *, keep: bool) -> int:
    began = time.monotonic()
    from kubekin._demos.stage import Stage

    demo = importlib.import_module(f"kubekin._demos.{name.replace('-', '_')}")
    stage = Stage(keep=keep)
    say = stage.narrator.line
    say(f"kubekin demo {name}: {DEMOS[name]}", "bold")
    say()
    complete = False
    try:
        with _stoppable() as ignore_signals, stage:
            try:
                demo.play(stage)
                complete = True
                seconds = time.monotonic() - began
                say()
                say(
                    f"All {stage.steps} steps were seen on the server, in {seconds:.1f} s.", "green"
                )
                if keep:
                    stage.stay()
            finally:
                ignore_signals()
    except _Stopped as stopped:
        return 0 if complete else stopped.code
    return 0


@contextlib.contextmanager
def _stoppable() -> Iterator[Callable[[], None]]:
    """A signal raises `_Stopped`, once: another must not cut the tidying short."""
    armed = True

    def disarm() -> None:
        nonlocal armed
        armed = False

    def stop(number: int, _: object) -> None:
        if armed:
            disarm()
            raise _Stopped(number)

    heeded = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]  # nohup
    earlier = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield disarm
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
