"""Polling, with a failure that says what was awaited."""

import inspect
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from kubekin._errors import KubekinError

T = TypeVar("T")

# What reading a field of something that is not there yet raises.
_NOT_YET = (AttributeError, LookupError, TypeError, AssertionError)


class WaitTimeoutError(KubekinError, TimeoutError):
    """A condition did not come true in time."""


def wait(check: Callable[[], T | None], *, timeout: float = 30, what: str | None = None) -> T:
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        value, error = None, None
        try:
            if value := check():
                return value
        except _NOT_YET as raised:
            error = raised
        if time.monotonic() >= deadline:
            last = f"raised {error!r}" if error else f"returned {value!r}"
            awaited = what or f"{_describe(check)}; it last {last[:300]}"
            raise WaitTimeoutError(f"waited {timeout:g} s for {awaited}") from error
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def _describe(check: Callable[[], object]) -> str:
    try:
        lines, number = inspect.getsourcelines(check)
        source = " ".join("".join(lines).split())
        return f"`{source[:300]}` ({Path(inspect.getfile(check)).name}:{number})"
    except (OSError, TypeError):
        return repr(check)
