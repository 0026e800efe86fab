"""A graph as DOT or Mermaid text. No name can become syntax or markup in either."""

import re
from collections.abc import Sequence

from kubekin.topology._layout import Layout, Role
from kubekin.topology._linker import Edge
from kubekin.topology._locator import Locator, short_name

_DOT_STYLES = {
    Role.TARGETABLE: 'shape=box, style=filled, fillcolor="#e5e5e5"',
    Role.POLICY: "shape=note, style=dashed",
    Role.OBJECT: "shape=ellipse",
}
# Graphviz reads entities even in a plain label.
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})

_MERMAID_SHAPES = {
    Role.TARGETABLE: '["{}"]:::targetable',
    Role.POLICY: '["{}"]:::policy',
    Role.OBJECT: '(["{}"])',
}
# Mermaid reads HTML and Markdown in a label, and Markdown makes a link of "www.".
_MERMAID_UNSAFE = re.compile(r"[^A-Za-z0-9 ./-]|(?<=www)\.")
# It finds formulas, line breaks and icons even after decoding, so a word joiner splits those.
_MERMAID_SIGNS = re.compile(r"(?<=\$)(?=\$)|(?<=\\)(?=n)|(?<=:)(?=fa-)")


def to_dot(layout: Layout, nodes: Sequence[Locator], edges: Sequence[Edge]) -> str:
    def escaped(text: str) -> str:
        return _visible(text).translate(_DOT_ESCAPES)

    ids = {node: f'"{escaped(str(node))}"' for node in nodes}
    lines = []
    for node in nodes:
        label = "\\n".join(map(escaped, _caption(layout, node)))
        style = _DOT_STYLES[layout.members[node.kind].role]
        lines.append(f'{ids[node]} [label="{label}", {style}];')
    for edge in edges:
        style = " [style=dashed]" if edge.attachment else ""
        lines.append(f"{ids[edge.parent]} -> {ids[edge.child]}{style};")
    return "digraph topology {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def to_mermaid(layout: Layout, nodes: Sequence[Locator], edges: Sequence[Edge]) -> str:
    def escaped(text: str) -> str:
        split = _MERMAID_SIGNS.sub("\N{WORD JOINER}", _visible(text))
        return _MERMAID_UNSAFE.sub(lambda found: f"#{ord(found[0])};", split)

    ids = {node: f"n{number}" for number, node in enumerate(nodes)}
    lines = [
        "classDef targetable fill:#e5e5e5,color:#000",
        "classDef policy fill:none,stroke-dasharray:4 4",
    ]
    for node in nodes:
        label = "<br/>".join(map(escaped, _caption(layout, node)))
        lines.append(ids[node] + _MERMAID_SHAPES[layout.members[node.kind].role].format(label))
    for edge in edges:
        lines.append(f"{ids[edge.parent]} {'-.->' if edge.attachment else '-->'} {ids[edge.child]}")
    return "flowchart TD\n" + "".join(f"  {line}\n" for line in lines)


def _caption(layout: Layout, node: Locator) -> tuple[str, str]:
    member = layout.members[node.kind]
    if node.section is not None and member.sections is not None:
        return member.sections._label, short_name(node)
    return member.kind.kind, short_name(node)


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
