"""A graph as a tree, DOT, Mermaid or SVG. No name can become syntax or markup in any."""

import re
import shutil
import subprocess
import textwrap
from collections import defaultdict

from kubekin._errors import KubekinError
from kubekin._inspection.graph import Edge, Graph, Vertex
from kubekin._inspection.terminal import Piece, Terminal
from kubekin._runtime.logs import printable

_TREE_COLOURS = {"reads": "blue", "misses": "yellow", "owns": "green", "status": "magenta"}

_FILLS = {
    "subject": ("#dbeafe", "#2563eb"),
    "child": ("#dcfce7", "#16a34a"),
    "related": ("#f3f4f6", "#6b7280"),
    "missing": ("#ffffff", "#d97706"),
}
_TROUBLE = "#dc2626"
_DOT_EDGES = {
    "reads": ("#6b7280", "solid"),
    "misses": ("#d97706", "dashed"),
    "owns": ("#16a34a", "bold"),
    "status": ("#9333ea", "dashed"),
}
_DOT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\\": "\\\\"})
_MERMAID_ARROWS = {"reads": "-->", "misses": "-.->", "owns": "==>", "status": "-.->"}
_MERMAID_UNSAFE = re.compile(r"[^A-Za-z0-9 ./=-]|(?<=www)\.")


def show_tree(graph: Graph, terminal: Terminal) -> None:
    edges: dict[tuple[int, str], list[Edge]] = defaultdict(list)
    for edge in graph.edges:
        edges[edge.source, edge.controller].append(edge)
    middle, last = ("|-- ", "`-- ") if terminal.options.ascii_only else ("├── ", "└── ")
    for node in graph.nodes:
        for controller in node.controllers:
            trouble = f"  {node.troubles[controller]}" if controller in node.troubles else ""
            terminal.say((str(node.object), "bold"), (f"  ({controller})", "dim"), (trouble, "red"))
            own = edges[node.id, controller]
            for edge in own:
                pieces: list[Piece] = [
                    (last if edge is own[-1] else middle, "dim"),
                    (f"{edge.relation:<7}", _TREE_COLOURS[edge.relation]),
                    str(graph.nodes[edge.target].object),
                ]
                for condition in edge.conditions:
                    colour = "green" if condition.status == "True" else "yellow"
                    pieces.append((f"  {condition}", colour))
                terminal.say(*pieces, (f"  {edge.problem}" if edge.problem else "", "red"))


def to_dot(graph: Graph) -> str:
    def escaped(text: str) -> str:
        return _visible(text).translate(_DOT_ESCAPES) or " "

    lines = [
        'graph [rankdir=LR, bgcolor="white", pad=0.2, nodesep=0.25, ranksep=0.5];',
        'node [shape=box, fontname="Helvetica", fontsize=12, margin="0.16,0.08"];',
        'edge [fontname="Helvetica", fontsize=10, arrowsize=0.7];',
    ]
    remarks = _remarks(graph)
    for node in graph.nodes:
        fill, line = _FILLS[node.role]
        rows = [
            f'<font point-size="10" color="#4b5563">{escaped(node.object.kind)}</font>',
            f"<b>{escaped(node.object.place)}</b>",
        ]
        for text, good in remarks[node.id]:
            colour = "#15803d" if good else "#b45309"
            rows.append(f'<font point-size="10" color="{colour}">{escaped(text)}</font>')
        style = "rounded,filled,dashed" if node.role == "missing" else "rounded,filled"
        cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
        table = f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'
        lines.append(
            f"n{node.id} [label=<{table}>, "
            f'style="{style}", fillcolor="{fill}", color="{_TROUBLE if node.troubles else line}"];'
        )
    for tail, head, edge in _arrows(graph):
        colour, style = _DOT_EDGES[edge.relation]
        colour = _TROUBLE if edge.problem else colour
        label = "<br/>".join(map(escaped, _caption(edge)))
        lines.append(
            f"n{tail} -> n{head} "
            f'[label=<{label}>, color="{colour}", fontcolor="{colour}", style={style}];'
        )
    return "digraph kubekin {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def to_mermaid(graph: Graph) -> str:
    def escaped(texts: list[str]) -> str:
        return "<br/>".join(
            _MERMAID_UNSAFE.sub(lambda found: f"#{ord(found[0])};", _visible(text))
            for text in texts
        )

    lines = [
        f"classDef {role} fill:{fill},stroke:{line},color:#000"
        for role, (fill, line) in _FILLS.items()
    ]
    remarks = _remarks(graph)
    for node in graph.nodes:
        rows = [node.object.kind, node.object.place, *(text for text, _ in remarks[node.id])]
        lines.append(f'n{node.id}("{escaped(rows)}"):::{node.role}')
    for tail, head, edge in _arrows(graph):
        arrow = _MERMAID_ARROWS[edge.relation]
        lines.append(f'n{tail} {arrow}|"{escaped(_caption(edge))}"| n{head}')
    return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def find_graphviz() -> str:
    program = shutil.which("dot")
    if program is None:
        raise KubekinError("-o svg needs Graphviz's 'dot': install graphviz, or use -o mermaid")
    return program


def to_svg(graph: Graph) -> str:
    command = [find_graphviz(), "-Tsvg"]
    done = subprocess.run(command, input=to_dot(graph).encode(), capture_output=True, check=False)
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[:300]
        raise KubekinError(f"Graphviz failed ({said}): narrow the graph with --around")
    return done.stdout.decode()


def _arrows(graph: Graph) -> list[tuple[int, int, Edge]]:
    """In the direction that data flows. What has a status claim on it was read too."""
    claimed = {(edge.source, edge.target) for edge in graph.edges if edge.relation == "status"}
    arrows = []
    for edge in graph.edges:
        if edge.relation in ("owns", "status"):
            arrows += [(edge.source, edge.target, edge)] if edge.source != edge.target else []
        elif (edge.source, edge.target) not in claimed:
            arrows.append((edge.target, edge.source, edge))
    return arrows


def _caption(edge: Edge) -> list[str]:
    word = {"reads": "read", "misses": "missing"}.get(edge.relation, edge.relation)
    return [word, *map(str, edge.conditions), *_wrapped(edge.problem or "")]


def _remarks(graph: Graph) -> dict[int, list[tuple[str, bool]]]:
    """The lines under each node's name, and whether each is good news."""
    remarks = {node.id: _troubles(node) for node in graph.nodes}
    for edge in graph.edges:
        if edge.source == edge.target:
            remarks[edge.source] += [(str(c), c.status == "True") for c in edge.conditions]
            remarks[edge.source] += [(line, False) for line in _wrapped(edge.problem or "")]
    return remarks


def _troubles(node: Vertex) -> list[tuple[str, bool]]:
    return [(line, False) for trouble in node.troubles.values() for line in _wrapped(trouble)]


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 40, max_lines=3, placeholder="...")


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in printable(text))
