"""DOT and Mermaid."""

import random
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from kubekin import Kind
from kubekin.topology import Link, Topology
from topology.support import (
    GATEWAY,
    POLICY,
    gateway,
    gateway_class,
    listener,
    manifest,
    policy,
    route,
    service,
    target,
)

NOTE = Kind("topology.test/v1", "Note")
TOPOLOGY = Topology(
    policies=[POLICY], objects=[NOTE], links=[Link(GATEWAY, NOTE, parents=lambda _: ["gw"])]
)
SMALL = [gateway(), policy("p", target(GATEWAY, "gw", "a")), manifest(NOTE, "n")]
ODD_NAMES = [
    'a" -> "b',
    'x"]; y [label="z',
    "ends in \\",
    "\\N \\l \\n",
    "<b>bold</b> &amp; &#65; &x;",
    "`**md**` _u_ $$x$$ fa:fa-car www.example.com",
    "#35; %%{init}%% {a|b} é",
]


def test_dot():
    assert TOPOLOGY.of(SMALL).to_dot().replace(".gateway.networking.k8s.io", "").splitlines() == [
        "digraph topology {",
        r'  "colourpolicy.topology.test:shop/p" [label="ColourPolicy\nshop/p", shape=note,'
        " style=dashed];",
        r'  "gateway:shop/gw" [label="Gateway\nshop/gw", shape=box, style=filled,'
        ' fillcolor="#e5e5e5"];',
        r'  "gateway:shop/gw#a" [label="Listener\nshop/gw#a", shape=box, style=filled,'
        ' fillcolor="#e5e5e5"];',
        r'  "note.topology.test:shop/n" [label="Note\nshop/n", shape=ellipse];',
        '  "colourpolicy.topology.test:shop/p" -> "gateway:shop/gw#a" [style=dashed];',
        '  "gateway:shop/gw" -> "gateway:shop/gw#a";',
        '  "gateway:shop/gw" -> "note.topology.test:shop/n";',
        "}",
    ]


def test_mermaid():
    assert TOPOLOGY.of(SMALL).to_mermaid().splitlines()[3:] == [
        '  n0["ColourPolicy<br/>shop/p"]:::policy',
        '  n1["Gateway<br/>shop/gw"]:::targetable',
        '  n2["Listener<br/>shop/gw#35;a"]:::targetable',
        '  n3(["Note<br/>shop/n"])',
        "  n0 -.-> n2",
        "  n1 --> n2",
        "  n1 --> n3",
    ]


def test_the_order_of_the_objects_plays_no_part():
    routes = [route(name=name, backends=[{"name": "web", "port": 80}]) for name in "rst"]
    objects = [*SMALL, *routes, gateway_class(), service()]
    shuffler = random.Random(1)
    graphs = [TOPOLOGY.of(shuffler.sample(objects, len(objects))) for _ in range(5)]
    assert len({(graph.to_dot(), graph.to_mermaid()) for graph in graphs}) == 1


def odd_graph():
    notes = [manifest(NOTE, name) for name in ODD_NAMES]
    return TOPOLOGY.of([gateway(listener("two\nlines\x00\ud800")), *notes])


def odd_labels():
    notes = [("Note", f"shop/{name}") for name in ODD_NAMES]
    return sorted([("Gateway", "shop/gw"), ("Listener", r"shop/gw#two\nlines\x00\ud800"), *notes])


def test_names_stay_inside_dots_quotes():
    quoted = r'"(?:[^"\\\n]|\\.)*"'
    statement = rf"  {quoted}( -> {quoted}| \[label={quoted}, [\w=, ]+({quoted})?\]);"
    lines = odd_graph().to_dot().splitlines()[1:-1]
    assert len(lines) == 2 * len(odd_labels()) - 1
    assert [line for line in lines if not re.fullmatch(statement, line)] == []


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_names_as_they_are():
    svg = subprocess.check_output(["dot", "-Tsvg"], input=odd_graph().to_dot().encode())
    nodes = ElementTree.fromstring(svg).iterfind(".//{*}g[@class='node']")
    labels = [tuple(text.text for text in node.iterfind("{*}text")) for node in nodes]
    assert sorted(labels) == odd_labels()


def test_mermaid_gets_names_as_character_codes():
    plain = r"(?:[A-Za-z0-9 ./-]|#\d+;)*"
    labels = re.findall(rf'^  n\d+\(?\["({plain})<br/>({plain})"\]', odd_graph().to_mermaid(), re.M)
    decoded = [
        (kind, re.sub(r"#(\d+);", lambda code: chr(int(code[1])), name)) for kind, name in labels
    ]
    assert [name for _, name in decoded if re.search(r"\$\$|\\n|:fa-", name)] == []
    shown = [(kind, name.replace("\N{WORD JOINER}", "")) for kind, name in decoded]
    assert sorted(shown) == odd_labels()
