"""Programs that never outlive the process that started them."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from kubekin._controlplane import flags
from kubekin._errors import KubekinError

# How Go's flag packages, cobra, klog, and etcd's two loggers mark a fatal error.
_FATAL = re.compile(
    r"^(Error:|flag provided|invalid value|panic:|F\d{4} )|command failed| C \| |\"fatal\""
)


class PortTakenError(KubekinError):
    """Something else bound the port between our choosing it and the program's using it."""


class Program:
    def __init__(self, command: Sequence[str | Path], log: Path, group: int) -> None:
        self.name = Path(command[0]).name
        self._log = log
        with log.open("ab") as output:
            self._log_start = output.tell()
            try:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=flags.environment(),
                    process_group=group,
                )
            except OSError as error:
                raise KubekinError(f"cannot run {command[0]}: {error.strerror}") from error

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def check(self) -> None:
        """Raise with the cause if the program has ended."""
        if (status := self._process.poll()) is None:
            return
        cause = self.last_words()
        error = PortTakenError if "address already in use" in cause else KubekinError
        ending = f"exited with status {status}" if status >= 0 else f"died of signal {-status}"
        raise error(f"{self.name} {ending}: {cause}")

    def last_words(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - 200_000))
            lines = [line for line in log.read().decode(errors="replace").splitlines() if line]
        telling = [line for line in lines if _FATAL.search(line)] or lines
        return telling[-1].strip()[:600] if telling else "its log is empty"


class ProcessGroup:
    """Programs in the process group of a keeper, which kills them if this process dies.

    Being a group apart also spares them a Ctrl-C, so an operator can still shut down cleanly.
    """

    def __init__(self, logs: Path, *, scratch: Path | None = None) -> None:
        """The keeper also removes `scratch`."""
        self._logs = logs
        script = Path(__file__).with_name("keeper.py")
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", script, str(os.getpid()), *([scratch] if scratch else [])],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._programs: dict[str, Program] = {}

    def start(self, name: str, command: Sequence[str | Path]) -> Program:
        """Run a program, in place of any that has the same name."""
        self.stop(name)
        log = self._logs / f"{name}.log"
        program = self._programs[name] = Program(command, log, self._keeper.pid)
        return program

    def stop(self, name: str) -> None:
        if program := self._programs.pop(name, None):
            program.kill()

    def check(self) -> None:
        for program in list(self._programs.values()):
            program.check()

    def stop_all(self) -> None:
        while self._programs:
            self._programs.popitem()[1].kill()

    def close(self) -> None:
        self.stop_all()
        with self._keeper:
            self._keeper.kill()
