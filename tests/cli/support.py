"""Runs the `kubekin` command as a process."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

SITES = str(Path(__file__).parents[2] / "examples" / "sites.py")
COMMAND = [sys.executable, "-m", "kubekin"]


def kubekin(*arguments, env=None, cwd=None):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        capture_output=True,
        text=True,
        check=False,
    )


@contextlib.contextmanager
def started(log, *arguments, env=None):
    """`kubekin run`, with its output in the file `log`. It is killed if it outlasts the block."""
    with log.open("a") as output:
        process = subprocess.Popen(
            [*COMMAND, "run", *map(str, arguments)],
            env={**os.environ, **(env or {})},
            stdout=output,
            stderr=output,
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
