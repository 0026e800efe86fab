"""One contender's process, watched from outside."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

from benchmarks import contenders
from benchmarks.failure import Failure
from benchmarks.stage import Stage
from benchmarks.usage import cpu_seconds, peak_mib

T = TypeVar("T")

_IDLE_WINDOW, _IDLE_CPU = 0.25, 0.005  # seconds


class Trial:
    """While the contender works, all that is asked of the servers is etcd's revision.

    The end state is read once the contender is idle. The resourceVersions in it then say, through
    `time_of`, when it was reached.
    """

    def __init__(
        self, stage: Stage, spawn: Callable[[], subprocess.Popen[bytes]], tally: IO[bytes]
    ) -> None:
        self._stage = stage
        self._tally = tally
        self._requests = stage.requests()
        stage.rest()
        self._first_revision = stage.storage.revision()
        self._timeline: list[tuple[int, float]] = []
        self._started = time.monotonic()
        self.process = spawn()

    def runs(self) -> int:
        """How often the function has run, if the trial was asked to count."""
        return os.fstat(self._tally.fileno()).st_size

    def settle(self, check: Callable[[], T | None], *, writes: int, timeout: float) -> T:
        """Wait for that many writes since the start, then for idleness and a truthy `check()`."""
        deadline = time.monotonic() + timeout
        cpu, since = -1.0, 0.0
        while (now := time.monotonic()) < deadline:
            if self.process.poll() is not None:
                raise Failure(f"it ended with status {self.process.returncode}")
            revision = self._stage.storage.revision()
            self._timeline.append((revision, time.monotonic() - self._started))
            missing = self._first_revision + writes - revision
            used = cpu_seconds(self.process.pid)
            if missing > 0 or used - cpu > _IDLE_CPU:
                cpu, since = used, now
            elif now - since > _IDLE_WINDOW:
                if found := check():
                    return found
                since = time.monotonic()
            time.sleep(0.1 if missing > 200 else 0.02)
        raise Failure(f"it did not reach the expected state and rest there in {timeout:.0f} s")

    def time_of(self, resource_version: int) -> float:
        """Seconds from the process's start to that write, at most one poll late."""
        return next(at for revision, at in self._timeline if revision >= resource_version)

    def figures(self) -> dict[str, float]:
        """What the process has used and asked for since its start."""
        used = {"cpu": cpu_seconds(self.process.pid), "mib": peak_mib(self.process.pid)}
        made = self._stage.requests() - self._requests
        return used | {"writes": made["writes"], "requests": made.total()}


@contextmanager
def start(
    stage: Stage,
    contender: str,
    program: str,
    namespace: str,
    *,
    log: Path,
    objects: int = 0,
    count_runs: bool = False,
) -> Iterator[Trial]:
    with log.open("wb") as output, tempfile.TemporaryFile() as tally:
        # Nothing else is inherited: no proxy, no other cluster, no tuning of either runtime.
        environment = {
            "KUBECONFIG": str(stage.kubeconfig),
            "BENCH_NAMESPACE": namespace,
            "BENCH_OBJECTS": str(objects),
            "BENCH_TALLY": str(tally.fileno() if count_runs else 0),
        }
        if contender == contenders.KOPF:
            environment["PYTHONPATH"] = str(contenders.KOPF_SOURCE)

        def spawn() -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                contenders.command(contender, program, namespace),
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[tally.fileno()],
            )

        trial = Trial(stage, spawn, tally)
        try:
            yield trial
        finally:
            trial.process.kill()
            trial.process.wait()
