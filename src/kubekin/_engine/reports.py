"""What the engine tells functions, people and metrics."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from kubekin._errors import ApiError, KindNotServedError, KubekinError
from kubekin._model.kinds import Kind

Reason: TypeAlias = Literal[
    "Forbidden", "NameTaken", "NamespaceNotFound", "Invalid", "Conflict", "NotServed", "Other"
]

WATCH_OF = "the watch of "


@dataclass(frozen=True, slots=True)
class Problem:
    """Why something could not be written or watched. The message holds nothing volatile.

    A later release may give a reason of its own to something that is `Other` now.
    """

    reason: Reason
    message: str
    kind: Kind


def problem_from(error: KubekinError, kind: Kind, doing: str) -> Problem:
    reason: Reason = "Other"
    if isinstance(error, KindNotServedError):
        reason = "NotServed"
    elif isinstance(error, ApiError):
        if error.status == 403 and not in_terminating_namespace(error):
            reason = "Forbidden"
        elif error.status == 404 and str(error).startswith('namespaces "'):
            reason = "NamespaceNotFound"
        elif error.status in (400, 413, 422) or _refused_by_schema(error):
            reason = "Invalid"
    return Problem(reason, f"cannot {doing}: {error}", kind)


def watch_of(kind: Kind | str) -> str:
    """As a cause, or as what a run waits for: `Subject.awaits_watch` knows it by these words."""
    return f"{WATCH_OF}{kind}"


def in_terminating_namespace(error: KubekinError) -> bool:
    return isinstance(error, ApiError) and "NamespaceTerminating" in error.causes


def _refused_by_schema(error: ApiError) -> bool:
    """The server answers 500 to these, though trying again cannot help."""
    signs = ("typed patch object", "too large", "unable to convert unstructured object")
    return error.status == 500 and any(sign in str(error) for sign in signs)


class Ref(NamedTuple):
    kind: Kind
    namespace: str
    name: str
    uid: str = ""

    def __str__(self) -> str:
        place = f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f"{self.kind.kind} {place}"


class Notice(NamedTuple):
    """An Event to record."""

    about: Ref
    controller: str
    reason: str
    message: str
    warning: bool


class Cause:
    """Why a subject must run.

    `depth` counts our own writes between an outside change and this one. Only a loop makes it
    grow without end.
    """

    __slots__ = ("depth", "version", "what")

    def __init__(self, what: Ref | str, depth: int = 0, version: str = "") -> None:
        self.what = what
        self.depth = depth
        self.version = version

    @property
    def is_news(self) -> bool:
        """Someone else changed an object while we watched."""
        return bool(self.version) and not self.depth


BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)


class Stats:
    """Counts by name and labels. No label holds an object's name."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, ...]] = Counter()
        self.run_buckets: Counter[tuple[str, int]] = Counter()
        self.run_seconds: dict[str, float] = {}

    def count(self, *name_and_labels: str) -> None:
        self.counts[name_and_labels] += 1

    def total(self, *prefix: str) -> int:
        return sum(n for key, n in list(self.counts.items()) if key[: len(prefix)] == prefix)

    def ran(self, controller: str, result: str, seconds: float) -> None:
        self.counts["runs", controller, result] += 1
        self.run_buckets[controller, bisect_left(BUCKETS, seconds)] += 1
        self.run_seconds[controller] = self.run_seconds.get(controller, 0.0) + seconds
