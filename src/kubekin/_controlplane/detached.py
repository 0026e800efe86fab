"""A control plane that outlives the command that started it.

Its holder keeps the directory locked, and stops when the file `running` disappears. So no process
id is ever stored or signalled, and deleting the directory stops it too.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from kubekin._controlplane.lock import DirectoryLock
from kubekin._controlplane.plane import START_TIMEOUT, ControlPlane
from kubekin._controlplane.waiting import wait
from kubekin._controlplane.workspace import AlreadyRunningError, Workspace
from kubekin._errors import KubekinError

_STARTED, _ALREADY_RUNS = "started", "already runs"


def up(directory: Path) -> bool:
    """Start it, and wait until it is ready. False if it already runs."""

    def settled() -> str | None:
        # A holder without a kubeconfig is starting or stopping, and may yet give way.
        report = _spawn_holder(directory)
        return report if report == _STARTED or Workspace(directory).kubeconfig.exists() else None

    what = f"the other program that has locked {directory}"
    return wait(settled, timeout=START_TIMEOUT, what=what) == _STARTED


def _spawn_holder(directory: Path) -> str:
    # The holder forks, so this returns once it closes the pipe, with no child left to reap.
    report = subprocess.run(
        [sys.executable, "-P", "-W", "ignore", "-m", __name__, directory.absolute()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        text=True,
    ).stdout.strip()
    if report not in (_STARTED, _ALREADY_RUNS):
        raise KubekinError(report.rpartition("\n")[2] or "the control plane died as it started")
    return report


def down(directory: Path) -> bool:
    """Stop it, and remove its files. False if it was not running."""
    files = Workspace(directory)
    if not files.mark.exists():
        return False
    with closing(DirectoryLock(files.directory)) as lock:
        running = not lock.acquire()
        if running:
            try:
                _running_file(files).unlink()
            except FileNotFoundError:
                raise KubekinError(
                    f"the control plane in {files.directory} is starting or stopping, or belongs "
                    "to another program: try again, or stop that program"
                ) from None
            wait(lock.acquire, what=f"the control plane in {directory} to stop")
        files.clear()
    return running


def _running_file(files: Workspace) -> Path:
    return files.logs / "running"


def _hold(directory: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with ControlPlane(directory=directory) as plane:
        running = _running_file(plane._files)
        running.touch()
        # If the command was interrupted, this raises, and nothing is left running.
        print(_STARTED, flush=True)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # Better gone than half alive: the next `up` then starts afresh.
        with suppress(KubekinError):
            while running.exists():
                plane._group.check()
                time.sleep(0.1)


if __name__ == "__main__" and os.fork() == 0:
    try:
        _hold(Path(sys.argv[1]))
    except AlreadyRunningError:
        print(_ALREADY_RUNS)
    except KubekinError as error:
        print(error)
