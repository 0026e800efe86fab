"""`kubekin cluster up|down`."""

import argparse
import shlex
import shutil
import sys
import warnings
from pathlib import Path

from kubekin._errors import KubekinError


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument(
        "action", choices=("up", "down"), help="start it empty, or stop it and discard its objects"
    )
    parser.add_argument(
        "--dir",
        type=Path,
        default=Path(".kubekin"),
        metavar="D",
        help="where its kubeconfig and other files go (default: .kubekin)",
    )
    arguments = parser.parse_args(argv)
    directory = arguments.dir.expanduser().absolute()
    try:
        print(_up(directory) if arguments.action == "up" else _down(directory))
    except OSError as error:
        if isinstance(error, KubekinError | BrokenPipeError):
            raise
        raise KubekinError(f"cannot use {error.filename or directory}: {error.strerror}") from error
    return 0


def _up(directory: Path) -> str:
    from kubekin._controlplane import detached
    from kubekin._controlplane.programs import find_programs

    # Found here first, so that a download or a warning shows on this terminal.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kubectl = find_programs().kubectl
    for warning in caught:
        print(f"kubekin: {warning.message}", file=sys.stderr)
    started = detached.up(directory)
    command = shlex.quote(str(kubectl)) if kubectl and not shutil.which("kubectl") else "kubectl"
    return (
        f"{'The control plane is up' if started else 'The control plane already runs'}. "
        "To use it:\n\n"
        f"  export KUBECONFIG={shlex.quote(str(directory / 'kubeconfig'))}\n"
        f"  {command} get namespaces\n\n"
        f"To stop it: kubekin cluster down --dir {shlex.quote(str(directory))}"
    )


def _down(directory: Path) -> str:
    from kubekin._controlplane import detached

    if detached.down(directory):
        return "The control plane is down."
    return f"No control plane runs in {directory}."
