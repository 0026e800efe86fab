"""What kubekin must reach, judged from the results."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.contenders import GO, KOPF, OURS, OURS_FULL
from benchmarks.objects import READERS
from benchmarks.results import Results, Series
from benchmarks.workloads import WORKLOADS

GROWTH = 10


class Target(NamedTuple):
    workload: str
    name: str
    value: float | None
    limit: float
    exact: bool = False

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "not measured"
        met = self.value == self.limit if self.exact else self.value <= self.limit
        return "met" if met else "MISSED"


class View(NamedTuple):
    """The results at one size."""

    results: Results
    size: float

    def series(self, workload: str, contender: str = OURS) -> Series | None:
        return self.results.get(workload, contender, WORKLOADS[workload].count(self.size))

    def median(self, workload: str, figure: str, contender: str = OURS) -> float | None:
        series = self.series(workload, contender)
        return series.median(figure) if series else None

    def grown(self) -> "View":
        return View(self.results, self.size * GROWTH)


def ratio(ours: float | None, theirs: float | None) -> float | None:
    return None if ours is None or theirs is None or theirs <= 0 else ours / theirs


def _minus(left: float | None, right: float | None) -> float | None:
    return None if left is None or right is None else left - right


def targets(view: View) -> Iterator[Target]:
    def beside(
        workload: str, figure: str, name: str, peer: str, limit: float, ours: str = OURS
    ) -> Target:
        value = ratio(view.median(workload, figure, ours), view.median(workload, figure, peer))
        return Target(workload, f"{name} / {peer}'s", value, limit)

    def count(workload: str, figure: str, name: str, expected: int) -> Target:
        """A count must hold in every run, so the worst one is shown."""
        series = view.series(workload)
        values = series.values(figure) if series and not series.failure else []
        worst = max(values, key=lambda value: abs(value - expected), default=None)
        return Target(workload, name, worst, expected, exact=True)

    yield Target("start", "seconds to the first write", view.median("start", "wall"), 1)
    yield Target("start", "seconds for kubekin --help", view.median("start", "help"), 0.3)
    yield beside("converge", "cpu", "CPU", GO, 1.5)
    yield beside("converge", "cpu", "CPU", KOPF, 0.4)
    yield beside("converge", "wall", "wall", GO, 1.1)
    yield Target("converge", "MiB", view.median("converge", "mib"), 75)
    yield count("converge", "writes", "writes", 2 * WORKLOADS["converge"].count(view.size))
    yield count("converge", "restart_writes", "writes after a restart", 0)
    lag = _minus(view.median("react", "p50"), view.median("react", "p50", GO))
    yield Target("react", f"p50 ms over {GO}'s", lag, 2)
    yield beside("react", "p99", "p99", GO, 2)
    yield beside("sync", "cpu", "CPU", GO, 1.5)
    yield beside("sync", "mib", "memory", GO, 0.5)
    yield beside("sync", "mib", "memory with the full model", GO, 1, OURS_FULL)
    yield count("noise", "runs", "function runs", 0)
    yield count("fan-out", "runs", "function runs", READERS)
    yield from _growth(view)


def _growth(view: View) -> Iterator[Target]:
    """An operator's fixed cost is taken off first: spread over more objects, it would flatter."""
    grown = view.grown()

    def tenfold(workload: str, figure: str, contender: str = OURS) -> float | None:
        # A tiny size is rounded up, and then the larger one is not ten times as large.
        count = WORKLOADS[workload].count
        exact = count(grown.size) == GROWTH * count(view.size)
        return grown.median(workload, figure, contender) if exact else None

    for workload, contender in (
        ("converge", OURS),
        ("sync", OURS),
        ("sync", OURS_FULL),
        ("noise", OURS),
        ("fan-out", OURS),
    ):
        label = f"{workload} with the full model" if contender == OURS_FULL else workload
        for figure, name in (("cpu", "CPU"), ("mib", "memory")):
            fixed = view.median("start", figure)
            small = _minus(view.median(workload, figure, contender), fixed)
            large = _minus(tenfold(workload, figure, contender), fixed)
            value = ratio(ratio(large, GROWTH), small)
            yield Target("growth", f"{label}: {name} an object", value, 1.3)
    delay = ratio(tenfold("react", "p50"), view.median("react", "p50"))
    yield Target("growth", "react: p50", delay, 1.3)
