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
    # The holder forks, so this process is left with no child to reap.
    holder = subprocess.Popen(
        [sys.executable, "-P", "-W", "ignore", "-m", __name__, directory.absolute()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        text=True,
    )
    with holder:
        assert holder.stdout is not None
        report = holder.stdout.read().strip()
    if report == _ALREADY_RUNS:
        files = Workspace(directory)
        wait(files.kubeconfig.exists, timeout=START_TIMEOUT, what=f"{files.kubeconfig} to appear")
    elif report != _STARTED:
        raise KubekinError(report.rpartition("\n")[2] or "the control plane died as it started")
    return report == _STARTED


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
    with ControlPlane(directory) as plane:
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
