"""An exception from an author's function, as the author needs to see it."""

import traceback
from pathlib import Path
from typing import NamedTuple

from kubekin._errors import KubekinError, PermanentError, TemporaryError

_PACKAGE = Path(__file__).parent.parent


class Failure(NamedTuple):
    summary: str  # one line
    traceback: str  # empty where the summary says it all


def describe(error: BaseException) -> Failure:
    if isinstance(error, TemporaryError | PermanentError):
        return Failure(str(error), "")
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not _is_private(frame.filename)]
    if isinstance(error, KubekinError):
        where = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
        return Failure(f"{error}{where}", "")
    # Our frames are noise around the author's, unless the fault is ours.
    if isinstance(error, SyntaxError) or (frames and not _is_private(report.stack[-1].filename)):
        report.stack = traceback.StackSummary.from_list(frames)
    text = str(error)
    summary = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return Failure(summary, "".join(report.format()).rstrip())


def _is_private(filename: str) -> bool:
    if filename.startswith("<frozen importlib"):
        return True
    path = Path(filename)
    return path.is_relative_to(_PACKAGE) and path.relative_to(_PACKAGE).parts[0].startswith("_")
