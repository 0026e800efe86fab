"""The results as Markdown tables, padded so that they also read well in a terminal."""

from collections.abc import Sequence

from benchmarks.contenders import OURS
from benchmarks.results import Series
from benchmarks.targets import View, ratio, targets
from benchmarks.workloads import WORKLOADS

FIGURES = {
    "cpu": "CPU s",
    "wall": "wall s",
    "mib": "peak MiB",
    "p50": "p50 ms",
    "p99": "p99 ms",
    "writes": "writes",
    "requests": "requests",
}
_COUNTS = ("writes", "requests")


def number(value: float) -> str:
    if value == round(value) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def report(view: View) -> str:
    measured = [
        (each, series)
        for each in (view, view.grown())
        for name, workload in WORKLOADS.items()
        for contender in workload.contenders
        if (series := each.series(name, contender))
    ]
    # A workload that does not scale is the same series at both sizes.
    rows = {id(series): _row(each, series) for each, series in measured}
    verdicts = [
        [
            each.workload,
            each.name,
            "" if each.value is None else number(each.value),
            f"{'=' if each.exact else '≤'} {each.limit:,g}",
            each.verdict,
        ]
        for each in targets(view)
    ]
    machines = " ".join(sorted({f"{series.machine}." for _, series in measured}))
    return "\n\n".join(
        [
            _table(["Workload", "Contender", "runs", *FIGURES.values()], list(rows.values())),
            f"Medians; in brackets, kubekin's figure divided by that one. {machines}",
            _table(["Workload", "Target", "kubekin", "limit", "verdict"], verdicts),
        ]
    )


def _row(view: View, series: Series) -> list[str]:
    work = f"{series.workload}, {series.objects:,} {WORKLOADS[series.workload].noun}"
    cells = [work, series.contender, "failed" if series.failure else str(len(series.samples))]
    for figure in FIGURES:
        value = series.median(figure)
        cell = "" if value is None else number(value)
        times = ratio(view.median(series.workload, figure), value)
        if times is not None and not series.contender.startswith(OURS) and figure not in _COUNTS:
            cell += f" ({times:.2f})"
        cells.append(cell)
    return cells


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        "| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in (header, rule, *rows)
    )
