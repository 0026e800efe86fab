"""The results as an SVG bar chart."""

from collections.abc import Iterator

from benchmarks.contenders import GO, GO_PROJECTED, KOPF, OURS, OURS_FULL
from benchmarks.failure import Failure
from benchmarks.tables import FIGURES, number
from benchmarks.targets import View
from benchmarks.workloads import WORKLOADS

_PANELS = {
    "converge": ("cpu", "mib", "wall"),
    "sync": ("cpu", "mib", "wall"),
    "react": ("p50", "p99"),
}
_STYLES = {
    OURS: ("kubekin", "#1f6feb"),
    OURS_FULL: ("kubekin, full model", "#8ab4f8"),
    GO: ("controller-runtime", "#6e7781"),
    GO_PROJECTED: ("controller-runtime, projected", "#afb8c1"),
    KOPF: ("kopf", "#d4a72c"),
}
_MARGIN, _LABELS, _PANEL, _BAR, _ROW = 16, 210, 210, 155, 22
_WIDTH = _MARGIN + _LABELS + 3 * _PANEL


def chart(view: View) -> str:
    parts: list[str] = []
    top = _MARGIN
    for name, figures in _PANELS.items():
        workload = WORKLOADS[name]
        present = [each for each in workload.contenders if view.median(name, "cpu", each)]
        if not present:
            continue
        title = f"{name}, {workload.count(view.size):,} {workload.noun}"
        parts.append(_text(_MARGIN, top, title, bold=True))
        for row, contender in enumerate(present, 1):
            parts.append(_text(_MARGIN, top + row * _ROW, _STYLES[contender][0]))
        for column, figure in enumerate(figures):
            values = {each: view.median(name, figure, each) or 0 for each in present}
            parts += _panel(_MARGIN + _LABELS + column * _PANEL, top, FIGURES[figure], values)
        top += (len(present) + 2) * _ROW
    if not parts:
        raise Failure("nothing to chart at this size: measure converge, sync or react first")
    parts.append(_text(_MARGIN, top - 8, "Shorter is better. Each panel has its own scale."))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{top + _ROW}" '
            f'viewBox="0 0 {_WIDTH} {top + _ROW}" font-family="sans-serif" font-size="13" '
            'fill="#1f2328" role="img">',
            "<title>kubekin beside controller-runtime and kopf</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _panel(left: int, top: int, title: str, values: dict[str, float]) -> Iterator[str]:
    yield _text(left, top, title, bold=True)
    for row, (contender, value) in enumerate(values.items(), 1):
        y, length = top + row * _ROW, max(1, round(_BAR * value / max(values.values())))
        colour = _STYLES[contender][1]
        yield f'<rect x="{left}" y="{y}" width="{length}" height="16" fill="{colour}"/>'
        yield _text(left + length + 5, y, number(value))


def _text(left: int, top: int, words: str, *, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{left}" y="{top + 13}"{weight}>{words}</text>'
